import numpy as np
from harness import Case, Refusal
from support import make_model, node, normal, run_onnxruntime

import sartor as s


def by_onnxruntime(op, arrays, outputs="y", **attributes):
    inputs = {
        f"x{i}": a.astype(np.float32) if a.dtype.kind == "f" else a for i, a in enumerate(arrays)
    }
    types = {name: (list(a.shape), a.dtype) for name, a in inputs.items()}
    if "padding" in attributes:
        attributes["auto_pad"] = attributes.pop("padding").upper()
    model = make_model([node(op, " ".join(inputs), outputs, **attributes)], types, outputs.split())
    results = run_onnxruntime(model, inputs)
    return results if len(results) > 1 else results[0]


def channels_first(x):
    return np.moveaxis(x, -1, 1)


def channels_last(x):
    return np.moveaxis(x, 1, -1)


def in_other_layouts(name, op, data, weights, fixed, **geometry):
    return Case(
        f"{name} NHWC {data} {weights} {geometry}",
        lambda x, w: getattr(s, name)(x, w, layout="NHWC", weight_layout="HWIO", **geometry),
        lambda x, w: channels_last(
            by_onnxruntime(op, [channels_first(x), np.moveaxis(w, (-1, -2), (0, 1))], **geometry)
        ),
        [normal(*data), normal(*weights)],
        fixed=fixed,
    )


def weight_gradients(x, dy, shape, **attributes):
    """A convolution is linear in its weights, so each one's gradient is its own result times dy."""
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    products = [np.sum(by_onnxruntime("Conv", [x, w], **attributes) * dy) for w in units]
    return [np.reshape(products, shape), dy.sum((0, *range(2, dy.ndim)))]


def hwio_gradients(x, dy):
    dw, db = weight_gradients(
        channels_first(x), channels_first(dy), (2, 3, 2), padding="same_lower"
    )
    return [dw.T, db]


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


def residual_block(convolve, m, x, w, scale):
    """Ops that must follow the data into channels-last, and one that must not."""
    y = m.maximum(convolve(x, w) * scale + x, 0)
    both = m.concatenate([y, y * m.mean(y, (2, 3), keepdims=True)], 1)
    return [m.sum(both, 2), m.reshape(both, [x.shape[0], -1]), convolve(y, w)]


SAME = {"pads": [1, 1, 1, 1]}

CANCELLING = ("conv", "deform_conv")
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
    conv((2, 32, 6, 21), (32, 4, 3, 3), 8, **SAME),
    conv((1, 44, 7, 9), (44, 4, 3, 3), 11, strides=[2, 2], **SAME),
    conv((1, 24, 5, 9), (24, 8, 1, 3), 3, dilations=[1, 2], pads=[0, 1, 0, 3]),
    conv((1, 210, 3, 4), (280, 3, 2, 2), 70),
    conv((2, 18, 30), (18, 2, 9), 9, pads=[8, 0]),
    conv((1, 8, 6, 7), (5, 8, 3, 3), pads=[2, 0, 0, 0]),
    conv((2, 9, 50), (7, 9, 5), strides=[3], pads=[2, 1], dilations=[2]),
    conv((1, 8, 4, 5, 6), (9, 8, 2, 3, 2), pads=[1, 0, 1, 0, 1, 1]),
    conv((2, 17, 7, 19), (3, 17, 3, 3), pads=[1, 0, 4, 2]),
    conv((1, 16, 45), (1, 16, 7), pads=[3, 3]),
    conv((1, 20, 3, 4, 5), (2, 20, 2, 1, 3)),
    conv((2, 19, 7, 7), (19, 1, 3, 3), 19, **SAME),
    conv((1, 32, 5, 37), (32, 1, 3, 3), 32, strides=[2, 2], **SAME),
    conv((1, 300, 4, 30), (300, 1, 5, 5), 300, dilations=[1, 2], pads=[2, 4, 2, 3]),
    conv((1, 8, 40), (8, 1, 9), 8, pads=[8, 0]),
    conv((1, 8, 3), (8, 1, 3), 8, pads=[45, 40]),
    Case(
        "conv in a block",
        lambda *x: residual_block(lambda *v: s.conv(*v, **SAME), s, *x),
        lambda *x: residual_block(lambda *v: by_onnxruntime("Conv", v, **SAME), np, *x),
        [normal(2, 10, 10, 10), normal(10, 10, 3, 3), normal(10, 1, 1)],
        fixed=(1,),
        in_norm=True,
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
    conv_transpose((2, 8, 5, 4), (8, 9, 4, 4), strides=[2, 2], **SAME),
    conv_transpose((1, 8, 3, 5), (8, 3, 3, 3), strides=[2, 2], output_padding=[1, 1], **SAME),
    conv_transpose((2, 24, 5, 6), (24, 3, 4, 4), strides=[2, 2], **SAME),
    conv_transpose((2, 9, 7), (9, 5, 16), strides=[8], pads=[4, 4]),
    conv_transpose((1, 3, 9), (3, 1, 11), strides=[3], pads=[10, 7]),
    conv_transpose((1, 8, 3, 4), (8, 2, 1, 2), strides=[3, 4], output_padding=[2, 3]),
    conv_transpose((1, 8, 4, 5), (8, 3, 3, 3), strides=[2, 1], dilations=[1, 3], pads=[0, 7, 1, 2]),
    conv_transpose((1, 4, 4, 5), (4, 3, 3, 2), strides=[2, 3], dilations=[2, 2]),
    conv_transpose((1, 6, 2, 3, 4), (6, 2, 3, 2, 1), 2, strides=[2, 2, 1]),
    conv_transpose((2, 19, 5, 11), (19, 1, 4, 3), 19, strides=[2, 2], **SAME),
    conv_transpose((1, 6, 9), (6, 2, 3), 3, dilations=[2], pads=[5, 1]),
    conv_transpose((1, 4, 3, 3), (4, 1, 2, 2), 4, strides=[2, 2]),
    conv_transpose((1, 3, 4, 5), (3, 2, 3, 4), strides=[2, 3], padding="same_upper"),
    conv((1, 9, 8, 7), (5, 9, 3, 2), strides=[2, 1], padding="same_upper"),
    in_other_layouts("conv", "Conv", (2, 7, 6, 9), (2, 3, 9, 20), (1,), padding="same_lower"),
    in_other_layouts("conv", "Conv", (2, 9, 3), (4, 3, 5), (), strides=[2], padding="valid"),
    in_other_layouts(
        "conv_transpose",
        "ConvTranspose",
        (2, 4, 3),
        (3, 5, 3),
        (),
        strides=[2],
        padding="same_lower",
    ),
    Case(
        "conv with weights of symbolic sizes",
        lambda x, w, b: s.conv(x, w, b, groups=2, dilations=[2, 1], strides=[1, 2], **SAME),
        lambda *x: by_onnxruntime("Conv", x, group=2, dilations=[2, 1], strides=[1, 2], **SAME),
        [normal(2, 6, 7, 8), normal(4, 3, 3, 2), normal(4)],
    ),
    Case(
        "conv_add",
        lambda x, w, addend, b: s.conv_add(x, w, addend, b, **SAME),
        lambda x, w, addend, b: by_onnxruntime("Conv", [x, w, b], **SAME) + addend,
        [normal(2, 8, 5, 6), normal(9, 8, 3, 3), normal(9, 5, 6), normal(9)],
        fixed=(1,),
    ),
    Case(
        "conv_backward_weights",
        lambda x, dy: s.conv_backward_weights(x, dy, [3, 2], strides=[2, 1], groups=2, **SAME),
        lambda x, dy: weight_gradients(x, dy, (6, 2, 3, 2), strides=[2, 1], group=2, **SAME),
        [normal(2, 4, 6, 5), normal(2, 6, 3, 6)],
    ),
    Case(
        "conv_backward_weights NHWC",
        lambda x, dy: s.conv_backward_weights(
            x, dy, [2], padding="same_lower", layout="NHWC", weight_layout="HWIO"
        ),
        hwio_gradients,
        [normal(2, 7, 3), normal(2, 7, 2)],
    ),
    Case(
        "deform_conv",
        lambda *x: s.deform_conv(*x, groups=2, offset_groups=3, strides=[2, 1], **SAME),
        lambda *x: by_onnxruntime("DeformConv", x, group=2, offset_group=3, strides=[2, 1], **SAME),
        [
            normal(2, 6, 5, 4),
            normal(4, 3, 3, 2),
            normal(2, 36, 3, 5) * 2,
            normal(4),
            normal(2, 18, 3, 5),
        ],
    ),
]

IMAGE = [1, 4, 5, 5]
POINT = [2, 4, 1, 1]
REFUSALS = [
    Refusal(
        s.conv,
        [IMAGE, [2, 3, 3, 3]],
        "input channels (4) must equal weight channels times groups (3)",
    ),
    Refusal(
        lambda x, w: s.conv(x, w, groups=2),
        [IMAGE, [3, 2, 1, 1]],
        "output channels (3) must be a multiple of the groups (2)",
    ),
    Refusal(s.conv, [IMAGE, [2, 4, 3, 3], [3]], "length (3) must equal the output channels (2)"),
    Refusal(s.conv, [IMAGE, [2, 4, 3]], "an entry for each of the spatial sizes [5, 5], got [3]"),
    Refusal(s.conv, [IMAGE, [2, 4, 6, 1]], "the window (6) must fit the padded input (5)"),
    Refusal(s.conv, [IMAGE, [2, 4]], "the weights must have rank 3 or more"),
    Refusal(s.conv, [[1, 4], POINT], "an image must have rank 3 or more"),
    Refusal(s.conv, [IMAGE, POINT, [2, 1]], "the bias must have rank 1"),
    *(
        Refusal(lambda x, w, options=options: s.conv(x, w, **options), [IMAGE, POINT], message)
        for options, message in [
            ({"groups": 0}, "groups must be 1 or more, got 0"),
            ({"dilations": [1, 0]}, "dilations must be from 1"),
            ({"layout": "CHWN"}, "layout must be one of NCHW, NHWC"),
            ({"weight_layout": "OHWI"}, "weight_layout must be one of OIHW, HWIO"),
            ({"padding": "same"}, "padding must be one of"),
            ({"padding": "valid", **SAME}, 'no pads beside the padding "valid"'),
        ]
    ),
    Refusal(s.conv_add, [IMAGE, POINT, [3, 5, 5]], "axis -3 (3) must be 1 or 2"),
    Refusal(
        lambda x, dy: s.conv_backward_weights(x, dy, [2, 2]),
        [IMAGE, IMAGE],
        "axis 2 of dy (5) must be 4",
    ),
    Refusal(s.deform_conv, [IMAGE, POINT, IMAGE], "axis 1 of offsets (4) must be 2"),
    Refusal(
        s.deform_conv,
        [IMAGE, POINT, [1, 2, 5, 5], [2], [5, 5]],
        "mask must have the shape [1, 1, 5, 5]",
    ),
    Refusal(
        lambda *x: s.deform_conv(*x, offset_groups=3),
        [IMAGE, POINT, IMAGE],
        "(4) must be a multiple of offset_groups",
    ),
    Refusal(
        lambda *x: s.deform_conv(*x, offset_groups=0),
        [IMAGE, POINT, IMAGE],
        "offset_groups must be 1 or more",
    ),
    Refusal(
        lambda *x: s.conv_transpose(*x, groups=3),
        [IMAGE, IMAGE],
        "input channels (1) must be a multiple of the groups (3)",
    ),
    Refusal(
        lambda *x: s.conv_transpose(*x, pads=[3, 0, 3, 0]),
        [IMAGE, [4, 2, 1, 1]],
        "result's size must be 1 or more, got -1",
    ),
    Refusal(
        s.conv_transpose, [IMAGE, [3, 2, 1, 1]], "input channels (4) must equal weight channels (3)"
    ),
]
