import numpy as np
from harness import Case, Refusal
from numpy.lib.stride_tricks import sliding_window_view
from ops.window import IMAGE, SAME, by_onnxruntime, channels_first, channels_last
from support import integers, normal

import sartor as s


def pool(name, data, kernel, **options):
    op = {"max_pool": "MaxPool", "average_pool": "AveragePool", "lp_pool": "LpPool"}[name]
    return Case(
        f"{name} {data} {kernel} {options}",
        lambda x: getattr(s, name)(x, kernel, **options),
        lambda x: by_onnxruntime(op, [x], kernel_shape=kernel, **options),
        [normal(*data) - 1],
    )


def interleaved_indices(x):
    """Pools pairs along the middle axis."""
    pairs = x.reshape(len(x), -1, 2, x.shape[-1])
    positions = np.arange(x.size).reshape(pairs.shape)
    return [pairs.max(2), np.take_along_axis(positions, pairs.argmax(2, keepdims=True), 2)[:, :, 0]]


def unpooled(x, indices):
    y = np.zeros((2, 3, 5), x.dtype)
    y.flat[indices] = x
    return y


UNEVEN = {"strides": [2, 3], "pads": [1, 0, 2, 1], "dilations": [1, 2], "ceil_mode": True}

CANCELLING = ("average_pool",)
CASES = [
    *(
        pool(name, data, kernel, **options)
        for name in ["max_pool", "average_pool"]
        for data, kernel, options in [
            ((2, 19, 12, 31), [3, 3], {"strides": [2, 2], **SAME}),
            ((1, 3, 8, 8), [2, 2], {"strides": [2, 2]}),
            ((1, 4, 7, 8), [3, 3], {"strides": [2, 2], "ceil_mode": True}),
            ((1, 4, 5, 5), [2, 2], {"strides": [2, 2], "ceil_mode": True, **SAME}),
            ((1, 5, 30), [9], {"dilations": [2], "pads": [3, 1]}),
            ((1, 2, 4, 5, 6), [2, 3, 2], {}),
            ((2, 3, 6, 71), [2, 2], {"strides": [2, 2], "ceil_mode": True}),
            ((1, 5, 7, 37), [3, 3], SAME),
            ((2, 2, 60), [4], {"dilations": [3], "pads": [3, 1]}),
            ((1, 2, 4, 5, 40), [2, 3, 2], {"strides": [3, 1, 2]}),
        ]
    ),
    pool("average_pool", (1, 4, 7, 7), [3, 3], count_include_pad=True, **SAME),
    pool(
        "average_pool",
        (1, 4, 8, 8),
        [3, 3],
        strides=[2, 2],
        ceil_mode=True,
        count_include_pad=True,
        **SAME,
    ),
    pool("average_pool", (1, 4, 7, 8), [2, 3], strides=[1, 2], padding="same_lower"),
    pool("lp_pool", (2, 5, 7, 8), [3, 2], **UNEVEN),
    pool("lp_pool", (2, 3, 9), [4], p=3, padding="same_upper"),
    Case(
        "average_pool NHWC",
        lambda x: s.average_pool(x, [3, 2], layout="NHWC", **UNEVEN),
        lambda x: channels_last(
            by_onnxruntime("AveragePool", [channels_first(x)], kernel_shape=[3, 2], **UNEVEN)
        ),
        [normal(2, 7, 8, 5)],
    ),
    Case(
        "max_pool over four axes",
        lambda x: s.max_pool(x, [2, 1, 3, 2]),
        lambda x: sliding_window_view(x, (2, 1, 3, 2), (2, 3, 4, 5)).max((6, 7, 8, 9)),
        [integers("int8", 2, 3, 3, 2, 4, 5)],
    ),
    Case(
        "max_pool_with_indices with ties",
        lambda x: s.max_pool_with_indices(x, [3, 2], **UNEVEN),
        lambda x: by_onnxruntime("MaxPool", [x], "y at", kernel_shape=[3, 2], **UNEVEN),
        [normal(2, 3, 7, 8).round() - 1],
    ),
    Case(
        "max_pool_with_indices NHWC",
        lambda x: s.max_pool_with_indices(x, [2], strides=[2], layout="NHWC"),
        interleaved_indices,
        [np.where(normal(2, 8, 3) > 0.5, np.float32("nan"), normal(2, 8, 3))],
    ),
    Case(
        "max_unpool",
        lambda x, indices: s.max_unpool(x, indices, [2, 3, 5]),
        unpooled,
        [normal(2, 3), np.array([[4, 29, 0], [7, 4, 11]])],
    ),
]

REFUSALS = [
    Refusal(lambda x: s.max_pool(x, [2, 2], strides=[1, 0]), [IMAGE], "strides must be from 1"),
    Refusal(lambda x: s.max_pool(x, [2, 2], pads=[1, 1]), [IMAGE], "pads must have 4 entries"),
    Refusal(lambda x: s.average_pool(x, [2, 2], pads=[0, -1, 0, 0]), [IMAGE], "0 or more, got -1"),
    Refusal(lambda x: s.max_pool_with_indices(x, [2, 0]), [IMAGE], "the kernel must be from 1"),
    Refusal(lambda x: s.lp_pool(x, [2, 2], p=0), [IMAGE], "p must be finite and above 0, got 0"),
    Refusal(
        lambda x, i: s.max_unpool(x, i, [9]),
        [[3], ([4], "int64")],
        "axis 0 of indices (4) must be 3",
    ),
    Refusal(lambda x, i: s.max_unpool(x, i, [-9]), [[3], ([3], "int64")], "0 or more, got -9"),
]
