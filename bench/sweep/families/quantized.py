"""Quantised ops, and compressed weights."""

from dataclasses import replace

import numpy as np

import sartor
from sweep.operands import MATRIX, N, Size, data, integers, octets, scalar, uniform
from sweep.problems import (
    Case,
    Problem,
    make_arrays,
    node,
    onnx_model,
    onnx_problem,
    parse_nodes,
    with_options,
)

SCALE, ZERO = scalar(0.03), scalar(128, np.uint8)
BYTES = octets(76 * N, 640), SCALE, ZERO
# Seven bits, since ONNX Runtime's products saturate on a CPU without VNNI.
WEIGHTS = integers(-63, 64, 768, 768).astype(np.int8).constant()
WEIGHT_GRID = scalar(0.001), scalar(0, np.int8)
ROWS = octets(12 * N, 768)


def within_one_step(case: Case) -> Case:
    return with_options(case, tolerance=0.008)


def conv(channels: int, groups: int) -> Case:
    filters = integers(-63, 64, channels, channels // groups, 3, 3).astype(np.int8).constant()
    operands = octets(1, channels, 5 * N, 56), SCALE, ZERO, filters, *WEIGHT_GRID, SCALE, ZERO
    return within_one_step(node("QLinearConv", *operands, pads=[1] * 4, group=groups))


def four_bit_matmul(rows: Size, columns: Size) -> Case:
    def build(n: int) -> Problem:
        codes, scales = octets(columns, 24, 16), uniform(0.001, 0.01, columns, 24)
        width = len(scales.make(np.random.default_rng(0), n))
        operands = data(rows, 768), codes.constant(), scales.constant()
        return node("com.microsoft.MatMulNBits", *operands, K=768, N=width, block_size=32)(n)

    return build


def packed_matmul(n: int) -> Problem:
    """Weights in GGUF's Q4_0 blocks. The peer gets the same values as `MatMulNBits`."""
    columns = 300 * n
    operands = {"x": data(1, 768), "q": integers(0, 16, columns, 24, 32).astype(np.uint8)}
    arrays, _ = make_arrays(operands | {"d": uniform(0.001, 0.01, columns, 24, 1)}, n)
    inputs, q, d = {"x": arrays["x"]}, arrays["q"], arrays["d"].astype(np.float16)
    theirs = f"y = com.microsoft.MatMulNBits<K=768, N={columns}, block_size=32>(x, codes, scales)"
    stored = {"codes": q[..., ::2] | q[..., 1::2] << 4, "scales": d[..., 0].astype(np.float32)}
    problem = onnx_problem(onnx_model(parse_nodes(theirs), inputs, stored, ["y"]), inputs)
    ours = f"""w = DequantizePacked<format="gguf:q4_0", shape=[{columns}, 768]>(blocks)
               y = Gemm<transB=1>(x, w)"""
    blocks = np.concatenate([d.view(np.uint8), q[..., :16] | q[..., 16:] << 4], -1).ravel()
    model = onnx_model(parse_nodes(ours), inputs, {"blocks": blocks}, ["y"], opset=29)
    return replace(problem, graph=sartor.load(model))


CASES: dict[str, Case] = {
    "QuantizeLinear": node("QuantizeLinear", MATRIX, SCALE, ZERO),
    "DequantizeLinear": node("DequantizeLinear", *BYTES),
    "DequantizeLinear in blocks": node(
        "DequantizeLinear", BYTES[0], uniform(0.01, 1, 76 * N, 20), axis=1, block_size=32
    ),
    "DynamicQuantizeLinear": within_one_step(node("DynamicQuantizeLinear", MATRIX, results=3)),
    "MatMulInteger": node("MatMulInteger", ROWS, WEIGHTS, ZERO),
    "QLinearMatMul": within_one_step(
        node("QLinearMatMul", ROWS, SCALE, ZERO, WEIGHTS, *WEIGHT_GRID, scalar(0.06), ZERO)
    ),
    "DynamicQuantizeMatMul": with_options(
        node("com.microsoft.DynamicQuantizeMatMul", data(12 * N, 768), WEIGHTS, *WEIGHT_GRID),
        tolerance=1e-3,
    ),
    "QLinearConv": conv(64, groups=1),
    "QLinearConv depthwise": conv(128, groups=128),
    "QLinearAdd": within_one_step(node("com.microsoft.QLinearAdd", *BYTES, *BYTES, SCALE, ZERO)),
    "QLinearSigmoid": within_one_step(
        node("com.microsoft.QLinearSigmoid", *BYTES, scalar(1 / 256), scalar(0, np.uint8))
    ),
    "QLinearGlobalAveragePool": within_one_step(
        node("com.microsoft.QLinearGlobalAveragePool", octets(N, 1024, 7, 7), *(SCALE, ZERO) * 2)
    ),
    "MatMulNBits one row": four_bit_matmul(1, 300 * N),
    "MatMulNBits": four_bit_matmul(12 * N, 768),
    "DequantizePacked, then one row": packed_matmul,
}
