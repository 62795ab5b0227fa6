"""Reductions, norms, and ops that pick by value."""

import numpy as np
from mil_programs import case
from scipy import special
from single_nodes import Given, floats
from support import normal

X = normal(2, 4, 3, 5)
GAMMA, BETA, MEAN = normal(4), normal(4), normal(4)
VARIANCE = normal(4) ** 2
REDUCTIONS = {
    "l1_norm": lambda x, **how: np.abs(x).sum(**how),
    "l2_norm": lambda x, **how: np.sqrt(np.square(x).sum(**how)),
    "log_sum_exp": special.logsumexp,
    "max": np.max,
    "mean": np.mean,
    "min": np.min,
    "prod": np.prod,
    "sum": np.sum,
    "sum_square": lambda x, **how: np.square(x).sum(**how),
}


def reduction(name, reduce):
    def expected(x):
        return reduce(x, axis=(0, 2), keepdims=True)

    return case(f"reduce_{name}", expected, X, axes=[0, -2], keep_dims=True)


def by_channel(values):
    return values.reshape(-1, 1, 1)


def standardized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def local_response(size):
    def expected(x):
        padded = np.pad(x**2, [(0, 0), (size // 2, (size - 1) // 2), (0, 0), (0, 0)])
        sums = sum(padded[:, i : i + x.shape[1]] for i in range(size))
        return x / (2 + sums / 2 / size) ** 0.75

    return case("local_response_norm", expected, X, size=size, alpha=0.5, k=2.0)


# Centres and sizes. The second overlaps the first, and the last scores too little.
BOXES = floats([0, 0, 2, 2], [0.1, 0, 2, 2], [5, 5, 2, 2], [9, 9, 1, 1])[None]
SCORES = floats([0.7, 0.1], [0.2, 0.9], [0.5, 0.3], [0.05, 0])[None]


def suppression(kept, **options):
    def expected(boxes, scores):
        rows = [(0, 0), (0, 4 - len(kept)), (0, 0)]
        indices = np.pad([kept], rows[:2], constant_values=-1)
        return np.pad(boxes[:, kept], rows), np.pad(scores[:, kept], rows), indices, [len(kept)]

    limits = {"iou_threshold": 0.5, "score_threshold": 0.1, "max_boxes": 4}
    inputs = {"boxes": Given(BOXES), "scores": Given(SCORES)}
    return case("non_maximum_suppression", expected, flexible=(), **inputs | limits | options)


CASES = [
    *(reduction(*entry) for entry in REDUCTIONS.items()),
    case("reduce_log_sum", lambda x: np.log(x.sum(1)), np.abs(X), axes=[1]),
    case("reduce_sum", lambda x: x.sum(keepdims=True), np.abs(X), keep_dims=True),
    case("reduce_argmax", lambda x: x.argmax(-1), X),
    case("reduce_argmin", lambda x: x.argmin(1, keepdims=True), X, axis=1, keep_dims=True),
    case("reduce_argmax", lambda x: x.argmax(0), X, axis=0, output_dtype="uint16", opset=17),
    case("cumsum", lambda x: x.cumsum(0), X),
    case(
        "cumsum",
        lambda x: x.sum(1, keepdims=True) - x.cumsum(1),
        X,
        axis=1,
        exclusive=True,
        reverse=True,
    ),
    case(
        "batch_norm",
        lambda x: (x - by_channel(MEAN)) * by_channel(GAMMA / np.sqrt(VARIANCE + 0.5)),
        X,
        mean=MEAN,
        variance=VARIANCE,
        gamma=GAMMA,
        epsilon=0.5,
    ),
    case(
        "instance_norm",
        lambda x: standardized(x, (2, 3)) * by_channel(GAMMA) + by_channel(BETA),
        X,
        gamma=GAMMA,
        beta=BETA,
        flexible=(0, 2, 3),
    ),
    case(
        "l2_norm", lambda x: x / np.sqrt((x**2).sum((1, 2, 3), keepdims=True) + 2), X, epsilon=2.0
    ),
    case("layer_norm", lambda x: standardized(x, (2, 3), 0.5), X, axes=[-2, -1], epsilon=0.5),
    case(
        "layer_norm",
        lambda x: standardized(x, 1) * by_channel(GAMMA) + by_channel(BETA),
        X,
        axes=[1],
        gamma=GAMMA,
        beta=BETA,
    ),
    local_response(3),
    local_response(2),
    case("softmax", lambda x: special.softmax(x, 1), X, axis=1),
    case("argsort", lambda x: np.argsort(-x), X),
    case("argsort", lambda x: np.argsort(x, 0), X, axis=0, ascending=True),
    case("topk", lambda x: [-np.sort(-x)[..., :2], np.argsort(-x)[..., :2]], X, k=2),
    case(
        "topk",
        lambda x: np.sort(x, 1)[:, :3],
        X,
        k=3,
        axis=1,
        ascending=True,
        return_indices=False,
        opset=16,
    ),
    case("non_zero", np.argwhere, np.maximum(X[0], 0)),
    suppression([1, 2]),
    suppression([1, 0, 2], per_class_suppression=True),
    case(
        "non_maximum_suppression",
        lambda boxes, scores: [boxes[..., [1, 2]], scores[..., [1, 2]], [[1, 2]]],
        boxes=Given(BOXES.transpose(0, 2, 1)),
        scores=Given(SCORES.transpose(0, 2, 1)),
        iou_threshold=0.5,
        max_boxes=2,
        opset=17,
        flexible=(),
    ),
]
