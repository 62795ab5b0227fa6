"""Branches and loops. Their functions are called to build them, and may use any earlier tensor."""

from collections.abc import Callable, Sequence

from sartor import _native
from sartor._call_site import call_site
from sartor._graph import Operand, Tensor, handle_of, native_operand

Results = Tensor | Sequence[Tensor] | None


def _handles(values: Results, what: str) -> list[_native.Tensor]:
    listed = values if isinstance(values, list | tuple) else [] if values is None else [values]
    return [handle_of(value, what) for value in listed]


def cond(
    predicate: Tensor, when_true: Callable[[], Results], when_false: Callable[[], Results]
) -> list[Tensor]:
    """Gives `when_true()` in the runs in which `predicate` holds, and otherwise `when_false()`.

    Only that branch runs. A size on which they differ becomes a new symbol.
    """
    results = _native.cond(
        handle_of(predicate, "the predicate"),
        lambda: _handles(when_true(), "each result of a branch"),
        lambda: _handles(when_false(), "each result of a branch"),
        call_site(),
    )
    return [Tensor(handle) for handle in results]


def while_loop(
    condition: Callable[..., Tensor], body: Callable[..., Results], initial: Sequence[Tensor]
) -> list[Tensor]:
    """Replaces the carried values by `body(*carried)` for as long as `condition(*carried)` holds.

    Where `body` changes a size, it is called again, with a new symbol for that size.
    """
    results = _native.while_loop(
        lambda carried: handle_of(condition(*map(Tensor, carried)), "the condition"),
        lambda carried: _handles(body(*map(Tensor, carried)), "each result of the body"),
        _handles(initial, "each initial value"),
        call_site(),
    )
    return [Tensor(handle) for handle in results]


def for_loop(
    lower: Operand, upper: Operand, body: Callable[..., Results], initial: Sequence[Tensor]
) -> list[Tensor]:
    """Replaces the carried values by `body(i, *carried)` for int64 i in range(lower, upper)."""
    results = _native.for_loop(
        native_operand(lower, "for_loop"),
        native_operand(upper, "for_loop"),
        lambda index, carried: _handles(
            body(Tensor(index), *map(Tensor, carried)), "each result of the body"
        ),
        _handles(initial, "each initial value"),
        call_site(),
    )
    return [Tensor(handle) for handle in results]
