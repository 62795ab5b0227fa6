"""Writing a graph in another format."""

import os
from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from sartor import _native
from sartor._graph import Graph, checked_graph, checked_path
from sartor._program import Value, named_values


def export_graph(
    graph: Graph,
    to: str,
    path: str | os.PathLike[str],
    *,
    dims: Mapping[str, int] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    variables: Mapping[str, ArrayLike] | None = None,
    function: str | None = None,
    inputs: Mapping[str, Value] | None = None,
) -> list[Path]:
    """Writes `graph`, which stays unchanged, and gives the files.

    to: "mlir", which `load` reads back; "onnx"; or "cpp", for which `path` is a folder.
    dims: pins symbols to values.
    constants: turns inputs into constants.
    variables: values in place of the variables' initial ones, such as `program.variables`.
    function: only this one, as the main one. By default all of them, or for ONNX the main one.
    inputs: examples, for an ONNX model whose inputs decide a rank or an axis. The export is for
        their ranks, and those whose values decide something become constants.
    """
    ports = checked_graph(graph).inputs | graph.default_inputs
    return _native.export_graph(
        graph._handle,
        str(to),
        checked_path(path),
        dict(dims or {}),
        named_values(constants or {}, ports),
        named_values(variables or {}, {}),
        function or "",
        named_values(inputs or {}, ports),
    )
