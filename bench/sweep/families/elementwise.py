"""Arithmetic, activations, transcendental functions, logic and random numbers."""

from typing import Any

import numpy as np

import sartor
from sweep.operands import MAP, MATRIX, POSITIVE, TOKENS, N, data, flags, floats, scalar, uniform
from sweep.problems import Case, built, like_numpy, node, nodes

FRACTIONS = uniform(-0.99, 0.99, 76 * N, 640)
MASK = flags(76 * N, 640)


def draws(ours: Any, theirs: str) -> Case:
    """The generators differ, so the results compared are the shapes and the rounded variances."""

    def in_sartor(x: sartor.Tensor) -> Any:
        values, _ = ours(sartor.random_state(sartor.astype(x[0, 0], "int64")), x.shape)
        return values

    def in_jax(jax: Any, x: Any) -> Any:
        return getattr(jax.random, theirs)(jax.random.key(x[0, 0].astype(np.int32)), x.shape)

    return built(
        lambda x: sartor.rint(sartor.mean(sartor.square(in_sartor(x))) * 3),
        lambda jax, x: jax.numpy.rint((in_jax(jax, x) ** 2).mean() * 3),
        MATRIX,
    )


CASES: dict[str, Case] = {
    **{op: node(op, MATRIX) for op in ("Relu", "Sigmoid", "Tanh", "Erf", "Exp", "Atan", "Round")},
    **{op: node(op, MATRIX) for op in ("Gelu", "Elu", "Softplus", "Mish", "HardSwish", "Asinh")},
    **{op: node(op, POSITIVE) for op in ("Log", "Sqrt", "Reciprocal", "Sin", "Cos")},
    **{op: node(op, FRACTIONS) for op in ("Tan", "Asin", "Sinh", "Atanh")},
    "Pow 1.7": node("Pow", POSITIVE, floats(1.7)),
    "Pow 3": node("Pow", MATRIX, floats(3)),
    "Mod": node("Mod", MATRIX, POSITIVE, fmod=1),
    "Clip": node("Clip", MATRIX, scalar(-1), scalar(1)),
    "PRelu": node("PRelu", MAP, data(64, 1, 1).constant()),
    "Div": node("Div", MATRIX, POSITIVE),
    "Add channels": node("Add", MAP, data(64, 1, 1)),
    "Add last": node("Add", TOKENS, data(768)),
    "Add rows of 3": node("Add", data(32 * N, 320, 3), data(3)),
    "Mul outer": node("Mul", data(76 * N, 1), data(640)),
    "Sum of 8": node("Sum", *[MATRIX] * 8),
    "Greater": node("Greater", MATRIX, MATRIX),
    "IsNaN": node("IsNaN", MATRIX),
    "And": node("And", MASK, MASK),
    "Not": node("Not", MASK),
    "Where": node("Where", MASK, MATRIX, MATRIX),
    "a chain of 4": nodes("a = Mul(x, x) b = Add(a, x) c = Tanh(b) y = Mul(c, x)", x=MATRIX),
    "arctan2": like_numpy("arctan2", MATRIX, MATRIX),
    "log1p": like_numpy("log1p", POSITIVE),
    "expm1": like_numpy("expm1", MATRIX),
    "random_uniform": draws(sartor.random_uniform, "uniform"),
    "random_normal": draws(sartor.random_normal, "normal"),
}
