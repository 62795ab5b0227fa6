import numpy as np
from harness import Case, Refusal
from support import integers, normal

import sartor as s

RANGES = {"int8": (-128, 127), "uint8": (0, 255), "int4": (-8, 7), "uint16": (0, 65535)}


def spread(parameter, x, axis=-1, block_size=0):
    parameter = np.asarray(parameter).astype(np.float32)
    if block_size:
        return np.take(parameter, np.arange(x.shape[axis]) // block_size, axis)
    return parameter.reshape(parameter.shape + (1,) * (x.ndim - 1 - axis % x.ndim))


def quantized(x, scale, zero_point, dtype, **layout):
    steps = np.rint(x.astype(np.float32) / spread(scale, x, **layout))
    return np.clip(steps + spread(zero_point, x, **layout), *RANGES[dtype]).astype(dtype)


def dequantized(x, scale, zero_point, **layout):
    return (x.astype(np.float32) - spread(zero_point, x, **layout)) * spread(scale, x, **layout)


def scaled_cases(name, shape, parameter_shape, dtype, **layout):
    x = normal(*shape)
    scale = np.asarray(np.abs(normal(*parameter_shape)) / 20 + 0.01)
    zero = np.asarray(np.abs(normal(*parameter_shape)) * 2).astype(dtype)
    codes = quantized(x, scale, zero, dtype, **layout)
    return [
        Case(
            f"quantize {name}",
            lambda *t: s.quantize(*t, dtype, **layout),
            lambda *_: codes,
            [x, scale, zero],
        ),
        Case(
            f"dequantize {name}",
            lambda *t: s.dequantize(*t, **layout),
            lambda *a: dequantized(*a, **layout),
            [codes, scale, zero],
        ),
    ]


def dynamically(x):
    x = x.astype(np.float32)
    lowest, highest = x.min(initial=0), x.max(initial=0)
    scale = (highest - lowest) / np.float32(255) or np.float32(1)
    zero = np.uint8(np.rint(-lowest / scale))
    return quantized(x, scale, zero, "uint8"), scale, zero


def rescaled(x, multiplier, shift, dtype, zeros, double_round):
    def one(value, m, n):
        value -= zeros[0]
        nudge = (2**30 if value >= 0 else -(2**30)) if double_round and n > 31 else 0
        limits = np.iinfo(dtype)
        return min(
            max((value * m + 2 ** (n - 1) + nudge) // 2**n + zeros[1], limits.min), limits.max
        )

    return np.frompyfunc(one, 3, 1)(x, multiplier, shift).astype(dtype)


def rescale_case(name, x, multiplier, shift, dtype, zeros=(0, 0), double_round=False):
    return Case(
        f"rescale {name}",
        lambda *t: s.rescale(*t, dtype, *zeros, double_round),
        lambda *a: rescaled(*a, dtype, zeros, double_round),
        [x, np.int32(multiplier), np.int8(shift)],
    )


def interpolated(x, table):
    return np.rint(np.interp(x, np.arange(513) * 128 - 32768, table) * 128).astype(np.int32)


def less(x, zero_point):
    return x.astype(np.int32) - zero_point.astype(np.int32)


def convolved(x, weights):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, weights)


TIES = np.arange(-9.5, 10, dtype=np.float32)
CHANNELS = np.tile(np.arange(-40, 40, dtype=np.int32)[:, None], 3)

CASES = [
    *scaled_cases("per tensor", (3, 19), (), "uint8"),
    *scaled_cases("per axis", (2, 3, 19), (3,), "int8", axis=1),
    *scaled_cases("whole blocks", (8, 19), (2, 19), "int4", axis=0, block_size=4),
    *scaled_cases("short block", (3, 19), (3, 3), "uint16", block_size=8),
    Case(
        "quantize rounds before it adds",
        lambda x: s.quantize(x, 1, 3, "int4"),
        lambda x: quantized(x, 1, 3, "int4"),
        [TIES],
    ),
    Case(
        "quantize float8",
        lambda x: s.quantize(x, 0.01, 0, "float8_e4m3fn").astype("float32"),
        lambda x: np.clip(np.float32(x) / 0.01, -448, 448).astype("float8_e4m3fn").astype("f4"),
        [TIES],
    ),
    Case(
        "fake_quantize",
        lambda x: s.fake_quantize(x, 0.25, 2, "int4"),
        lambda x: dequantized(quantized(x, 0.25, 2, "int4"), 0.25, 2),
        [normal(3, 19)],
    ),
    *(
        Case(f"dynamic_quantize {name}", s.dynamic_quantize, dynamically, [x])
        for name, x in [("mixed", normal(3, 19)), ("zeros", TIES * 0), ("empty", normal(0))]
    ),
    Case(
        "lookup_table int8",
        s.lookup_table,
        lambda x, table: table[x.astype(int) + 128],
        [integers("int8", 3, 19), integers("int8", 256)],
    ),
    Case(
        "lookup_table of vectors",
        s.lookup_table,
        lambda x, table: table[x.astype(int)],
        [(np.arange(19) % 4).astype("uint2"), normal(4, 3)],
    ),
    Case(
        "lookup_table interpolated",
        lambda x, table: s.lookup_table(x, table, interpolate=True),
        interpolated,
        [integers("int16", 3, 19), integers("int16", 513)],
    ),
    Case(
        "integer_matmul",
        s.integer_matmul,
        lambda a, b, a_zero, b_zero: less(a, a_zero) @ less(b, b_zero),
        [
            integers("uint8", 2, 7, 300),
            integers("int8", 300, 19),
            integers("uint8", 7, 1),
            integers("int8", 19),
        ],
    ),
    Case(
        "integer_conv",
        lambda x, w, x_zero: s.integer_conv(x, w, x_zero, 3, pads=[1, 1, 1, 1]),
        lambda x, w, x_zero: convolved(less(x, x_zero), w.astype(np.int32) - 3),
        [integers("uint8", 2, 5, 6, 7), integers("int8", 19, 5, 3, 3), np.array(200, "uint8")],
        fixed=(1,),
    ),
    rescale_case("single", CHANNELS, [2**30, 2**30 + 7, 12345], [31, 32, 9], "int8", (0, -5)),
    rescale_case("double", CHANNELS, [2**30] * 3, [31, 32, 34], "int32", double_round=True),
    rescale_case("unsigned", integers("uint8", 19), 2**31 - 1, 24, "int16", (128, 0)),
]

U8 = ([2, 3], "uint8")
REFUSALS = [
    Refusal(lambda x: s.quantize(x, 1, 0, "int8"), [U8], "floats of 16 bits or more, got uint8"),
    Refusal(lambda x: s.quantize(x, 1, 0, "float16"), [[2]], "up to 8 bits, got float16"),
    Refusal(lambda x: s.fake_quantize(x, 1, 0, bool), [[2]], "up to 8 bits, got bool"),
    Refusal(s.dequantize, [[2], []], "integers or a storage type, got float32[2]"),
    Refusal(s.dequantize, [U8, [2]], "axis 0 of scale (2) must have size 3"),
    Refusal(s.dequantize, [U8, [2, 3]], "scale must be a scalar or have the shape [3], got"),
    Refusal(s.dequantize, [U8, [3], [2]], "axis 0 of zero_point (2) must have size 3"),
    Refusal(s.dequantize, [U8, [], ([], bool)], "zero_point must hold integers or floats, got"),
    Refusal(lambda *x: s.dequantize(*x, block_size=-1), [U8, []], "0 or more, got -1"),
    Refusal(lambda *x: s.dequantize(*x, block_size=2), [U8, [2, 1]], "(1) must have size 2"),
    Refusal(s.dynamic_quantize, [U8], "x must hold floats, got uint8[2, 3]"),
    Refusal(s.lookup_table, [([2], "int32"), [4]], "integers of up to 16 bits, got int32[2]"),
    Refusal(s.lookup_table, [U8, []], "the table must have rank 1 or more, got float32[]"),
    Refusal(s.lookup_table, [U8, [16]], "the table's length (16) must be 256"),
    Refusal(lambda *x: s.lookup_table(*x, True), [U8, [513]], "to interpolate, expected int16"),
    Refusal(s.integer_matmul, [U8, [3, 2]], "x2 must hold integers of up to 16 bits, got float32"),
    Refusal(s.integer_matmul, [U8, U8], "columns (3) must equal the second's rows (2)"),
    Refusal(s.integer_matmul, [U8, ([3], "i1"), ([2], "u1")], "axis -1 (2) must be 1 or 3"),
    Refusal(s.integer_conv, [([1, 2, 3], "u1"), [1, 2, 1]], "weights must hold integers of up"),
    Refusal(s.integer_conv, [([1, 2, 3], "u1"), ([1, 3, 1], "i1")], "input channels (2) must"),
    Refusal(lambda x: s.rescale(x, 1, 1, "int8"), [([2], "int64")], "up to 48 bits, got int64"),
    Refusal(lambda x, m: s.rescale(x, m, 1, "int8"), [U8, []], "multiplier must hold integers"),
    Refusal(lambda x: s.rescale(x, 1, 1, "float32"), [U8], "must be an integer type, got float32"),
    Refusal(lambda x: s.rescale(x, 1, 1, "int8", 0, 128), [U8], "that int8 holds, got 128"),
]
