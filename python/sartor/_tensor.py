"""The tensor handle, and the one way from Python to the op builders."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sartor import _native
from sartor._native import Dim, Error
from sartor._types import Size, TensorType, as_array, as_dim, from_native_type

if TYPE_CHECKING:
    from sartor._graph import Graph

Operand: TypeAlias = "Tensor | NDArray[Any] | Dim | float | int | bool"
"""A tensor, an array, or a number or size that takes the type of the other operands."""
Index: TypeAlias = int | Dim | slice | EllipsisType | None


def call_site() -> str:
    """The file and line of the nearest caller outside this package."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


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


def _slice_size(value: object) -> Dim:
    if isinstance(value, Dim):
        return value
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise Error(
            f"{call_site()}: expected ints, sizes, slices, None or ... as indices, got "
            f"{type(value).__name__}; `take` picks by a tensor or an array"
        )
    # No size reaches this, and Python's ints have no limit.
    return Dim(max(-(2**62), min(int(value), 2**62)))


def _slice_attributes(items: Sequence[Index]) -> list[object]:
    """The attributes of `strided_slice` that mean what `items` does in NumPy."""
    slices = [
        item if isinstance(item, slice) else slice(0 if item is None or item is ... else item, 0)
        for item in items
    ]
    steps = [1 if part.step is None else _slice_size(part.step).constant for part in slices]
    if None in steps:
        raise Error(f"{call_site()}: expected ints as steps, got {items}")
    masks = [
        [part.start is None for part in slices],
        [part.stop is None for part in slices],
        [not isinstance(item, slice | EllipsisType | None) for item in items],
        [item is None for item in items],
        [item is ... for item in items],
    ]
    return [
        [_slice_size(0 if part.start is None else part.start) for part in slices],
        [_slice_size(0 if part.stop is None else part.stop) for part in slices],
        steps,
        *(sum(flag << i for i, flag in enumerate(mask)) for mask in masks),
    ]


class Tensor:
    """A value in a graph. It holds no elements; operators on it add ops to its graph."""

    # Makes NumPy leave `array + tensor` to us.
    __array_ufunc__ = None
    # Set by the module that defines `Graph`, so that this one need not import it.
    _wrap_graph: ClassVar[Callable[[_native.Graph], Graph]]

    def __init__(self, handle: _native.Tensor) -> None:
        self._handle = handle

    @property
    def graph(self) -> Graph:
        """Its graph, as the main function."""
        return Tensor._wrap_graph(self._handle.graph())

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
        return build("strided_slice", [[self]], _slice_attributes(items))[0]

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
