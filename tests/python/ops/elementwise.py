import numpy as np
from harness import Case, Refusal, like_numpy
from support import INTEGERS, SPECIAL, integers, normal

import sartor as s

BOOLS = [normal(3, 19) > 0, normal(19) > 0]


UNARY = ["negative", "abs", "sqrt", "square", "reciprocal", "sign", "isnan", "isinf", "isfinite"]
ARITHMETIC = ["add", "subtract", "multiply", "minimum", "maximum"]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]

CASES = [
    *(like_numpy(name, np.concatenate([normal(37), SPECIAL[:-1]])) for name in UNARY),
    like_numpy("sqrt", normal(2, 9, dtype="float64")),
    *(
        like_numpy(name, SPECIAL[:-1, None], SPECIAL[:-1])
        for name in [*ARITHMETIC, *COMPARISONS, "divide", "power"]
    ),
    *(like_numpy(name, *BOOLS) for name in ["logical_and", "logical_or", "logical_xor", "equal"]),
    like_numpy("logical_not", BOOLS[0]),
    like_numpy("add", normal(), normal(), note="scalars"),
    like_numpy("add", normal(0, 5), normal(1, 5), note="empty"),
    like_numpy("add", normal(3, 5000), normal(3, 1), note="long rows"),
    like_numpy("add", normal(2, 1, 17, 1), normal(3, 1, 33), note="both broadcast"),
    like_numpy("where", BOOLS[0], normal(19), normal(2, 3, 1)),
    like_numpy("clip", SPECIAL, np.float32(-1), normal(10)),
    *(
        Case(
            f"add and the rest, {dtype}",
            lambda a, b: [s.maximum(abs(a) - b, -a * b), a < b],
            lambda a, b: [np.maximum(abs(a) - b, -a * b), a < b],
            [integers(dtype, 3, 21), integers(dtype, 21)],
        )
        for dtype in INTEGERS
    ),
    Case("clip to numbers", lambda x: s.clip(x, 0, 1), lambda x: np.clip(x, 0, 1), [SPECIAL]),
    Case("clip above", lambda x: s.clip(x, max=1), lambda x: np.minimum(x, 1), [SPECIAL]),
    Case("power of numbers", lambda x: [x**2, 2**x], lambda x: [x**2, 2**x], [normal(20)]),
    Case(
        "divide then floor",
        lambda x: s.floor(x / 41),
        lambda x: x // 41,
        [np.arange(999, dtype="f4") * 41],
    ),
    *(
        Case(
            f"astype {source}",
            lambda x: [x.astype(t) for t in ["bool", "int8", "uint16", "int64", "float32"]],
            lambda x: [x.astype(t) for t in ["bool", "int8", "uint16", "int64", "float32"]],
            [integers(source, 21)],
        )
        for source in ["int8", "uint8", "int32", "uint64"]
    ),
    Case(
        "astype saturates",
        lambda x: [x.astype("int8"), x.astype("uint8"), x.astype(bool)],
        lambda x: [
            np.int8([0, 127, -128, 0, 0, 1, -1, 2, -2, 0]),
            np.uint8([0, 255, 0, 0, 0, 1, 0, 2, 0, 0]),
            x != 0,
        ],
        [SPECIAL],
    ),
    Case("rsqrt", s.rsqrt, lambda x: x**-0.5, [abs(normal(20))]),
    *(like_numpy("sign", integers(dtype, 20)) for dtype in ["int8", "uint8"]),
    *(
        like_numpy("signbit", np.append(SPECIAL, -SPECIAL).astype(dtype))
        for dtype in ["float32", "float64"]
    ),
    Case("identity", s.identity, lambda x: x, [SPECIAL]),
    Case(
        "divide_no_nan",
        s.divide_no_nan,
        lambda a, b: np.where(b == 0, 0, a / b),
        [SPECIAL[:-1, None], SPECIAL[:-1]],
    ),
    Case(
        "squared_difference",
        s.squared_difference,
        lambda a, b: (a - b) ** 2,
        [normal(3, 1), normal(19)],
    ),
    Case("logical_nand", s.logical_nand, lambda a, b: ~(a & b), BOOLS),
    Case("logical_nor", s.logical_nor, lambda a, b: ~(a | b), BOOLS),
    Case("logical_xnor", s.logical_xnor, lambda a, b: ~(a ^ b), BOOLS),
    like_numpy("power", integers("uint8", 9, 1), integers("uint8", 19)),
    like_numpy("power", np.int64([[-3], [0], [2], [7]]), np.int64([0, 1, 5, 39, 64, 2**62 + 1])),
    Case(
        "power of integers by a number",
        lambda x: [x**0, x**1, x**13],
        lambda x: [x**0, x**1, x**13],
        [integers("int32", 19)],
    ),
    Case(
        "power of integers by negative ones",
        s.power,
        lambda a, b: np.int8([[0, 0], [-1, 1], [0, 0], [1, 1], [0, 0], [0, 0]]),
        [np.int8([[-3], [-1], [0], [1], [3], [-128]]), np.int8([-1, -128])],
    ),
]

REFUSALS = [
    Refusal(s.add, [[2, 3], [4]], "must be equal or 1, got 3 and 4"),
    Refusal(s.add, [[2], ([2], "float64")], "expected float32 for x2, got float64"),
    Refusal(s.where, [([2], bool), [2], ([2], "int32")], "expected float32 for y, got int32"),
    Refusal(s.where, [[2], [2], [2]], "condition must hold bools, got float32[2]"),
    Refusal(s.divide, [([2], "int32")] * 2, "x1 must hold floats, got int32[2]"),
    Refusal(s.power, [([2], bool)] * 2, "x1 must hold numbers, got bool[2]"),
    Refusal(s.logical_nand, [[2], [2]], "x1 must hold bools, got float32[2]"),
    Refusal(s.negative, [([2], bool)], "x must hold numbers, got bool[2]"),
    Refusal(lambda x: x + 0.5, [([2], "int32")], "a number that int32 holds, got 0.5"),
    Refusal(lambda x: x + -1, [([2], "uint64")], "a number that uint64 holds, got -1"),
    Refusal(lambda x: x.astype("complex128"), [[2]], "dtype must be an element type of bool"),
]
