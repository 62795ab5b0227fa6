"""Writing a graph in another format."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from numpy.typing import ArrayLike

from sartor import _native
from sartor._graph import Graph, checked_graph, checked_path
from sartor._options import expect_known
from sartor._program import Value, named_values

Target = str | os.PathLike[str]


class ExportOptions(TypedDict, total=False):
    """What `export_graph`, `check_graph` and `partition_graph` share."""

    dims: Mapping[str, int] | None
    constants: Mapping[str, ArrayLike] | None
    variables: Mapping[str, ArrayLike] | None
    function: str | None
    inputs: Mapping[str, Value] | None
    profiles: str | Sequence[str] | None
    extensions: str | Sequence[str] | None
    level: str | None
    integer_bound: int | None


def _words(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else [str(word) for word in given or []]


def native_options(
    graph: Graph, target: Target | None, options: ExportOptions
) -> _native.ExportOptions:
    expect_known(options, ExportOptions.__optional_keys__)
    ports = checked_graph(graph).inputs | graph.default_inputs
    return _native.export_options(
        dict(options.get("dims") or {}),
        named_values(options.get("constants") or {}, ports),
        named_values(options.get("variables") or {}, graph.variables, "variable"),
        options.get("function") or "",
        named_values(options.get("inputs") or {}, ports),
        _native.TargetOptions(
            "" if target is None else str(checked_path(target, "a name or a path as target")),
            _words(options.get("profiles")),
            _words(options.get("extensions")),
            str(options.get("level") or ""),
            options.get("integer_bound") or 0,
        ),
    )


def export_graph(
    graph: Graph,
    to: str,
    path: str | os.PathLike[str],
    *,
    target: Target | None = None,
    **options: Unpack[ExportOptions],
) -> list[Path]:
    """Writes `graph`, which stays unchanged, and gives the files.

    to: "mlir", which `load` reads back; "onnx"; "tosa"; "tosa-mlir"; "cpp", for which `path` is a
        folder; or "spirv-graph", for which it is a .spv file or a folder.
    dims: pins symbols to values.
    constants: turns inputs into constants.
    variables: values in place of the variables' initial ones, such as `program.variables`.
    function: only this one, as the main one. By default "mlir" and "cpp" have all of them.
    inputs: examples, for an ONNX model whose inputs decide a rank or an axis. The export is for
        their ranks, and those whose values decide something become constants.
    target: for the TOSA formats, what must accept the graph: "tosa", "spirv-graph", "ethos-u55",
        "ethos-u85" or a TOML file.
    profiles, extensions, level: in place of the target's own.
    integer_bound: promises that integer inputs lie within this of zero, so that more int64
        arithmetic provably fits TOSA's int32.
    """
    native = native_options(graph, target, options)
    return _native.export_graph(graph._handle, str(to), checked_path(path), native)
