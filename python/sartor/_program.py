"""Compiling and running."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sartor import _native
from sartor._graph import Graph
from sartor._native import Error
from sartor._types import TensorType, as_array, from_native_ports

Value = ArrayLike | Sequence[ArrayLike] | None
"""An array, a list of arrays, or None for an optional that holds nothing."""


def _native_value(name: str, value: Any, expected: TensorType | None) -> object:
    what, wanted = f'input "{name}"', expected or "an array of numbers"
    if value is None:
        return None
    if expected and expected.container.endswith("list") and isinstance(value, list | tuple):
        return [as_array(element, what, wanted) for element in value]
    return as_array(value, what, wanted)


def _named_values(
    values: Mapping[str, Value], expected: Mapping[str, TensorType]
) -> list[tuple[str, object]]:
    if not isinstance(values, Mapping):
        raise Error(f"expected a dict of names to arrays, got {type(values).__name__}")
    return [(str(n), _native_value(n, value, expected.get(n))) for n, value in values.items()]


@dataclass(frozen=True)
class Signature:
    """The names and types of what one function of a program takes and gives, in order."""

    inputs: dict[str, TensorType]
    default_inputs: dict[str, TensorType]
    """The inputs that a run may leave out."""
    outputs: dict[str, TensorType]


class Program:
    """A compiled graph. It runs at any value of its symbols, and from several threads at once."""

    def __init__(self, handle: _native.Program) -> None:
        self._handle = handle
        self._expected = {
            name: signature.inputs | signature.default_inputs
            for name, signature in self.functions.items()
        }

    def run(self, inputs: Mapping[str, Value], function: str = "main") -> dict[str, Any]:
        """Gives the outputs in the graph's order, in arrays that the caller owns.

        Runs that assign to variables take turns, and one that fails changes none.
        """
        values = _named_values(inputs, self._expected.get(function, {}))
        return dict(self._handle.run(values, function))

    @property
    def functions(self) -> dict[str, Signature]:
        return {name: self._signature(name) for name in self._handle.functions()}

    @property
    def inputs(self) -> dict[str, TensorType]:
        return self._signature("main").inputs

    @property
    def default_inputs(self) -> dict[str, TensorType]:
        return self._signature("main").default_inputs

    @property
    def outputs(self) -> dict[str, TensorType]:
        return self._signature("main").outputs

    def _signature(self, function: str) -> Signature:
        ports = self._handle.inputs, self._handle.default_inputs, self._handle.outputs
        return Signature(*(from_native_ports(listed(function)) for listed in ports))

    @property
    def variables(self) -> dict[str, NDArray[Any]]:
        """Copies of the variables' current values."""
        return {name: np.asarray(array) for name, array in self._handle.variables()}

    def set_variable(self, name: str, value: ArrayLike) -> None:
        """Copies `value`, which must have the variable's type and shape."""
        self._handle.set_variable(name, as_array(value, f'variable "{name}"'))

    def clone(self) -> "Program":
        """Shares code and constants with this program, and has variables of its own."""
        return Program(self._handle.clone())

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
    winograd: bool = True,
) -> Program:
    """Compiles `graph`, and leaves it unchanged.

    threads: by default, every CPU that the affinity mask and the cgroup allow.
    device: "cpu", or "reference" for the plain interpreter.
    dims: pins symbols to values.
    constants: turns inputs into constants.
    optimize: 0 turns off stitching and the rewrites that change rounding.
    cpu: the instruction set: "native", "x86-64-v3", "x86-64-v4" or "aarch64".
    winograd: lets 3x3 convolutions take Winograd's algorithm, which rounds differently.
    """
    if not isinstance(graph, Graph):
        raise Error(f"expected a Graph, such as `load` gives, got {type(graph).__name__}")
    arrays = _named_values(constants or {}, graph.inputs | graph.default_inputs)
    return Program(
        _native.compile(
            graph._handle, threads or 0, device, dict(dims or {}), arrays, optimize, cpu, winograd
        )
    )
