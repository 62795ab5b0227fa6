"""Convolutions, pools, stencils and recurrent layers."""

from typing import Any

import sartor
from sweep.operands import MAP, SMALL_MAP, N, Size, data, ints, uniform, weights
from sweep.problems import Case, built, node


def conv(channels: int, sizes: list[Size], width: int, kernel: int, **options: int) -> Case:
    axes, groups, dilation = len(sizes), options.get("groups", 1), options.get("dilation", 1)
    return node(
        "Conv",
        data(1, channels, *sizes),
        weights(width, channels // groups, *[kernel] * axes),
        weights(width),
        strides=[options.get("stride", 1)] * axes,
        dilations=[dilation] * axes,
        pads=[kernel // 2 * dilation] * 2 * axes,
        group=groups,
    )


def conv_transpose(
    channels: int, sizes: list[Size], width: int, kernel: int, stride: int, groups: int = 1
) -> Case:
    axes = len(sizes)
    return node(
        "ConvTranspose",
        data(1, channels, *sizes),
        weights(channels, width // groups, *[kernel] * axes),
        weights(width),
        strides=[stride] * axes,
        pads=[(kernel - stride + 1) // 2] * 2 * axes,
        output_padding=[(kernel - stride) % 2] * axes,
        group=groups,
    )


def pool(op: str, kernel: int, stride: int, results: int = 1) -> Case:
    window: dict[str, Any] = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2}
    return node(op, MAP, results=results, pads=[(kernel - 1) // 2] * 4, **window)


def recurrent(
    op: str, steps: Size, batch: int, units: int, directions: int = 1, **more: int
) -> Case:
    rows = units * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    return node(
        op,
        data(steps, batch, units),
        weights(directions, rows, units),
        weights(directions, rows, units),
        weights(directions, 2 * rows),
        hidden_size=units,
        direction="bidirectional" if directions == 2 else "forward",
        **more,
    )


def sliced_stencil(x: Any, w: Any) -> Any:
    """A 3x3 stencil as nine slices, for Sartor's tensors and JAX's arrays alike."""
    height, width = (int(size) - 2 for size in x.shape)
    terms = [x[i : i + height, j : j + width] * w[i, j] for i in range(3) for j in range(3)]
    return sum(terms[1:], terms[0])


GRID = data(100 * N, 1024), data(3, 3)

CASES: dict[str, Case] = {
    "Conv 3x3": conv(64, [5 * N, 56], 64, 3),
    "Conv 1x1": conv(256, [3 * N, 28], 128, 1),
    "Conv stem": conv(3, [22 * N, 224], 64, 7, stride=2),
    "Conv to 1 channel": conv(32, [12 * N, 128], 1, 3),
    "Conv of 1 channel": conv(1, [50 * N, 512], 1, 5),
    "Conv 4 groups": conv(128, [3 * N, 28], 128, 3, groups=4),
    "Conv 32 groups": conv(128, [5 * N, 56], 128, 3, groups=32),
    "Conv dilated": conv(64, [4 * N, 40], 64, 3, dilation=4),
    "Conv 1-D k7": conv(128, [100 * N], 128, 7),
    "Conv 3-D": conv(32, [8, 2 * N, 20], 32, 3),
    "Conv depthwise 5x5": conv(144, [4 * N, 40], 144, 5, groups=144),
    "Conv depthwise 7x7": conv(192, [3 * N, 28], 192, 7, groups=192),
    "ConvTranspose k4 s2": conv_transpose(128, [3 * N, 28], 64, 4, 2),
    "ConvTranspose k2 s2": conv_transpose(128, [4 * N, 40], 64, 2, 2),
    "ConvTranspose k3 s2": conv_transpose(128, [3 * N, 28], 64, 3, 2),
    "ConvTranspose k4 s2, to RGB": conv_transpose(64, [6 * N, 64], 3, 4, 2),
    "ConvTranspose 1-D k16 s8": conv_transpose(256, [20 * N], 128, 16, 8),
    "ConvTranspose 4 groups": conv_transpose(128, [3 * N, 28], 128, 4, 2, groups=4),
    "ConvTranspose depthwise": conv_transpose(64, [4 * N, 40], 64, 4, 2, groups=64),
    "DeformConv": node(
        "DeformConv",
        *(SMALL_MAP, weights(64, 64, 3, 3), uniform(-2, 2, 1, 18, 4 * N, 40)),
        pads=[1] * 4,
    ),
    "Col2Im": node("Col2Im", data(1, 144, 240 * N), ints(4 * N, 60), ints(3, 3), pads=[1] * 4),
    "MaxPool k3 s2": pool("MaxPool", 3, 2),
    "MaxPool k2 s2": pool("MaxPool", 2, 2),
    "MaxPool 13x13": pool("MaxPool", 13, 1),
    "MaxPool with indices": pool("MaxPool", 2, 2, results=2),
    "AveragePool k3 s1": pool("AveragePool", 3, 1),
    "AveragePool k2 s2": pool("AveragePool", 2, 2),
    "LpPool": pool("LpPool", 3, 2),
    "GlobalAveragePool 80x80": node("GlobalAveragePool", MAP),
    "GlobalAveragePool 7x7": node("GlobalAveragePool", data(N, 1024, 7, 7)),
    "GlobalMaxPool": node("GlobalMaxPool", MAP),
    "stencil": built(sartor.stencil, lambda _, x, w: sliced_stencil(x, w), *GRID),
    "stencil as slices": built(sliced_stencil, lambda _, x, w: sliced_stencil(x, w), *GRID),
    "LSTM batch 1": recurrent("LSTM", 10 * N, 1, 128),
    "LSTM batch 16": recurrent("LSTM", 3 * N, 16, 128),
    "LSTM bidirectional": recurrent("LSTM", 5 * N, 1, 192, directions=2),
    "GRU small": recurrent("GRU", 50 * N, 1, 16, linear_before_reset=1),
    "GRU batch 1": recurrent("GRU", 10 * N, 1, 128, linear_before_reset=1),
    "GRU batch 16": recurrent("GRU", 3 * N, 16, 128, linear_before_reset=1),
    "GRU bidirectional": recurrent("GRU", 5 * N, 1, 192, directions=2),
    "RNN batch 1": recurrent("RNN", 10 * N, 1, 128),
    "RNN batch 16": recurrent("RNN", 3 * N, 16, 128),
}
