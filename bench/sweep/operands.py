"""Recipes for a case's arrays. Each case runs at n = 1 and n = 10, and `8 * N` is a size of 8n."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Scaled:
    factor: int

    def __rmul__(self, factor: int) -> "Scaled":
        return Scaled(self.factor * factor)


N = Scaled(1)
Size = int | Scaled


def size_at(n: int, size: Size) -> int:
    return size.factor * n if isinstance(size, Scaled) else size


def shape_at(n: int, shape: tuple[Size, ...]) -> tuple[int, ...]:
    return tuple(size_at(n, size) for size in shape)


@dataclass(frozen=True)
class Operand:
    make: Callable[[Generator, int], Array]
    is_constant: bool = False

    def astype(self, dtype: DTypeLike) -> "Operand":
        return Operand(lambda random, n: self.make(random, n).astype(dtype), self.is_constant)

    def constant(self) -> "Operand":
        return Operand(self.make, is_constant=True)


def data(*shape: Size) -> Operand:
    return Operand(lambda random, n: random.standard_normal(shape_at(n, shape), np.float32))


def uniform(low: float, high: float, *shape: Size) -> Operand:
    return Operand(lambda r, n: r.uniform(low, high, shape_at(n, shape))).astype(np.float32)


def integers(low: int, high: Size, *shape: Size) -> Operand:
    return Operand(lambda random, n: random.integers(low, size_at(n, high), shape_at(n, shape)))


def indices(limit: Size, *shape: Size) -> Operand:
    return integers(0, limit, *shape)


def octets(*shape: Size) -> Operand:
    return indices(256, *shape).astype(np.uint8)


def flags(*shape: Size) -> Operand:
    return indices(2, *shape).astype(np.bool_)


def distinct_rows(count: Size, *limits: Size) -> Operand:
    """Index tuples of which no two are equal."""

    def make(random: Generator, n: int) -> Array:
        shape = shape_at(n, limits)
        places = random.permutation(int(np.prod(shape)))[: size_at(n, count)]
        return np.stack(np.unravel_index(places, shape), -1)

    return Operand(make)


def weights(*shape: Size) -> Operand:
    return uniform(-0.06, 0.06, *shape).constant()


def ints(*values: Size) -> Operand:
    return Operand(lambda _, n: np.array(shape_at(n, values), np.int64), is_constant=True)


def floats(*values: float) -> Operand:
    return Operand(lambda *_: np.array(values, np.float32), is_constant=True)


def scalar(value: float, dtype: DTypeLike = np.float32) -> Operand:
    return Operand(lambda *_: np.array(value, dtype), is_constant=True)


def count(size: Size) -> Operand:
    """An int64 scalar that each run is given."""
    return Operand(lambda _, n: np.array(size_at(n, size), np.int64))


MAP = data(1, 64, 8 * N, 80)
SMALL_MAP = data(1, 64, 4 * N, 40)
IMAGE = data(1, 3, 32 * N, 320)
TOKENS = data(4, 12 * N, 768)
MATRIX = data(76 * N, 640)
POSITIVE = uniform(0.01, 20, 76 * N, 640)
