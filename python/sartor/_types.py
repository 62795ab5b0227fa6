"""Sizes, element types and arrays, between Python and the native module."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sartor import _native
from sartor._native import Dim, Error

Size = int | str | Dim
"""A constant, the name of a symbol, or an expression over symbols."""

_ML_DTYPES = [
    "bfloat16",
    "int2",
    "int4",
    "uint2",
    "uint4",
    "float4_e2m1fn",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
]
# Besides bools and NumPy's own integers.
_SCALAR_TYPES = {"float16", "float32", "float64", "complex64", *_ML_DTYPES}
# NumPy has no int48: it is an int64 that carries the name along.
_INT48 = np.dtype(np.int64, metadata={"sartor": "int48"})


@dataclass(frozen=True)
class TensorType:
    dtype: np.dtype[Any]
    shape: tuple[int | Dim, ...] | None
    """None where the rank is unknown. In a list or an optional, -1 is a size that varies."""
    container: str = "tensor"
    """One of "tensor", "list", "optional" and "optional_list"."""

    def __str__(self) -> str:
        sizes = "*" if self.shape is None else ", ".join(map(str, self.shape))
        text = f"{dtype_name(self.dtype)}[{sizes}]"
        for wrapper in reversed(self.container.split("_")):
            text = text if wrapper == "tensor" else f"{wrapper}<{text}>"
        return text

    __repr__ = __str__


def described(ports: Mapping[str, TensorType]) -> str:
    """As the parameters of a function are written."""
    most_shown = 8
    parts = [f"{name}: {kind}" for name, kind in ports.items()]
    rest = [f"and {len(parts) - most_shown} more"] if len(parts) > most_shown else []
    return f"({', '.join(parts[:most_shown] + rest)})"


def from_native_type(native: _native.TensorType) -> TensorType:
    sizes = native.shape
    shape = None if sizes is None else tuple(n if n.constant is None else n.constant for n in sizes)
    return TensorType(numpy_dtype(native.dtype), shape, native.container.name)


def from_native_ports(ports: Iterable[_native.Port]) -> dict[str, TensorType]:
    return {port.name: from_native_type(port.type) for port in ports}


def as_dim(size: Size) -> Dim:
    if isinstance(size, Dim):
        return size
    try:
        return Dim(size) if isinstance(size, str) else Dim(operator.index(size))
    except TypeError:
        raise Error(f"expected a 64-bit int or a symbol's name for a size, got {size!r}") from None


def numpy_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    if isinstance(dtype, str) and dtype in _ML_DTYPES:
        import ml_dtypes  # It takes up to 2 s, so only those who use its types wait for it.

        dtype = getattr(ml_dtypes, dtype)
    try:
        return _INT48 if isinstance(dtype, str) and dtype == "int48" else np.dtype(dtype)
    except TypeError:
        raise Error(f"expected an element type, got {dtype!r}") from None


def _is_int48(dtype: np.dtype[Any]) -> bool:
    return dtype.metadata == _INT48.metadata


def dtype_name(dtype: DTypeLike) -> str:
    known = numpy_dtype(dtype)
    return "int48" if _is_int48(known) else known.name


def as_array(value: Any, what: str, expected: object = "an array of numbers") -> NDArray[Any]:
    """A dense array in this machine's byte order. Copies only where `value` is not one already."""
    try:
        is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        array: NDArray[Any] = np.from_dlpack(value) if is_foreign else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{what}: expected {expected}, got {type(value).__name__}: {error}") from None
    if array.dtype.kind == "c" and not hasattr(value, "dtype"):
        array = array.astype(np.complex64)  # Python's own complex numbers.
    if array.dtype.kind not in "biu" and array.dtype.type.__name__ not in _SCALAR_TYPES:
        raise Error(f"{what}: expected {expected}, got {array.dtype.name}{list(array.shape)}")
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    wanted = expected.dtype if isinstance(expected, TensorType) else array.dtype
    return _as_int48(array, what) if _is_int48(wanted) and array.dtype == np.int64 else array


def _as_int48(array: NDArray[Any], what: str) -> NDArray[Any]:
    outside = array[(array < -(2**47)) | (array >= 2**47)]
    if outside.size:
        raise Error(f"{what}: expected numbers that int48 holds, got {outside[0]}")
    return array.view(_INT48)


@dataclass(frozen=True)
class PortDetails:
    """What a model says of an input or an output, beyond its type."""

    image: str = ""
    """For an image, which is a [1, channels, height, width] tensor of floats: "RGB", "BGR" or
    "grayscale". A run also takes such an input as uint8 [height, width, channels], in RGB order."""
    labels: Sequence[str] = ()
    """A classifier's classes. Floats have one element for each, and integers are positions."""
    usual_shape: Sequence[int] = ()
    """For an input with symbols, the shape that the model's author expects most."""


def from_native_details(details: _native.PortDetails) -> PortDetails:
    return PortDetails(details.image, tuple(details.labels), tuple(details.usual_shape))
