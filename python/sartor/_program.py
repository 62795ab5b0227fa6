"""Compiling and running."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sartor import _native
from sartor._graph import Graph
from sartor._native import Error
from sartor._types import TensorType, as_array, from_native_ports


def _named_arrays(
    arrays: Mapping[str, ArrayLike], expected: Mapping[str, TensorType]
) -> list[tuple[str, NDArray[Any]]]:
    if not isinstance(arrays, Mapping):
        raise Error(f"expected a dict of names to arrays, got {type(arrays).__name__}")
    return [
        (str(name), as_array(value, f'input "{name}"', expected.get(name, "an array of numbers")))
        for name, value in arrays.items()
    ]


class Program:
    """A compiled graph. It runs at any value of its symbols, and from several threads at once."""

    def __init__(self, handle: _native.Program) -> None:
        self._handle = handle
        self._inputs = from_native_ports(handle.inputs())

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Gives the outputs in the graph's order, in arrays that the caller owns."""
        outputs = self._handle.run(_named_arrays(inputs, self._inputs))
        return {name: np.asarray(array) for name, array in outputs}

    @property
    def inputs(self) -> dict[str, TensorType]:
        return dict(self._inputs)

    @property
    def outputs(self) -> dict[str, TensorType]:
        return from_native_ports(self._handle.outputs())

    @property
    def threads(self) -> int:
        """The most threads that one run uses, the caller's included."""
        return self._handle.threads()


def compile(
    graph: Graph,
    *,
    threads: int | None = None,
    device: str = "cpu",
    dims: Mapping[str, int] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    optimize: int = 1,
    cpu: str = "native",
) -> Program:
    """Compiles `graph`, and leaves it unchanged.

    threads: by default, every CPU that the affinity mask and the cgroup allow.
    device: "cpu", or "reference" for the plain interpreter.
    dims: pins symbols to values.
    constants: turns inputs into constants.
    optimize: 0 turns off stitching and the rewrites that change rounding.
    cpu: the instruction set: "native", "x86-64-v3", "x86-64-v4" or "aarch64".
    """
    if not isinstance(graph, Graph):
        raise Error(f"expected a Graph, such as `load` gives, got {type(graph).__name__}")
    arrays = _named_arrays(constants or {}, graph.inputs)
    return Program(
        _native.compile(
            graph._handle, threads or 0, device, dict(dims or {}), arrays, optimize, cpu
        )
    )
