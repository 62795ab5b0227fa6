"""Noisy pictures of four shapes: the demo model's training data, and its input."""

import numpy as np
from numpy.typing import NDArray

SHAPES = ("circle", "square", "triangle", "cross")
SIZE = 24


def draw(shape: str, random: np.random.Generator) -> NDArray[np.float32]:
    """One [1, SIZE, SIZE] picture, with the shape at a random place and size."""
    radius = random.uniform(5, 9)
    row, column = random.uniform(radius, SIZE - radius, 2)
    y, x = (np.mgrid[:SIZE, :SIZE] - np.array([row, column])[:, None, None]) / radius
    in_square = np.maximum(abs(x), abs(y)) < 0.9
    inside = {
        "circle": np.hypot(x, y) < 1,
        "square": in_square,
        "triangle": (y < 0.9) & (2 * abs(x) < y + 1),
        "cross": in_square & (np.minimum(abs(x), abs(y)) < 0.25),
    }[shape]
    return np.asarray(inside + random.normal(0, 0.15, (1, SIZE, SIZE)), np.float32)
