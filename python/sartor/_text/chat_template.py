"""Renders chat templates as transformers does. A template is untrusted, so it runs in a sandbox."""

import functools
import importlib.metadata
import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox
import jinja2.utils

from sartor._native import Error
from sartor._text.files import reading

# Templates could leave the sandbox of earlier versions.
_MIN_JINJA_VERSION = (3, 1, 6)


class _GenerationTag(jinja2.ext.Extension):
    """`{% generation %}` marks the assistant's text for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), True))


class _Namespace(jinja2.utils.Namespace):
    """Refuses the attributes through which a template could imitate Python's protocols."""

    def __init__(self, /, *arguments: Any, **attributes: Any) -> None:
        jinja2.utils.Namespace.__init__(self)
        for name, value in dict(*arguments, **attributes).items():
            self[name] = value

    def __setitem__(self, name: str, value: Any) -> None:
        if str(name).startswith("_"):
            raise jinja2.exceptions.SecurityError(f"expected a public attribute, got {name!r}")
        jinja2.utils.Namespace.__setitem__(self, name, value)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter sorts keys and escapes HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


@functools.lru_cache(maxsize=8)
def _compiled(source: str) -> jinja2.Template:
    version = importlib.metadata.version("jinja2")
    if tuple(map(int, re.findall(r"\d+", version))) < _MIN_JINJA_VERSION:
        raise Error(f"expected jinja2 3.1.6 or later, whose sandbox holds, got {version}")
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals |= {
        "raise_exception": _raise_exception,
        "strftime_now": lambda pattern: datetime.now().strftime(pattern),
        # Functions, since the classes' own methods would pass the sandbox.
        "dict": lambda *arguments, **entries: dict(*arguments, **entries),
        "namespace": lambda *arguments, **attributes: _Namespace(*arguments, **attributes),
    }
    return environment.from_string(source)


def _as_dict(value: object) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(f"expected only JSON's types in a chat, got {type(value).__name__}")
    return dict(value)


def render(source: str, variables: Mapping[str, Any]) -> str:
    # A template may call any method of what it is given, so it gets a copy in plain types.
    plain = json.loads(json.dumps(variables, default=_as_dict))
    with reading("the chat template"):
        return _compiled(source).render(plain)
