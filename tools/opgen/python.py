"""Writes the Python builders, and the op reference that shows their signatures."""

import itertools
import textwrap

from records import Attribute, Op

OPERAND_TYPES = {"one": "Operand", "optional": "Operand | None", "many": "Sequence[Operand]"}
ATTRIBUTE_TYPES = {
    "flag": "bool",
    "integer": "int",
    "real": "float",
    "text": "str",
    "integers": "Sequence[int]",
    "axes": "int | Sequence[int] | None",
    "size": "Size",
    "sizes": "Sequence[Size]",
    "dtype": "DTypeLike",
}
ELEMENTS = {
    "any": "any type",
    "mixed": "any types",
    "number": "numbers",
    "floating": "floats",
    "integer": "integers",
    "boolean": "bools",
    "index": "int32 or int64",
}
MODULE_PREAMBLE = '''"""The ops. Generated from src/graph/ops/*.td. Do not edit."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import DTypeLike

from sartor._graph import Graph, Operand, Tensor, build
from sartor._types import Size

'''
REFERENCE_PREAMBLE = """<!-- Generated from src/graph/ops/*.td by `make docs`. Do not edit. -->

# Ops

Each op has one name in Python (`sartor.add`), C++ (`sartor::add`) and the IR (`sartor.add`).
Operands agree in element type, apart from conditions and indices, and never promote. A number takes
the type of the other operands. Elementwise ops broadcast as in NumPy.
"""


def default_value(attribute: Attribute) -> str:
    return repr(tuple(attribute.default) if attribute.default == [] else attribute.default)


def parameters(op: Op, typed: bool) -> str:
    listed: list[tuple[str, str, str | None]] = [] if op.operands else [("graph", "Graph", None)]
    listed += [
        (o.name, OPERAND_TYPES[o.arity], "None" if o.arity == "optional" else None)
        for o in op.operands
    ]
    listed += [
        (a.name, ATTRIBUTE_TYPES[a.kind], default_value(a) if a.default_json else None)
        for a in op.given_attributes
    ]
    equals = " = " if typed else "="
    return ", ".join(
        name + (f": {hint}" if typed else "") + (equals + default if default else "")
        for name, hint, default in listed
    )


def function(op: Op) -> str:
    docstring = textwrap.indent("\n\n".join(filter(None, [op.summary, op.description])), "    ")
    operands = ", ".join(o.name if o.arity == "many" else f"[{o.name}]" for o in op.operands)
    attributes = ", ".join("0" if a.binds else a.name for a in op.attributes)
    graph = "" if op.operands else ", graph"
    call = f'build("{op.name}", [{operands}], [{attributes}]{graph})'
    result, statement = {
        "none": ("None", call),
        "one": ("Tensor", f"return {call}[0]"),
        "many": ("list[Tensor]", f"return {call}"),
    }[op.results]
    return (
        f"def {op.name}({parameters(op, typed=True)}) -> {result}:\n"
        f'    """{docstring.lstrip()}\n    """\n'
        f"    {statement}\n"
    )


def module(ops: list[Op]) -> str:
    public = [op for op in ops if op.is_public and op.has_generated_builder]
    names = f"__all__ = {[op.name for op in public]!r}\n"
    return MODULE_PREAMBLE + "\n\n".join([names, *map(function, public)])


def reference(ops: list[Op]) -> str:
    lines = [REFERENCE_PREAMBLE]
    for family, members in itertools.groupby(
        (op for op in ops if op.is_public), lambda op: op.family
    ):
        lines += [f"## {family.capitalize()}\n", "| op | operands | result |", "|---|---|---|"]
        for op in members:
            call = (
                f"{op.name}({parameters(op, typed=False)})" if op.has_generated_builder else op.name
            )
            elements = ", ".join(dict.fromkeys(ELEMENTS[o.elements] for o in op.operands))
            meaning = " ".join(f"{op.summary} {op.description}".split()).replace("*", r"\*")
            lines.append(f"| `{call}` | {elements} | {meaning} |")
        lines.append("")
    return "\n".join(lines)
