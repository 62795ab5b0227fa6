"""Checks a call's options. For an unknown one it names the nearest, as Python does from 3.13."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def suggestion(given: str, known: Iterable[str]) -> str:
    import difflib  # Here, to keep `import sartor` quick.

    nearest = difflib.get_close_matches(given, list(known), 1)
    return f'; did you mean "{nearest[0]}"?' if nearest else ""


def expect_known(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            names, hint = ", ".join(sorted(known)), suggestion(name, known)
            raise TypeError(f"expected a keyword argument among {names}, got {name!r}{hint}")


def expect_type(name: str, value: object, kind: Any, expected: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {expected}, got {type(value).__name__}")


def suggesting(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    known = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        for name in options.keys() - known:
            problem = f"{function.__name__}() got an unexpected keyword argument {name!r}"
            raise TypeError(problem + suggestion(name, known))
        return function(*arguments, **options)

    return checked
