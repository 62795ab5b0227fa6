"""Calls that no OpInfo makes, for test_opinfo.py: the ops of quantised models."""

from functools import partial

import torch
import torch.ao.quantization.fx._decomposed

ops = torch.ops.quantized_decomposed
RANGES = [(-128, 127, torch.int8), (-127, 127, torch.int8), (0, 255, torch.uint8)]
RANGES += [(0, 15, torch.uint8), (-32768, 32767, torch.int16)]


def round_trip(quantize, dequantize, x, *options):
    q = quantize(x, *options)
    return q, dequantize(q, *options)


def dynamic_round_trip(x, low, high, dtype):
    parameters = ops.choose_qparams.tensor(x, low, high, 1e-7, dtype)
    pair = ops.quantize_per_tensor.tensor, ops.dequantize_per_tensor.tensor
    return *parameters, *round_trip(*pair, x, *parameters, low, high, dtype)


def case_quantize():
    x, scales, zero_points = torch.randn(3, 4, 2) * 9, torch.rand(4) / 8, torch.arange(4)
    for low, high, dtype in RANGES:
        pair = ops.quantize_per_tensor, ops.dequantize_per_tensor
        yield partial(round_trip, *pair, x, 0.0625, 3, low, high, dtype)
        pair = ops.quantize_per_channel, ops.dequantize_per_channel
        yield partial(round_trip, *pair, x, scales.double(), zero_points, 1, low, high, dtype)
        yield partial(dynamic_round_trip, x + 4, low, high, dtype)
    stored = torch.randint(-127, 127, (4, 3), dtype=torch.int8)
    yield partial(ops.dequantize_per_channel, stored, scales, None, 0, -127, 127, torch.int8)


def case_fake_quantize():
    x, scales = torch.randn(3, 4, 2) * 9, torch.rand(4) / 8
    zero_points = torch.arange(4, dtype=torch.int32)
    yield partial(torch.fake_quantize_per_tensor_affine, x, 0.0625, 3, 0, 255)
    yield partial(torch.fake_quantize_per_tensor_affine, x, scales[:1], zero_points[2:3], -8, 7)
    yield partial(torch.fake_quantize_per_channel_affine, x, scales, zero_points, 1, -128, 127)
