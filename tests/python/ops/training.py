import numpy as np
from harness import Case, Refusal
from scipy.special import log_softmax
from support import normal

import sartor as s

LABELS = np.array([[3, 0, -100], [1, 4, 4]])


def cross_entropy(logits, labels, axis, reduction, smoothing):
    logs = np.moveaxis(log_softmax(logits, axis), axis, -1)
    is_class = labels.dtype.kind == "i"
    shares = np.eye(5)[labels % 5] if is_class else np.moveaxis(labels, axis, -1)
    counts = labels != -100 if is_class else np.ones(logs.shape[:-1])
    each = -((shares * (1 - smoothing) + smoothing / 5) * logs).sum(-1) * counts
    return {"none": each, "sum": each.sum(), "mean": each.sum() / counts.sum()}[reduction]


def entropy_case(shape, labels, *options):
    return Case(
        f"softmax_cross_entropy {labels.dtype} {options}",
        lambda x, labels: s.softmax_cross_entropy(x, labels, *options),
        lambda x, labels: cross_entropy(x, labels, *options),
        [normal(*shape) * 3, labels],
    )


def clipped(max_norm, *arrays):
    norm = np.sqrt(sum((a**2).sum() for a in arrays))
    return [a * min(1, max_norm / (norm + 1e-6)) for a in arrays]


def normed_in_training(x, scale, bias, mean, variance):
    own = x.mean((0, 2), keepdims=True), x.var((0, 2), keepdims=True)
    y = (x - own[0]) / np.sqrt(own[1] + 1e-5) * scale[:, None] + bias[:, None]
    return y, 0.7 * mean + 0.3 * own[0].ravel(), 0.7 * variance + 0.3 * x.var((0, 2), ddof=1)


CANCELLING = ("batch_norm_training", "gradients")
CASES = [
    Case(
        "gradients",
        lambda x, w, dy: s.gradients(s.tanh(x * w), [x, w], dy),
        lambda x, w, dy: [dy * w / np.cosh(x * w) ** 2, (dy * x / np.cosh(x * w) ** 2).sum(0)],
        [normal(3, 9), normal(9), normal(3, 9)],
    ),
    Case("stop_gradient", s.stop_gradient, lambda x: x, [normal(3, 4)]),
    entropy_case((2, 3, 5), LABELS, -1, "mean", 0),
    entropy_case((2, 5, 3), LABELS.astype(np.int32), 1, "none", 0.2),
    entropy_case((4, 5), np.float32(np.exp(log_softmax(normal(4, 5), 1))), 1, "sum", 0.1),
    *(
        Case(
            f"squared_error {reduction}",
            lambda a, b, reduction=reduction: s.squared_error(a, b, reduction),
            lambda a, b, reduce=reduce: reduce((a - b) ** 2),
            [normal(4, 9), normal(4, 9)],
        )
        for reduction, reduce in [("mean", np.mean), ("sum", np.sum), ("none", np.asarray)]
    ),
    *(
        Case(
            f"clip_by_global_norm {limit}",
            lambda *x, limit=limit: s.clip_by_global_norm(x, limit),
            lambda *x, limit=limit: clipped(limit, *x),
            [normal(4, 3, 5), normal(9), normal()],
        )
        for limit in [0.5, 100]
    ),
    Case(
        "batch_norm_training",
        lambda *x: s.batch_norm_training(*x, momentum=0.3),
        normed_in_training,
        [normal(3, 9, 4) + 5, normal(9), normal(9), normal(9), normal(9) ** 2],
    ),
    Case("all_reduce sum", s.all_reduce, lambda x: x, [normal(3, 4)]),
    Case("all_reduce mean", lambda x: s.all_reduce(x, "mean"), lambda x: x, [normal(5)]),
]

REFUSALS = [
    Refusal(
        lambda x, i: s.gradients(x, [i]),
        [[2], ([2], "int64")],
        "each of xs must be a tensor of floats or complex numbers, got int64[2]",
    ),
    Refusal(lambda x: s.gradients(x, x), [[2]], "expected a list of tensors as xs, got one tensor"),
    Refusal(lambda x: s.gradients(x, [normal(2)]), [[2]], "each of xs"),
    Refusal(lambda x, dy: s.gradients(x, [x], dy), [[2], [3]], "axis -1 (3) must be 1 or 2"),
    Refusal(s.squared_error, [[4, 1], [4]], "targets must have the shape [4, 1], got float32[4]"),
    Refusal(s.softmax_cross_entropy, [[4, 3], ([5], "int64")], "axis 0 of labels (5) must be 4"),
    Refusal(
        lambda x, labels: s.softmax_cross_entropy(x, labels, label_smoothing=2),
        [[4, 3], [4, 3]],
        "label_smoothing must be from 0 to 1, got 2",
    ),
    Refusal(lambda x: s.clip_by_global_norm([x], 0), [[2]], "max_norm must be above 0, got 0"),
    Refusal(
        lambda x, v: s.batch_norm_training(x, v, v, v, v),
        [[1, 3], [3]],
        "a channel needs 2 values or more, got 1",
    ),
    Refusal(
        lambda x: s.all_reduce(x, "mean"), [([2], "int32")], "a mean needs floats, got int32[2]"
    ),
]
