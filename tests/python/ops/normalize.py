import numpy as np
from harness import Case, Refusal
from support import normal

import sartor as s


def standardized(x, axis=-1, epsilon=1e-5):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


def spelled_out(axis, variance_axis):
    def build(m, x):
        centred = x - m.mean(x, axis, keepdims=True)
        return centred / m.sqrt(m.mean(centred**2, variance_axis, keepdims=True) + 0.01)

    name = f"layer_norm spelled over {axis} and {variance_axis}"
    return Case(name, lambda x: build(s, x), lambda x: build(np, x), [normal(6, 6, 6)])


def batch_norm(x, *statistics):
    scale, bias, mean, variance = (v[:, None] for v in statistics)
    return (x - mean) / np.sqrt(variance + 1e-5) * scale + bias


def group_norm(x, scale, bias, groups):
    return (
        standardized(x.reshape(len(x), groups, -1)).reshape(x.shape) * scale[:, None]
        + bias[:, None]
    )


CHANNELS = [normal(2, 6, 19), normal(6), normal(6)]

CASES = [
    *(
        Case(
            f"layer_norm {n}",
            s.layer_norm,
            lambda x, scale, bias: standardized(x) * scale + bias,
            [normal(2, 3, n), normal(n), normal(n)],
        )
        for n in [1, 7, 16, 385]
    ),
    Case(
        "layer_norm over two axes",
        lambda x: s.layer_norm(x, axis=1, epsilon=0.5),
        lambda x: standardized(x, (1, 2), 0.5),
        [normal(2, 3, 7)],
    ),
    # float32 holds a mean of 1000 to 6e-5; a one-pass variance would be off by 0.1.
    Case(
        "layer_norm large mean", s.layer_norm, standardized, [normal(4, 64) + 1000], tolerance=1e-4
    ),
    *(spelled_out(*axes) for axes in [(-1, -1), (1, 1), (-1, 1), (1, -1)]),
    Case(
        "batch_norm",
        s.batch_norm,
        batch_norm,
        [normal(2, 5, 9), normal(5), normal(5), normal(5), normal(5) ** 2],
    ),
    Case(
        "rms_norm",
        s.rms_norm,
        lambda x, scale: x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * scale,
        [normal(3, 19), normal(19)],
    ),
    Case("group_norm", lambda *x: s.group_norm(*x, 2), lambda *x: group_norm(*x, 2), CHANNELS),
    Case("instance_norm", s.instance_norm, lambda *x: group_norm(*x, 6), CHANNELS),
]

REFUSALS = [
    Refusal(s.layer_norm, [[2, 3], [4]], "axis -1 (4) must be 1 or 3"),
    Refusal(s.batch_norm, [[2, 3], [3], [3], [4], [3]], "length (4) must equal the channels (3)"),
    Refusal(lambda *x: s.group_norm(*x, 2), [[1, 3], [3], [3]], "channels (3) must be a multiple"),
]
