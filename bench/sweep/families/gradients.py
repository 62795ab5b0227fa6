"""Reverse mode, beside `jax.grad`. Each case takes the gradient of a sum of squares."""

from collections.abc import Callable
from typing import Any

import numpy as np

import sartor
from sweep.families.convolution import GRID, sliced_stencil
from sweep.operands import MAP, MATRIX, N, Operand, data, indices, uniform
from sweep.problems import Case, built


def gradient(
    ours: Callable[..., Any], theirs: Callable[..., Any], *operands: Operand, count: int = 1
) -> Case:
    """With respect to the first `count` operands."""

    def in_sartor(*tensors: sartor.Tensor) -> Any:
        return sartor.gradients(sartor.sum(sartor.square(ours(*tensors))), tensors[:count])

    def in_jax(jax: Any, *arrays: Any) -> Any:
        return jax.grad(lambda *xs: (theirs(jax, *xs) ** 2).sum(), tuple(range(count)))(*arrays)

    return built(in_sartor, in_jax, *operands)


def attention_in_jax(jax: Any, q: Any, k: Any, v: Any) -> Any:
    return jax.nn.softmax(q @ k.swapaxes(-1, -2) / 8) @ v


def max_pool_in_jax(jax: Any, x: Any) -> Any:
    return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")


def recurrence(xs: sartor.Tensor, w: sartor.Tensor) -> sartor.Tensor:
    def step(i: sartor.Tensor, h: sartor.Tensor) -> sartor.Tensor:
        return sartor.tanh(h @ w + sartor.take(xs, i, 0))

    return sartor.for_loop(0, xs.shape[0], step, [xs[0]])[0]


def recurrence_in_jax(jax: Any, xs: Any, w: Any) -> Any:
    return jax.lax.scan(lambda h, x: (jax.numpy.tanh(h @ w + x), None), xs[0], xs)[0]


FILTERS = uniform(-0.1, 0.1, 32, 32, 3, 3)

CASES: dict[str, Case] = {
    "a dense layer": gradient(
        lambda x, w: sartor.gelu(x @ w),
        lambda jax, x, w: jax.nn.gelu(x @ w, approximate=False),
        *(data(12 * N, 512), uniform(-0.1, 0.1, 512, 512)),
        count=2,
    ),
    "conv": gradient(
        sartor.conv,
        lambda jax, x, w: jax.lax.conv(x, w, (1, 1), "VALID"),
        *(data(N, 32, 24, 24), FILTERS),
        count=2,
    ),
    "attention": gradient(sartor.attention, attention_in_jax, *[data(N, 4, 128, 64)] * 3, count=3),
    "softmax": gradient(sartor.softmax, lambda jax, x: jax.nn.softmax(x), MATRIX),
    "layer_norm": gradient(
        lambda x, scale: sartor.layer_norm(x, scale),
        lambda jax, x, scale: jax.nn.standardize(x) * scale,
        *(MATRIX, data(640)),
        count=2,
    ),
    "max_pool": gradient(lambda x: sartor.max_pool(x, [2, 2], [2, 2]), max_pool_in_jax, MAP),
    "an embedding": gradient(
        lambda table, at: sartor.take(table, at, 0),
        lambda _, table, at: table[at],
        *(data(400 * N, 128), indices(400 * N, 200 * N).astype(np.int32)),
    ),
    "a sliced stencil": gradient(sliced_stencil, lambda _, x, w: sliced_stencil(x, w), *GRID),
    "a loop": gradient(
        recurrence, recurrence_in_jax, data(20 * N, 8, 64), uniform(-0.1, 0.1, 64, 64), count=2
    ),
}
