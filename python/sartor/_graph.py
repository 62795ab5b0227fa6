"""`Graph` and `Tensor`, which refer to each other, and the one way from Python to the builders."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sartor import _native
from sartor._call_site import call_site
from sartor._indexing import Index, slice_attributes
from sartor._native import Dim, Error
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
    from_native_type,
    numpy_dtype,
)

Operand: TypeAlias = "Tensor | NDArray[Any] | Dim | float | int | bool"
"""A tensor, an array, or a number or size that takes the type of the other operands."""


def native_operand(operand: Operand | None, op: str) -> object:
    if isinstance(operand, Tensor):
        return operand._handle
    if isinstance(operand, np.generic):
        operand = operand.item()
    if isinstance(operand, int):
        return as_dim(int(operand)) if -(2**63) <= operand < 2**63 else float(operand)
    if operand is None or isinstance(operand, Dim | float):
        return operand
    return as_array(operand, f"{call_site()} ({op})")


def build(
    op: str,
    operands: Sequence[Sequence[Operand | None]],
    attributes: Sequence[object],
    graph: object = None,
) -> list[Tensor]:
    """`graph` is for an op that has no operands."""
    if op == "gradients":
        # Nothing follows the rows of a tensor or a new constant, so their gradients would be zeros.
        if isinstance(xs := operands[1], Tensor):
            raise Error(f"{call_site()} ({op}): expected a list of tensors as xs, got one tensor")
        operands = [operands[0], xs := list(xs), operands[2]]
        for x in xs:
            handle_of(x, "each of xs")
    groups = [[native_operand(operand, op) for operand in group] for group in operands]
    home = getattr(graph, "_handle", None)
    if not operands and not isinstance(home, _native.Graph):
        raise Error(f"{call_site()} ({op}): expected a Graph, got {type(graph).__name__}")
    return [Tensor(handle) for handle in _native.build(op, groups, attributes, home, call_site())]


def handle_of(tensor: object, what: str) -> _native.Tensor:
    if not isinstance(tensor, Tensor):
        raise Error(f"{call_site()}: expected a tensor for {what}, got {type(tensor).__name__}")
    return tensor._handle


def _apply(op: str, *operands: Operand) -> Tensor:
    return build(op, [[operand] for operand in operands], [])[0]


class Tensor:
    """A value in a graph. It holds no elements; operators on it add ops to its graph."""

    # Makes NumPy leave `array + tensor` to us.
    __array_ufunc__ = None

    def __init__(self, handle: _native.Tensor) -> None:
        self._handle = handle

    @property
    def graph(self) -> Graph:
        """Its graph, as the main function."""
        return wrap_graph(self._handle.graph())

    @property
    def type(self) -> TensorType:
        return from_native_type(self._handle.type())

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.dtype

    @property
    def shape(self) -> tuple[int | Dim, ...]:
        shape = self.type.shape
        if shape is None:
            raise Error(f"{call_site()}: expected a tensor of known rank, got {self.type}")
        return shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Tensor:  # noqa: N802
        return build("transpose", [[self]], [None])[0]

    def astype(self, dtype: DTypeLike) -> Tensor:
        return build("astype", [[self]], [dtype])[0]

    def reshape(self, *shape: Size | Sequence[Size]) -> Tensor:
        is_listed = len(shape) == 1 and isinstance(shape[0], list | tuple)
        return build("reshape", [[self]], [shape[0] if is_listed else shape])[0]

    def __repr__(self) -> str:
        return f"Tensor({self.type})"

    def __bool__(self) -> NoReturn:
        raise Error(f"{call_site()}: expected a bool, got {self}, which has no value until a run")

    def __hash__(self) -> int:
        return id(self)

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Tensor:
        items = key if isinstance(key, tuple) else (key,)
        return build("strided_slice", [[self]], slice_attributes(items))[0]

    def __iter__(self) -> Iterator[Tensor]:
        count = self.shape[0] if self.shape else None
        if not isinstance(count, int):
            raise Error(f"{call_site()}: expected a first axis of fixed size, got {self}")
        return (self[i] for i in range(count))

    def _logic(self, name: str, *operands: Operand) -> Tensor:
        """As in NumPy, the operator is logical for bools and bitwise for integers."""
        return _apply(f"{'logical' if self.dtype == bool else 'bitwise'}_{name}", *operands)

    def __add__(self, other: Operand) -> Tensor:
        return _apply("add", self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return _apply("add", other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return _apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return _apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return _apply("multiply", self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return _apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return _apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return _apply("divide", other, self)

    def __floordiv__(self, other: Operand) -> Tensor:
        return _apply("floor_divide", self, other)

    def __rfloordiv__(self, other: Operand) -> Tensor:
        return _apply("floor_divide", other, self)

    def __mod__(self, other: Operand) -> Tensor:
        return _apply("remainder", self, other)

    def __rmod__(self, other: Operand) -> Tensor:
        return _apply("remainder", other, self)

    def __pow__(self, other: Operand) -> Tensor:
        return _apply("power", self, other)

    def __rpow__(self, other: Operand) -> Tensor:
        return _apply("power", other, self)

    def __matmul__(self, other: Operand) -> Tensor:
        return _apply("matmul", self, other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return _apply("matmul", other, self)

    def __and__(self, other: Operand) -> Tensor:
        return self._logic("and", self, other)

    def __rand__(self, other: Operand) -> Tensor:
        return self._logic("and", other, self)

    def __or__(self, other: Operand) -> Tensor:
        return self._logic("or", self, other)

    def __ror__(self, other: Operand) -> Tensor:
        return self._logic("or", other, self)

    def __xor__(self, other: Operand) -> Tensor:
        return self._logic("xor", self, other)

    def __rxor__(self, other: Operand) -> Tensor:
        return self._logic("xor", other, self)

    def __lshift__(self, other: Operand) -> Tensor:
        return _apply("left_shift", self, other)

    def __rlshift__(self, other: Operand) -> Tensor:
        return _apply("left_shift", other, self)

    def __rshift__(self, other: Operand) -> Tensor:
        return _apply("right_shift", self, other)

    def __rrshift__(self, other: Operand) -> Tensor:
        return _apply("right_shift", other, self)

    def __lt__(self, other: Operand) -> Tensor:
        return _apply("less", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return _apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return _apply("greater", self, other)

    def __ge__(self, other: Operand) -> Tensor:
        return _apply("greater_equal", self, other)

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return _apply("equal", self, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return _apply("not_equal", self, other)

    def __neg__(self) -> Tensor:
        return _apply("negative", self)

    def __abs__(self) -> Tensor:
        return _apply("abs", self)

    def __invert__(self) -> Tensor:
        return self._logic("not", self)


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

    def function(self, name: str) -> Graph:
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


def checked_graph(graph: object) -> Graph:
    if not isinstance(graph, Graph):
        raise Error(f"expected a Graph, such as `load` gives, got {type(graph).__name__}")
    return graph


def checked_path(path: object, expected: str = "a path") -> Path:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected {expected}, got {type(path).__name__}")
    return Path(path)
