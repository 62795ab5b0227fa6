"""Sorting, and ops whose result's size depends on data."""

import numpy as np
from numpy.random import Generator

from sweep.operands import (
    Array,
    N,
    Operand,
    Size,
    data,
    flags,
    floats,
    indices,
    ints,
    size_at,
    uniform,
)
from sweep.problems import Case, like_numpy, node


def top_k(k: int, *shape: Size) -> Case:
    """Its values are distinct, since engines may order ties differently."""

    def make(random: Generator, n: int) -> Array:
        sizes = [size_at(n, size) for size in shape]
        return random.permutation(np.arange(np.prod(sizes), dtype=np.float32)).reshape(sizes)

    return node("TopK", Operand(make), ints(k), results=2)


def suppression(classes: int, boxes: Size, score_threshold: float) -> Case:
    def make_boxes(random: Generator, n: int) -> Array:
        corners = random.uniform(0, 500, (1, size_at(n, boxes), 2))
        sizes = random.uniform(20, 200, corners.shape)
        return np.concatenate([corners, corners + sizes], -1).astype(np.float32)

    limits = ints(100), floats(0.5), floats(score_threshold)
    return node("NonMaxSuppression", Operand(make_boxes), uniform(0, 1, 1, classes, boxes), *limits)


CASES: dict[str, Case] = {
    "TopK 5 of 1000": top_k(5, 25 * N, 1000),
    "TopK 2 of 8": top_k(2, 1000 * N, 8),
    "TopK 50 of 50k": top_k(50, 1, 5000 * N),
    "TopK 1000 of 20k": top_k(1000, 2, 2000 * N),
    "TopK 100 of 5M": top_k(100, 500_000 * N),
    "Unique 2M of 1000 values": node("Unique", indices(1000, 200_000 * N), results=4),
    "Unique 50k floats": node("Unique", data(5000 * N), results=4),
    "NonZero 1M": node("NonZero", flags(100_000 * N)),
    "NonZero of a map": node("NonZero", flags(4, 30 * N, 320)),
    "NMS 80 classes of 8400": suppression(80, 840 * N, 0.25),
    "NMS 80 classes of 8400, 1% pass": suppression(80, 840 * N, 0.99),
    "argsort rows of 16": like_numpy("argsort", data(1000 * N, 16)),
    "argsort rows of 1000": like_numpy("argsort", data(10 * N, 1000)),
    "sort 200k": like_numpy("sort", data(20_000 * N)),
}
