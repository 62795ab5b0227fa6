import numpy as np
from harness import Case, Refusal

import sartor as s


def range_case(dtype, *bounds):
    """The harness compares shapes before any run, so the count is asserted, which a run checks."""
    expected = np.array(
        range(*bounds) if np.dtype(dtype).kind != "f" else np.arange(*bounds), dtype
    )
    return Case(
        f"arange {dtype} {bounds}",
        lambda *x: s.ensure_shape(s.arange(*x), expected.shape),
        lambda *x: expected,
        [np.array(bound, dtype) for bound in bounds],
    )


CASES = [
    range_case("int32", 19),
    range_case("uint8", 9, 3),
    range_case("int8", 127, -128, -128),
    range_case("int64", -(2**63), 2**63 - 1, 2**62 + 1),
    range_case("float32", 1, -9, -0.375),
    range_case("float64", 0.5, 0.25, 0.1),
]

REFUSALS = [
    Refusal(lambda x: s.arange(0, x), [[1]], "operands must be scalars, got float32[1]"),
    Refusal(s.arange, [([], bool)], "start must hold numbers, got bool[]"),
]
