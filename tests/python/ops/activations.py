import math

import numpy as np
from harness import Case, Refusal
from support import SPECIAL, normal

import sartor as s

WIDE = np.concatenate([normal(40) * 3, np.float32([0, -200, 200, np.nan])])
MASKED = np.where(normal(4, 35) > 0, normal(4, 35) + 500, -np.inf).astype(np.float32)


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def softmax_case(shape, axis):
    return Case(
        f"softmax {shape} {axis}",
        lambda x: s.softmax(x, axis),
        lambda x: softmax(x, axis),
        [np.round(normal(*shape) * 256) / 64],  # So that x - max(x) is exact.
    )


def spelled_softmax(x):
    e = s.exp(x - s.max(x, -1, True))
    return e / s.sum(e, -1, True)


def gelu(x, approximate):
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    return x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5))


def gelu_cases(approximate):
    step = 1e-5
    return [
        Case(
            f"gelu {approximate}",
            lambda x: s.gelu(x, approximate),
            lambda x: gelu(x, approximate),
            [normal(99) * 3],
        ),
        Case(
            f"gelu_derivative {approximate}",
            lambda x: s.gelu_derivative(x, approximate),
            lambda x: (gelu(x + step, approximate) - gelu(x - step, approximate)) / (2 * step),
            [WIDE],
        ),
    ]


# In parametric_softplus, exp magnifies the rounding of beta * x where the result is tiny.
CANCELLING = ("gelu", "hard_sigmoid", "hard_swish", "log_softmax", "parametric_softplus")
CASES = [
    Case("relu", s.relu, lambda x: np.maximum(x, 0), [WIDE]),
    Case("sigmoid", s.sigmoid, lambda x: 1 / (1 + np.exp(-x)), [WIDE]),
    Case(
        "leaky_relu", lambda x: s.leaky_relu(x, 0.3), lambda x: np.where(x < 0, 0.3 * x, x), [WIDE]
    ),
    Case("hard_sigmoid", s.hard_sigmoid, lambda x: np.clip(0.2 * x + 0.5, 0, 1), [WIDE]),
    *gelu_cases("none"),
    *gelu_cases("tanh"),
    Case("relu6", s.relu6, lambda x: np.clip(x, 0, 6), [WIDE]),
    Case("hard_swish", s.hard_swish, lambda x: x * np.clip(x + 3, 0, 6) / 6, [normal(40) * 3]),
    Case(
        "clamped_relu",
        lambda x: s.clamped_relu(x, 0.01, 2),
        lambda x: np.minimum(np.where(x < 0, 0.01 * x, x), 2),
        [WIDE],
    ),
    Case("thresholded_relu", s.thresholded_relu, lambda x: np.where(x > 1, x, 0), [SPECIAL]),
    Case(
        "parametric_softplus",
        s.parametric_softplus,
        lambda x, alpha, beta: alpha * np.logaddexp(beta * x, 0),
        [WIDE, normal(3, 1), normal(3, 1)],
    ),
    Case("scaled_tanh", lambda x: s.scaled_tanh(x, 2, 0.3), lambda x: 2 * np.tanh(0.3 * x), [WIDE]),
    *(softmax_case(shape, -1) for shape in [(1,), (3, 1), (2, 3, 16), (5, 17), (2, 1000), (0, 4)]),
    *(softmax_case((3, 5, 18), axis) for axis in [0, 1]),
    Case("softmax masked", s.softmax, lambda x: softmax(x, -1), [MASKED]),
    Case(
        "softmax of NaN",
        s.softmax,
        lambda x: softmax(x, -1),
        [np.stack([WIDE, WIDE[::-1], normal(44)])],
    ),
    Case("softmax spelled out", spelled_softmax, lambda x: softmax(x, -1), [normal(3, 20)]),
    Case(
        "softmax stitched",
        lambda x, mask: s.softmax(x.T / 3 + mask) * x.T,
        lambda x, mask: softmax(x.T / 3 + mask, -1) * x.T,
        [normal(19, 3, 2), normal(2, 1, 19)],
    ),
    Case(
        "log_softmax with ties",
        s.log_softmax,
        lambda x: np.log(softmax(x, -1)),
        [np.floor(normal(3, 9))],
    ),
    Case("log_softmax", s.log_softmax, lambda x: np.log(softmax(x, -1)), [normal(3, 20) * 60]),
    Case(
        "log_softmax stitched",
        lambda x, mask: s.log_softmax(x.T / 3 + mask) * x.T,
        lambda x, mask: np.log(softmax(x.T / 3 + mask, -1)) * x.T,
        [normal(83, 3, 2), normal(2, 1, 83)],
    ),
    Case(
        "log_softmax of extremes",
        s.log_softmax,
        lambda x: np.log(softmax(x, -1)),
        [
            np.float32(
                [[-np.inf, 1, 2], [-np.inf] * 3, [np.nan, 1, 2], [np.inf, 1, 2], [0, -20, -21]]
            )
        ],
    ),
    Case(
        "log_softmax of columns",
        lambda x: s.log_softmax(x, 0),
        lambda x: np.log(softmax(x, 0)),
        [np.floor(normal(9, 19))],
    ),
    Case("silu", s.silu, lambda x: x / (1 + np.exp(-x)), [WIDE]),
    Case("softplus", s.softplus, lambda x: np.logaddexp(x, 0), [WIDE]),
    Case("softsign", s.softsign, lambda x: x / (1 + abs(x)), [WIDE]),
    Case("elu", lambda x: s.elu(x, 2), lambda x: np.where(x < 0, 2 * np.expm1(x), x), [normal(40)]),
    Case("prelu", s.prelu, lambda x, a: np.where(x < 0, a * x, x), [normal(3, 19), normal(3, 1)]),
]

REFUSALS = [
    Refusal(lambda x: s.softmax(x, 2), [[2, 3]], "the axis must be from -2 to 1, got 2"),
    Refusal(s.softmax, [[]], "a scalar has no axes"),
    Refusal(lambda x: s.gelu(x, "fast"), [[2]], 'must be one of none, tanh, got "fast"'),
    Refusal(lambda x: s.gelu_derivative(x, "erf"), [[2]], 'one of none, tanh, got "erf"'),
]
