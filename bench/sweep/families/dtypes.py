"""Casts, and common ops on types other than float32."""

import numpy as np
from onnx import TensorProto

from sweep.operands import MATRIX, POSITIVE, N, data, flags, integers, ints, octets, uniform
from sweep.problems import Case, built, node, nodes, with_options

WIDE = uniform(-1000, 1000, 76 * N, 640)
DOUBLES = MATRIX.astype(np.float64)
HALVES = MATRIX.astype(np.float16)
LONGS = integers(1, 1000, 76 * N, 640)
INTS = LONGS.astype(np.int32)
BYTES = octets(76 * N, 640)


def matmul(dtype: type) -> Case:
    return node("MatMul", *(uniform(-9, 9, rows, 256).astype(dtype) for rows in (24 * N, 256)))


def in_halves(case: Case) -> Case:
    return with_options(case, tolerance=2e-3)


CASES: dict[str, Case] = {
    "Cast to int32": node("Cast", WIDE, to=TensorProto.INT32),
    "Cast to int64": node("Cast", WIDE, to=TensorProto.INT64),
    "Cast to float16": node("Cast", WIDE, to=TensorProto.FLOAT16),
    "Cast from float16": node("Cast", HALVES, to=TensorProto.FLOAT),
    "Cast from uint8": node("Cast", BYTES, to=TensorProto.FLOAT),
    "Cast from bool": node("Cast", flags(76 * N, 640), to=TensorProto.FLOAT),
    "Cast through bfloat16": nodes("a = Cast<to=16>(x) b = Identity(a) y = Cast<to=1>(b)", x=WIDE),
    "Cast through float8": nodes("a = Cast<to=17>(x) y = Cast<to=1>(a)", x=MATRIX),
    **{f"float64 {op}": node(op, DOUBLES) for op in ("Exp", "Tanh", "Sigmoid", "Sin", "Softmax")},
    "float64 Log": node("Log", POSITIVE.astype(np.float64)),
    "float64 Add": node("Add", DOUBLES, DOUBLES),
    "float64 ReduceSum": node("ReduceSum", DOUBLES, ints(1)),
    "float64 MatMul": matmul(np.float64),
    "float16 Add": in_halves(node("Add", HALVES, HALVES)),
    "float16 Softmax": in_halves(node("Softmax", HALVES)),
    "float16 MatMul": in_halves(matmul(np.float16)),
    "int32 Div": node("Div", INTS, INTS),
    "int32 MatMul": matmul(np.int32),
    "int32 BitwiseXor": node("BitwiseXor", INTS, INTS),
    "int64 Mul": node("Mul", LONGS, LONGS),
    "int64 Mod": node("Mod", LONGS, LONGS),
    "int64 Pow": node("Pow", LONGS, integers(0, 4, 76 * N, 640)),
    "int64 Equal": node("Equal", LONGS, LONGS),
    "int64 ReduceSum": node("ReduceSum", LONGS, ints(1)),
    "int64 Transpose": node("Transpose", LONGS),
    "uint8 Transpose": node("Transpose", BYTES),
    "uint8 Transpose RGB": node("Transpose", octets(48 * N, 640, 3), perm=[2, 0, 1]),
    "uint8 ReduceMax": node("ReduceMax", BYTES, ints(1)),
    "uint8 BitShift": node("BitShift", BYTES, ints(3).astype(np.uint8), direction="RIGHT"),
    "complex64 multiply": built(
        lambda a, b: a * b, lambda _, a, b: a * b, *[data(38 * N, 640).astype(np.complex64)] * 2
    ),
}
