"""Building and loading graphs."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sartor import _native
from sartor._native import Error
from sartor._tensor import Tensor, call_site
from sartor._types import Size, TensorType, as_array, as_dim, dtype_name, from_native_ports


def _handle_of(tensor: object, what: str) -> _native.Tensor:
    if not isinstance(tensor, Tensor):
        raise Error(f"{call_site()}: expected a tensor for {what}, got {type(tensor).__name__}")
    return tensor._handle


class Graph:
    """A computation over tensors."""

    def __init__(self) -> None:
        self._handle = _native.Graph()

    def input(self, name: str, shape: Sequence[Size], dtype: DTypeLike = "float32") -> Tensor:
        """Adds an input. A str in `shape` is a symbol, which takes its value from each run."""
        return Tensor(self._handle.input(name, [as_dim(size) for size in shape], dtype_name(dtype)))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """Adds a copy of `value`. Python's own floats become float32."""
        array = as_array(value, "constant")
        if dtype is None and not hasattr(value, "dtype") and array.dtype == np.float64:
            dtype = np.float32
        if dtype is not None:
            array = as_array(array.astype(dtype_name(dtype)), "constant")
        return Tensor(self._handle.constant(array))

    def load_constant(self, path: str | os.PathLike[str], name: str = "") -> Tensor:
        """Adds the only array of a .npy, .npz, .safetensors or .pb file, or else the one of `name`.

        The file is mapped where its layout allows, and must not change until the graph is compiled.
        """
        return Tensor(self._handle.load_constant(Path(path), name))

    def output(self, name: str, value: Tensor) -> None:
        self._handle.output(name, _handle_of(value, "an output"))

    def tensor(self, name: str) -> Tensor:
        """An input, an output, or any named value of the model that was loaded."""
        return Tensor(self._handle.tensor(name))

    @property
    def inputs(self) -> dict[str, TensorType]:
        return from_native_ports(self._handle.inputs())

    @property
    def outputs(self) -> dict[str, TensorType]:
        return from_native_ports(self._handle.outputs())

    def __str__(self) -> str:
        return self._handle.text()


def load(model: str | os.PathLike[str] | bytes | bytearray | memoryview) -> Graph:
    """Reads an ONNX model from a path or from bytes.

    A file and its external data are mapped, and must not change until the graph is compiled.
    """
    graph = Graph.__new__(Graph)
    if isinstance(model, bytes | bytearray | memoryview):
        graph._handle = _native.load_bytes(bytes(model))
    elif isinstance(model, str | os.PathLike):
        graph._handle = _native.load_path(Path(model))
    else:
        raise Error(f"expected a path or bytes, got {type(model).__name__}")
    return graph


def while_loop(
    condition: Callable[..., Tensor],
    body: Callable[..., Tensor | Sequence[Tensor]],
    initial: Sequence[Tensor],
) -> list[Tensor]:
    """Replaces the carried values by `body(*carried)` for as long as `condition(*carried)` holds.

    Both functions are called once, to build the loop, and may use any tensor built before it. The
    carried values keep their types and shapes.
    """

    def handles(values: object, what: str) -> list[_native.Tensor]:
        listed = values if isinstance(values, list | tuple) else [values]
        return [_handle_of(value, what) for value in listed]

    results = _native.while_loop(
        lambda carried: _handle_of(condition(*map(Tensor, carried)), "the condition"),
        lambda carried: handles(body(*map(Tensor, carried)), "each result of the body"),
        handles(initial, "each initial value"),
        call_site(),
    )
    return [Tensor(handle) for handle in results]
