import numpy as np
from harness import Case, Refusal
from support import INTEGERS, SPECIAL, integers, normal

import sartor as s


def bit_cast(x, dtype):
    return Case(
        f"bit_cast {x.dtype} {dtype}", lambda t: s.bit_cast(t, dtype), lambda _: x.view(dtype), [x]
    )


def saturate_cast(x, dtype, lowest, highest):
    return Case(
        f"saturate_cast {x.dtype} {dtype}",
        lambda t: s.saturate_cast(t, dtype),
        lambda a: np.clip(a, lowest, highest).astype(dtype),
        [x],
        tolerance=0,
    )


def to_integer(source, dtype):
    """Around each end of the range, where the nearest floats may lie on either side of it."""
    limits = np.iinfo(dtype)
    ends = np.array([limits.min, limits.max], source)
    x = np.concatenate([SPECIAL, ends, np.nextafter(ends, -np.inf), np.nextafter(ends, np.inf)])
    x = np.append(x, ends * 2 - 0.75).astype(source)
    exact = [0 if v != v else int(min(max(v, limits.min), limits.max)) for v in x.tolist()]
    return Case(
        f"astype {source} {dtype}", lambda t: t.astype(dtype), lambda _: np.array(exact, dtype), [x]
    )


CASES = [
    *(to_integer(source, dtype) for source in ["float32", "float64"] for dtype in INTEGERS),
    bit_cast(normal(3, 19), "int32"),
    bit_cast(normal(19, dtype="float16"), "uint16"),
    bit_cast(normal(19, dtype="float64"), "uint64"),
    bit_cast(np.arange(19, dtype="int32") << 24, "float32"),
    bit_cast(np.arange(-8, 8).astype("int4"), "uint4"),
    bit_cast(normal(19) > 0, "int8"),
    saturate_cast(integers("int32", 19), "uint8", 0, 255),
    saturate_cast(integers("int64", 19), "uint64", 0, None),
    saturate_cast(integers("uint64", 19), "int64", 0, 2**63 - 1),
    saturate_cast(np.arange(-19, 19, dtype="int8"), "int4", -8, 7),
    saturate_cast(integers("int32", 19), "float16", -65504, 65504),
    saturate_cast(SPECIAL * 30000, "float16", -65504, 65504),
    saturate_cast(normal(19) * 200, "int8", -128, 127),
]

REFUSALS = [
    Refusal(lambda x: s.bit_cast(x, "int16"), [[2]], "the 32 bits of float32, got int16 with 16"),
    Refusal(lambda x: s.bit_cast(x, "int8"), [([2], "int4")], "the 4 bits of int4, got int8"),
    Refusal(lambda x: s.saturate_cast(x, bool), [[2]], "must be integers or floats, got bool"),
    Refusal(s.negative, [([2], "int4")], "a type with arithmetic, got the storage type int4[2]"),
    Refusal(s.exp, [([2], "float8_e5m2")], "got the storage type float8_e5m2[2]"),
    Refusal(s.sum, [([2], "int48")], "got the storage type int48[2]"),
]
