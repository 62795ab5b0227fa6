import numpy as np
from harness import Case, Refusal, on_both
from support import normal

import sartor as s

CASES = [
    on_both("shape", lambda m, x: [m.shape(x)], [normal(2, 0, 3)]),
    Case("shape of a scalar", s.shape, lambda x: np.zeros(0, np.int64), [normal()]),
    on_both("ndim", lambda m, x: m.ndim(x), [normal(2, 3)]),
    on_both("size", lambda m, x: [m.size(x), m.size(x, -1)], [normal(2, 3)]),
    Case(
        "coordinates",
        lambda x: [s.coordinates(x, 0), s.coordinates(x, -1)],
        lambda x: list(np.indices(x.shape)),
        [normal(3, 19)],
    ),
    Case("ensure_shape", lambda x: s.ensure_shape(x, [-1, 3]), lambda x: x, [normal(2, 3)]),
    Case("ensure_dtype", lambda x: s.ensure_dtype(x, bool), lambda x: x, [normal(3) > 0]),
]

REFUSALS = [
    Refusal(lambda x: s.size(x, 1), [[2]], "the axis must be from -1 to 0, got 1"),
    Refusal(lambda x: s.coordinates(x, 0), [[]], "a scalar has no axes, got axis 0"),
    Refusal(lambda x: s.ensure_shape(x, [2]), [[2, 3]], "the shape [2], got float32[2, 3]"),
    Refusal(lambda x: s.ensure_shape(x, [-1, 4]), [[2, 3]], "axis 1 must have size 4, got 3"),
    Refusal(lambda x: s.ensure_dtype(x, "int8"), [[2]], "x must hold int8, got float32[2]"),
]
