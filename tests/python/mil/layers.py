"""Convolutions, pools and matrix products."""

import numpy as np
from mil_programs import case
from scipy import special
from single_nodes import Given, floats
from support import normal

X = normal(2, 4, 7, 6)
WEIGHT, BIAS = normal(6, 4, 3, 2), normal(6)
SPREADING = normal(4, 6, 3, 2)
CODES = np.arange(6 * 4 * 3 * 2, dtype=np.uint8).reshape(WEIGHT.shape)
FREE = {"flexible": (0, 2, 3)}


def windows(x, kernel, strides, pads, dilations=(1, 1), fill=0):
    """[batch, channels, height, width, kernel height, kernel width]"""
    padded = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=fill)
    reach = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(padded, reach, (2, 3))
    return every[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


def conv(x, weight, strides=(1, 1), pads=((0, 0), (0, 0)), dilations=(1, 1)):
    return np.einsum(
        "nchwij,ocij->nohw", windows(x, weight.shape[2:], strides, pads, dilations), weight
    )


def grouped(x):
    halves = zip(np.split(x, 2, 1), np.split(WEIGHT[:, :2], 2), strict=True)
    return np.concatenate([conv(*half, (1, 1), [(1, 2), (0, 3)], (2, 1)) for half in halves], 1)


def transposed(x):
    """With strides of 2, and no padding."""
    y = np.zeros((2, 6, 15, 12))
    for i, j in np.ndindex(3, 2):
        y[:, :, i : i + 13 : 2, j : j + 11 : 2] += np.einsum(
            "nchw,co->nohw", x, SPREADING[..., i, j]
        )
    return y


def spreading(expected, **options):
    return case(
        "conv_transpose",
        lambda x: expected(transposed(x)),
        X,
        weight=SPREADING,
        strides=[2, 2],
        **options,
    )


def pool(op, reduce, pads, fill, **options):
    def expected(x):
        return reduce(windows(x, (3, 3), (2, 2), pads, fill=fill), axis=(4, 5))

    return case(op, expected, X, kernel_sizes=[3, 3], strides=[2, 2], **FREE | options)


def attention(query, key, value, mask=0.0):
    mask = np.where(mask, 0, -np.inf) if np.asarray(mask).dtype == bool else mask
    return special.softmax(query @ key.swapaxes(-1, -2) / np.sqrt(6) + mask, -1) @ value


def attending(**mask):
    inputs = {
        "query": Given(X),
        "key": Given(normal(2, 4, 5, 6)),
        "value": Given(normal(2, 4, 5, 3)),
    }
    flexible = () if mask else (2,)
    return case(
        "scaled_dot_product_attention", attention, opset=18, flexible=flexible, **inputs | mask
    )


CASES = [
    case(
        "conv", lambda x: conv(x, WEIGHT) + BIAS[:, None, None], X, weight=WEIGHT, bias=BIAS, **FREE
    ),
    case(
        "conv",
        lambda x: conv(x, WEIGHT, (2, 1), [(1, 1), (0, 1)]),
        X,
        weight=WEIGHT,
        strides=[2, 1],
        pad_type="same",
        **FREE,
    ),
    case(
        "conv",
        lambda x, w: conv(x, w, (3, 1), [(1, 1), (1, 0)]),
        X,
        weight=Given(WEIGHT),
        strides=[3, 1],
        pad_type="same_lower",
        opset=17,
        **FREE,
    ),
    case(
        "conv",
        grouped,
        X,
        weight=WEIGHT[:, :2],
        groups=2,
        dilations=[2, 1],
        pad_type="custom",
        pad=[1, 2, 0, 3],
    ),
    case(
        "conv_quantized",
        lambda x: conv(x, CODES / 64 - 1),
        X,
        weight=CODES,
        quantization_type="linear",
        quant_scale=floats(1 / 64),
        quant_bias=floats(-1),
    ),
    spreading(lambda y: y + BIAS[:, None, None], bias=BIAS, **FREE),
    spreading(lambda y: y[..., 1:, :-2], pad_type="custom", pad=[1, 0, 0, 2]),
    spreading(lambda y: y[..., :-1, :], pad_type="same"),
    spreading(
        lambda y: np.pad(y, [(0, 0), (0, 0), (0, 1), (0, 1)]),
        output_shape=[2, 6, 16, 13],
        flexible=(),
    ),
    pool("avg_pool", np.mean, [(1, 1), (0, 1)], 0, pad_type="same"),
    pool(
        "avg_pool",
        np.nanmean,
        [(1, 1), (1, 1)],
        np.nan,
        pad_type="custom",
        pad=[1] * 4,
        exclude_padding_from_average=True,
    ),
    pool("max_pool", np.max, [(0, 0), (0, 1)], -np.inf, pad_type="valid", ceil_mode=True),
    pool("max_pool", np.max, [(1, 1), (1, 0)], -np.inf, pad_type="same_lower", opset=16),
    pool("l2_pool", np.linalg.norm, [(0, 0), (0, 0)], 0, pad_type="valid"),
    case(
        "linear",
        lambda x: x @ WEIGHT.reshape(24, 6)[:6].T + BIAS,
        X[0],
        weight=WEIGHT.reshape(24, 6)[:6],
        bias=BIAS,
    ),
    case(
        "matmul",
        lambda x, y: x.swapaxes(2, 3) @ y.T,
        X,
        y=Given(normal(5, 7)),
        transpose_x=True,
        transpose_y=True,
    ),
    case("matmul", np.matmul, BIAS, y=Given(normal(6, 3)), flexible=()),
    case(
        "einsum",
        lambda *x: np.einsum("nchw,nwhu->nchu", *x),
        values=(Given(X), Given(normal(2, 6, 7, 3))),
        equation="nchw,nwhu->nchu",
        flexible=(1,),
    ),
    attending(),
    attending(attn_mask=Given(normal(7, 5))),
    attending(attn_mask=Given(np.tri(7, 5, dtype=bool))),
]
