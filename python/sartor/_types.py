"""Sizes, element types and arrays, between Python and the native module."""

import cmath
import operator
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sartor import _native
from sartor._images import image_pixels, is_image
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


def is_int48(dtype: np.dtype[Any]) -> bool:
    return dtype.metadata == _INT48.metadata


def dtype_name(dtype: DTypeLike) -> str:
    known = numpy_dtype(dtype)
    return "int48" if is_int48(known) else known.name


def _from_dlpack(value: Any) -> NDArray[Any]:
    if hasattr(value, "resolve_neg"):
        # PyTorch keeps a negation or a conjugation as a flag, which DLPack does not carry.
        value = value.detach().resolve_conj().resolve_neg()
        name = str(value.dtype).removeprefix("torch.")
        if name.startswith("float8") and name in _ML_DTYPES and "torch" in sys.modules:
            # Only recent releases of PyTorch export these types.
            return np.from_dlpack(value.view(sys.modules["torch"].uint8)).view(numpy_dtype(name))
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError):
        if (array := _native.from_dlpack(value)) is None:
            raise
        return np.asarray(array)


def _to_numpy(value: Any, wanted: np.dtype[Any] | None) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    return image_pixels(value, wanted) if is_image(value) else np.asarray(value)


def is_python_number(value: object) -> bool:
    """NumPy's scalars do not count: they have an element type of their own."""
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def _integer_range(dtype: np.dtype[Any]) -> tuple[int, int] | None:
    if dtype.kind == "b":
        return 0, 1
    kind, is_integer, bits = dtype_name(dtype).partition("int")
    if not is_integer:
        return None
    count = 1 << int(bits)
    return (0, count - 1) if kind == "u" else (-count // 2, count // 2 - 1)


def _rounded(number: complex, dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """None where the type turns `number` into 0, an infinity or its own largest value."""
    try:
        with np.errstate(all="ignore"):
            array = np.array(number if dtype.kind == "c" else float(number.real), dtype)
    except OverflowError:
        return None
    stored = complex(array.item())
    if not cmath.isfinite(number):
        is_kept = stored == number or (cmath.isnan(stored) and cmath.isnan(number))
    elif dtype.name in _ML_DTYPES and abs(number) > float(
        sys.modules["ml_dtypes"].finfo(dtype).max
    ):
        is_kept = False  # Some of these types saturate.
    else:
        is_kept = cmath.isfinite(stored) and (stored != 0 or number == 0)
    return array if is_kept else None


def _number_as_array(number: complex, what: str, expected: TensorType) -> NDArray[Any]:
    """Gives a Python number the expected type, if that loses no more than a float's rounding."""
    dtype = expected.dtype
    got = f"{what}: expected {expected}, got the {type(number).__name__} {number!r}"
    if limits := _integer_range(dtype):
        if not isinstance(number, int):
            raise Error(got)
        if not limits[0] <= number <= limits[1]:
            raise Error(f"{got}, which is not from {limits[0]} to {limits[1]}")
        array = np.array(int(number), dtype)
    elif isinstance(number, complex) and dtype.kind != "c":
        raise Error(got)
    elif (rounded := _rounded(number, dtype)) is None:
        raise Error(f"{got}, which is outside the range of {dtype.name}")
    else:
        array = rounded
    # Exporters often declare a scalar as [1].
    shape = expected.shape or ()
    return array.reshape((1,) * len(shape)) if all(size == 1 for size in shape) else array


def as_array(value: Any, what: str, expected: object = "an array of numbers") -> NDArray[Any]:
    """A dense array in this machine's byte order. Copies only where `value` is not one already."""
    wants_int48 = isinstance(expected, TensorType) and is_int48(expected.dtype)
    if not wants_int48 and _native.is_plain_array(value):
        return cast("NDArray[Any]", value)
    if isinstance(expected, TensorType) and is_python_number(value):
        return _number_as_array(value, what, expected)
    try:
        array = _to_numpy(value, expected.dtype if isinstance(expected, TensorType) else None)
    except (BufferError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{what}: expected {expected}, got {type(value).__name__}: {error}") from None
    if array.dtype.kind == "c" and not hasattr(value, "dtype"):
        array = array.astype(np.complex64)  # Python's own complex numbers.
    if array.dtype.kind not in "biu" and array.dtype.type.__name__ not in _SCALAR_TYPES:
        raise Error(f"{what}: expected {expected}, got {array.dtype.name}{list(array.shape)}")
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    wanted = expected.dtype if isinstance(expected, TensorType) else array.dtype
    return _as_int48(array, what) if is_int48(wanted) and array.dtype == np.int64 else array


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
