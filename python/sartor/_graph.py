"""Building and loading graphs."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sartor import _native
from sartor._native import Error
from sartor._options import suggesting
from sartor._tensor import Operand, Tensor, call_site, handle_of, native_operand
from sartor._types import (
    PortDetails,
    Size,
    TensorType,
    as_array,
    as_dim,
    described,
    dtype_name,
    from_native_details,
    from_native_ports,
    numpy_dtype,
)


def _stored_array(value: ArrayLike, dtype: DTypeLike | None, what: str) -> NDArray[Any]:
    """Python's own floats become float32."""
    array = as_array(value, what)
    if dtype is None and not hasattr(value, "dtype") and array.dtype == np.float64:
        dtype = np.float32
    return array if dtype is None else as_array(array.astype(numpy_dtype(dtype)), what)


class Graph:
    """A computation over tensors."""

    def __init__(self) -> None:
        self._handle = _native.Graph()

    def input(
        self,
        name: str,
        shape: Sequence[Size] | None,
        dtype: DTypeLike = "float32",
        *,
        container: str = "tensor",
    ) -> Tensor:
        """Adds an input. A str in `shape` is a symbol, which takes its value from each run.

        With no shape, each run decides the rank. `container` may also be "list", "optional" or
        "optional_list", whose shapes hold sizes, and -1 for one that varies.
        """
        containers = _native.Container.__members__
        if container not in containers:
            raise Error(f"container must be one of {', '.join(containers)}, got {container!r}")
        sizes = None if shape is None else [as_dim(size) for size in shape]
        return Tensor(self._handle.input(name, sizes, dtype_name(dtype), containers[container]))

    def default_input(
        self,
        name: str,
        value: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        shape: Sequence[Size] | None = None,
    ) -> Tensor:
        """An input that is a copy of `value` in the runs that leave it out.

        A run that gives it may choose the sizes for which `shape` has symbols.
        """
        array = _stored_array(value, dtype, "default")
        sizes = [as_dim(size) for size in (array.shape if shape is None else shape)]
        return Tensor(self._handle.default_input(name, array, sizes))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """Adds a copy of `value`. Python's own floats become float32."""
        return Tensor(self._handle.constant(_stored_array(value, dtype, "constant")))

    def variable(self, name: str, initial: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """A tensor that keeps its value from run to run.

        Each use of it reads what the assignments built before that use have left.
        """
        return Tensor(self._handle.variable(name, _stored_array(initial, dtype, "variable")))

    def state_variable(
        self, name: str, initial: ArrayLike, dtype: DTypeLike | None = None
    ) -> Tensor:
        """A variable that `Program.reset_state` sets to zeros, such as an RNN's state."""
        value = _stored_array(initial, dtype, "state_variable")
        return Tensor(self._handle.state_variable(name, value))

    def make_variable(self, name: str) -> Tensor:
        """Turns a named constant of floats, such as a weight of a loaded model, into a variable.

        It has that name, and serves the ops built so far too. A variable's name gives the variable.
        """
        return Tensor(self._handle.make_variable(name))

    def random_variable(self, name: str, seed: int) -> Tensor:
        """A variable that holds the state of a random generator, as `random_state` gives it.

        Each run of a function that draws from it and never assigns to it advances it.
        """
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**64:
            raise Error(f"the seed must be an int from 0 to 2**64 - 1, got {seed!r}")
        return Tensor(self._handle.random_variable(name, int(seed)))

    def assign(self, variable: Tensor, value: Operand) -> None:
        """In each run of this function, gives `variable` a value of the same type and shape."""
        self._handle.assign(
            handle_of(variable, "the variable"), native_operand(value, "assign"), call_site()
        )

    def function(self, name: str) -> "Graph":
        """The entry of this name, which has its own inputs, outputs and assignments.

        It may use every tensor of the graph, and takes the inputs of other functions that it needs.
        """
        return wrap_graph(self._handle.function(name))

    def empty_list(self, dtype: DTypeLike = "float32") -> Tensor:
        return Tensor(self._handle.empty_list(dtype_name(dtype)))

    def empty_optional(self, dtype: DTypeLike = "float32", of_list: bool = False) -> Tensor:
        """An optional that holds nothing, in place of a tensor or a list."""
        return Tensor(self._handle.empty_optional(dtype_name(dtype), of_list))

    def load_constant(self, path: str | os.PathLike[str], name: str = "") -> Tensor:
        """Adds the only array of a .npy, .npz, .safetensors or .pb file, or else the one of `name`.

        A large file is mapped: after a write into it, `compile` and the exports raise an error.
        """
        return Tensor(self._handle.load_constant(Path(path), name))

    def output(self, name: str, value: Tensor) -> None:
        self._handle.output(name, handle_of(value, "an output"))

    def tensor(self, name: str) -> Tensor:
        """An input, an output, or any named value of the model that was loaded."""
        return Tensor(self._handle.tensor(name))

    def describe(self, name: str, details: PortDetails) -> None:
        """Notes more of an input or an output than its type. Programs and saved graphs keep it."""
        if not isinstance(details, PortDetails):
            raise Error(f"expected PortDetails, got {type(details).__name__}")
        labels = [str(label) for label in details.labels]
        self._handle.describe(
            name, _native.PortDetails(details.image, labels, list(details.usual_shape))
        )

    def details(self, name: str) -> PortDetails:
        """Those of the input or the output of that name."""
        return from_native_details(self._handle.details(name))

    @property
    def functions(self) -> list[str]:
        """The names that `function` has been given, after the main one's."""
        return self._handle.functions()

    @property
    def inputs(self) -> dict[str, TensorType]:
        return from_native_ports(self._handle.inputs())

    @property
    def default_inputs(self) -> dict[str, TensorType]:
        """The inputs that a run may leave out."""
        return from_native_ports(self._handle.default_inputs())

    @property
    def outputs(self) -> dict[str, TensorType]:
        return from_native_ports(self._handle.outputs())

    @property
    def variables(self) -> dict[str, TensorType]:
        return from_native_ports(self._handle.variables())

    @property
    def weights(self) -> dict[str, TensorType]:
        """The trainable constants that `make_variable` has not taken.

        It leaves out scalars and the running statistics of batch norms.
        """
        return from_native_ports(self._handle.weights())

    def __repr__(self) -> str:
        variables = f", variables {described(self.variables)}" if self.variables else ""
        return f"<Graph {described(self.inputs)} -> {described(self.outputs)}{variables}>"

    def __str__(self) -> str:
        return self._handle.text()


def wrap_graph(handle: _native.Graph) -> Graph:
    graph = Graph.__new__(Graph)
    graph._handle = handle
    return graph


Tensor._wrap_graph = wrap_graph


def checked_graph(graph: object) -> Graph:
    if not isinstance(graph, Graph):
        raise Error(f"expected a Graph, such as `load` gives, got {type(graph).__name__}")
    return graph


def checked_path(path: object, expected: str = "a path") -> Path:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected {expected}, got {type(path).__name__}")
    return Path(path)


CustomOperator = Callable[[list[Tensor], bytes], Tensor | Sequence[Tensor]]


def _native_operator(
    build: CustomOperator,
) -> Callable[[Sequence[_native.Tensor], Sequence[int]], list[_native.Tensor]]:
    def call(inputs: Sequence[_native.Tensor], attributes: Sequence[int]) -> list[_native.Tensor]:
        results = build([Tensor(handle) for handle in inputs], bytes(attributes))
        listed = results if isinstance(results, list | tuple) else [results]
        return [handle_of(result, "each result of a custom operator") for result in listed]

    return call


@suggesting
def load(
    model: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    custom_operators: Mapping[str, CustomOperator] | None = None,
    round_float16: bool = False,
) -> Graph:
    """Reads an ONNX, Core ML or TOSA model, or a saved graph, from a path or from bytes.

    Large files are mapped: after a write into one, `compile` and the exports raise an error.
    custom_operators: by "domain_name.operator_name", functions that build TOSA's CUSTOM operators
        from their inputs and their `implementation_attrs`.
    round_float16: rounds each float16 value of a Core ML model to that type. By default they are
        float32.
    """
    custom = {str(name): _native_operator(op) for name, op in (custom_operators or {}).items()}
    if isinstance(model, bytes | bytearray | memoryview):
        return wrap_graph(_native.load_bytes(bytes(model), custom, bool(round_float16)))
    path = checked_path(model, "a path or bytes")
    return wrap_graph(_native.load_path(path, custom, bool(round_float16)))
