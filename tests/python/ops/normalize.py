import numpy as np
from harness import Case, Refusal
from ops.window import by_onnxruntime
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


def layer_norm_gradients(x, dy, scale):
    """By central differences."""
    steps = np.eye(x.size).reshape(-1, *x.shape) * 1e-6

    def loss(x):
        return np.sum(standardized(x, (1, 2)) * scale * dy)

    dx = np.reshape([loss(x + step) - loss(x - step) for step in steps], x.shape) / 2e-6
    return [dx, np.sum(standardized(x, (1, 2)) * dy, 0), dy.sum(0)]


def neighbours_norm(x):
    squares = np.pad(x**2, [(0, 0), (1, 2)])
    return x / (2 + 0.5 * sum(squares[:, i : i + x.shape[1]] for i in range(4)) / 4) ** 0.6


ROW_SIZES = np.array([[0], [1], [1e30], [1e-30]], np.float32)
CHANNELS = [normal(2, 6, 19), normal(6), normal(6)]

CANCELLING = (
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "mean_variance_normalize",
    "scale_shift",
)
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
    Case(
        "layer_norm_backward",
        lambda *x: s.layer_norm_backward(*x, axis=1),
        layer_norm_gradients,
        [normal(3, 2, 5), normal(3, 2, 5), normal(2, 5)],
    ),
    Case(
        "local_response_norm",
        lambda x: s.local_response_norm(x, 5, alpha=0.3),
        lambda x: by_onnxruntime("LRN", [x], size=5, alpha=0.3),
        [normal(2, 7, 3, 6)],
    ),
    Case(
        "local_response_norm of even size",
        lambda x: s.local_response_norm(x, 4, 0.5, 0.6, 2, axis=-1),
        neighbours_norm,
        [normal(3, 9)],
    ),
    Case(
        "global_response_norm",
        lambda x: s.global_response_norm(x, 0.5),
        lambda x: x / np.sqrt(np.linalg.norm(x, axis=1, keepdims=True) ** 2 + 0.5),
        [normal(2, 5, 3, 4)],
    ),
    Case(
        "lp_normalize",
        s.lp_normalize,
        lambda x: np.nan_to_num(x / np.linalg.norm(x, axis=-1, keepdims=True)),
        [normal(4, 19) * ROW_SIZES],
    ),
    Case(
        "lp_normalize by L1",
        lambda x: s.lp_normalize(x, (0, 2), 1, epsilon=5),
        lambda x: x / np.maximum(np.abs(x).sum((0, 2), keepdims=True), 5),
        [normal(2, 9, 3)],
    ),
    Case(
        "mean_variance_normalize",
        lambda x: s.mean_variance_normalize(x, (0, 2), 0.1),
        lambda x: (x - x.mean((0, 2), keepdims=True)) / (x.std((0, 2), keepdims=True) + 0.1),
        [normal(3, 4, 5)],
    ),
    Case(
        "scale_shift",
        s.scale_shift,
        lambda x, a, b: x * a + b,
        [normal(3, 5), normal(5), normal(3, 1)],
    ),
    Case("bias_add", s.bias_add, lambda x, bias: x + bias[:, None], CHANNELS[:2]),
]

REFUSALS = [
    Refusal(s.layer_norm, [[2, 3], [4]], "axis -1 (4) must be 1 or 3"),
    Refusal(s.batch_norm, [[2, 3], [3], [3], [4], [3]], "length (4) must equal the channels (3)"),
    Refusal(lambda *x: s.group_norm(*x, 2), [[1, 3], [3], [3]], "channels (3) must be a multiple"),
    Refusal(s.layer_norm_backward, [[2, 3], [2, 1]], "axis 1 of dy (1) must be 3"),
    Refusal(s.layer_norm_backward, [[2, 3], [2, 3], [2, 3]], "the scale must have the shape [3]"),
    Refusal(lambda x: s.local_response_norm(x, 0), [[2, 3]], "size must be from 1"),
    Refusal(lambda x: s.global_response_norm(x, 1), [[3]], "axis"),
    Refusal(lambda x: s.lp_normalize(x, p=3), [[3]], "p must be 1 or 2, got 3"),
    Refusal(lambda x: s.mean_variance_normalize(x, (0, -1)), [[3]], "must not repeat, got [0, -1]"),
    Refusal(s.bias_add, [[2, 3], [2]], "the bias's length (2) must equal"),
]
