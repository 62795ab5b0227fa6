"""Inputs and outputs that become state."""

from collections.abc import Mapping

from sartor import _native
from sartor._graph import Graph, checked_graph, wrap_graph
from sartor._native import Error
from sartor._options import suggesting

STATE_LENGTH: str = _native.STATE_LENGTH
"""The int64 variable that holds the length of the states that grow. 0 empties them."""


@suggesting
def bind_state(
    graph: Graph,
    outputs: Mapping[str, str],
    *,
    capacity: int = 1024,
    dims: Mapping[str, int] | None = None,
) -> Graph:
    """A copy of `graph` in which each run finds in an input what the run before gave as an output.

    Each pair becomes a variable with the input's name, which starts as zeros or as empty.
    outputs: the output's name for each such input. A `*` in both stands for the same text.
    capacity: the most positions that a state which grows can hold.
    dims: pins symbols to values. A state's other symbols, such as its batch, are otherwise 1.
    """
    if not isinstance(outputs, Mapping):
        raise Error(f"expected a dict of inputs to outputs, got {type(outputs).__name__}")
    names = {str(name): str(output) for name, output in outputs.items()}
    handle = checked_graph(graph)._handle
    return wrap_graph(_native.bind_state(handle, names, capacity, dict(dims or {})))
