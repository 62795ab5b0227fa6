import numpy as np
from harness import Case, Refusal
from support import make_model, node, normal, run_onnxruntime

import sartor as s


def by_onnxruntime(op, arrays, **attributes):
    inputs = {f"x{i}": a.astype(np.float32) for i, a in enumerate(arrays)}
    shapes = {name: list(a.shape) for name, a in inputs.items()}
    return run_onnxruntime(make_model([node(op, " ".join(inputs), **attributes)], shapes), inputs)[
        0
    ]


def conv(data, weights, groups=1, **geometry):
    return Case(
        f"conv {data} {weights} {groups} {geometry}",
        lambda x, w, b: s.conv(x, w, b, groups=groups, **geometry),
        lambda *arrays: by_onnxruntime("Conv", arrays, group=groups, **geometry),
        [normal(*data), normal(*weights), normal(weights[0])],
        fixed=(1,),
    )


def conv_transpose(data, weights, groups=1, **geometry):
    return Case(
        f"conv_transpose {data} {weights} {groups} {geometry}",
        lambda x, w, b: s.conv_transpose(x, w, b, groups=groups, **geometry),
        lambda *arrays: by_onnxruntime("ConvTranspose", arrays, group=groups, **geometry),
        [normal(*data), normal(*weights), normal(weights[1] * groups)],
        fixed=(1,),
    )


def pool(name, data, kernel, **options):
    op = {"max_pool": "MaxPool", "average_pool": "AveragePool"}[name]
    return Case(
        f"{name} {data} {kernel} {options}",
        lambda x: getattr(s, name)(x, kernel, **options),
        lambda x: by_onnxruntime(op, [x], kernel_shape=kernel, **options),
        [normal(*data) - 1],
    )


def residual_block(convolve, m, x, w, scale):
    """Ops that must follow the data into channels-last, and one that must not."""
    y = m.maximum(convolve(x, w) * scale + x, 0)
    both = m.concatenate([y, y * m.mean(y, (2, 3), keepdims=True)], 1)
    return [m.sum(both, 2), m.reshape(both, [x.shape[0], -1]), convolve(y, w)]


SAME = {"pads": [1, 1, 1, 1]}

CASES = [
    conv((2, 16, 7, 7), (70, 16, 1, 1)),
    conv((1, 9, 8, 9), (20, 9, 1, 1), strides=[2, 2]),
    conv((2, 10, 7, 6), (33, 10, 3, 3), **SAME),
    conv((1, 160, 5, 5), (64, 160, 3, 3), **SAME),
    conv((1, 3, 21, 20), (24, 3, 7, 7), strides=[2, 2], pads=[3, 3, 3, 3]),
    conv((2, 1, 9, 9), (5, 1, 3, 2), dilations=[2, 3], pads=[0, 2, 1, 0]),
    conv((1, 8, 1, 1), (8, 8, 3, 3), pads=[4, 1, 4, 5]),
    conv((1, 8, 6, 6), (4, 8, 6, 6)),
    conv((2, 12, 6, 7), (18, 4, 3, 3), 3, strides=[1, 2], **SAME),
    conv((1, 4, 6, 7), (8, 1, 3, 3), 4, **SAME),
    conv((1, 4, 6, 7), (8, 1, 3, 3), 4, pads=[1, 0, 1, 0]),
    conv((1, 8, 6, 7), (5, 8, 3, 3), pads=[2, 0, 0, 0]),
    conv((2, 9, 50), (7, 9, 5), strides=[3], pads=[2, 1], dilations=[2]),
    conv((1, 8, 4, 5, 6), (9, 8, 2, 3, 2), pads=[1, 0, 1, 0, 1, 1]),
    conv((2, 19, 7, 7), (19, 1, 3, 3), 19, **SAME),
    conv((1, 32, 5, 37), (32, 1, 3, 3), 32, strides=[2, 2], **SAME),
    conv((1, 300, 4, 30), (300, 1, 5, 5), 300, dilations=[1, 2], pads=[2, 4, 2, 3]),
    conv((1, 8, 40), (8, 1, 9), 8, pads=[8, 0]),
    conv((1, 8, 3), (8, 1, 3), 8, pads=[45, 40]),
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
    Case(
        "conv in a block",
        lambda *x: residual_block(lambda *v: s.conv(*v, **SAME), s, *x),
        lambda *x: residual_block(lambda *v: by_onnxruntime("Conv", v, **SAME), np, *x),
        [normal(2, 10, 10, 10), normal(10, 10, 3, 3), normal(10, 1, 1)],
        fixed=(1,),
    ),
    Case(
        "conv scaled along its width",
        lambda x, w, scale: s.conv(x, w) * scale,
        lambda x, w, scale: by_onnxruntime("Conv", [x, w]) * scale,
        [normal(1, 8, 8), normal(8, 8, 1), normal(8)],
        fixed=(1,),
    ),
    conv_transpose(
        (2, 9, 4, 5), (9, 7, 3, 2), strides=[2, 3], pads=[1, 0, 0, 2], output_padding=[1, 0]
    ),
    conv_transpose((1, 6, 9), (6, 2, 3), 3, dilations=[2], pads=[5, 1]),
    conv_transpose((1, 4, 3, 3), (4, 1, 2, 2), 4, strides=[2, 2]),
]

IMAGE = [1, 4, 5, 5]
REFUSALS = [
    Refusal(
        s.conv,
        [IMAGE, [2, 3, 3, 3]],
        "input channels (4) must equal weight channels times groups (3)",
    ),
    Refusal(
        lambda x, w: s.conv(x, w, groups=2), [IMAGE, [3, 2, 1, 1]], "output channels (3), got 2"
    ),
    Refusal(s.conv, [IMAGE, [2, 4, 3, 3], [3]], "length (3) must equal the output channels (2)"),
    Refusal(s.conv, [IMAGE, [2, 4, 3]], "must have rank 3, got float32[1, 4, 5, 5]"),
    Refusal(s.conv, [IMAGE, [2, 4, 6, 1]], "the window (6) must fit the padded input (5)"),
    Refusal(s.conv, [IMAGE, ["n", 4, 1, 1]], "the weights must have a fixed shape"),
    Refusal(lambda x: s.max_pool(x, [2, 2], strides=[1, 0]), [IMAGE], "strides must be from 1"),
    Refusal(lambda x: s.max_pool(x, [2, 2], pads=[1, 1]), [IMAGE], "pads must have 4 entries"),
    Refusal(lambda x: s.average_pool(x, [2, 2], pads=[0, -1, 0, 0]), [IMAGE], "0 or more, got -1"),
    Refusal(
        s.conv_transpose, [IMAGE, [3, 2, 1, 1]], "input channels (4) must equal weight channels (3)"
    ),
]
