import numpy as np
from harness import Case, Refusal
from support import normal

import sartor as s


def case(name, array, axis, keepdims=False, **numpy_options):
    return Case(
        f"{name} {array.dtype} {array.shape} {axis} {keepdims}",
        lambda x: getattr(s, name)(x, axis, keepdims),
        lambda x: getattr(np, name)(x, axis, keepdims=keepdims, **numpy_options),
        [array],
    )


WITH_NAN = np.where(normal(6, 35) > 2, np.nan, normal(6, 35)).astype(np.float32)

CANCELLING = ("mean", "sum")
CASES = [
    *(case("sum", normal(3, 5, 18), axis) for axis in [None, 0, 1, -1, (0, 2), (0, 1), ()]),
    *(case(name, normal(2, 33, 7), 1, True) for name in ["sum", "mean", "max", "min"]),
    *(case(name, WITH_NAN, axis) for name in ["max", "min"] for axis in [0, 1]),
    case("mean", normal(1, 20, 7, 7), (2, 3)),
    *(case(name, normal(43, 150), 0) for name in ["sum", "max"]),
    case("sum", normal(17, 4200), 0),
    case("sum", normal(5, 3, 7, 35), (0, 2)),
    *(case(name, normal(37, n), 1) for name in ["sum", "min"] for n in [2, 3, 4]),
    Case("sum across", lambda x: s.sum(x.T, 2), lambda x: x.T.sum(2), [normal(21, 3, 70)]),
    Case("sum along", lambda x: s.sum(x.T, 0), lambda x: x.T.sum(0), [normal(21, 3, 70)]),
    case("sum", normal(), None),
    case("sum", normal(4, 1), 1),
    case("sum", normal(3, 0), 1),
    case("max", normal(3, 0), 1, initial=-np.inf),
    case("mean", normal(300_000) + 1000, None),
    case("max", -np.arange(1, 39, dtype=np.int8).reshape(2, 19), 1),
    case("min", np.arange(1, 39, dtype=np.uint64).reshape(2, 19), 1),
    case("sum", np.arange(100, dtype=np.int8), 0, dtype=np.int8),
    Case(
        "sum stitched",
        lambda x, y: s.sqrt(s.sum(x.T * y * x.T * y, 1, True)) + 1,
        lambda x, y: np.sqrt(np.sum((x.T * y) ** 2, 1, keepdims=True)) + 1,
        [normal(20, 4, 3), normal(4, 1)],
    ),
    *(case(name, normal(3, 19), axis) for name in ["prod", "var"] for axis in [0, 1]),
    case("prod", np.zeros((2, 0), np.int32), 1, dtype=np.int32),
    *(case(name, normal(*shape) > -1, 0) for name in ["all", "any"] for shape in [(2, 40), (0, 3)]),
    *(
        case(name, np.floor(WITH_NAN), axis)
        for name in ["argmax", "argmin"]
        for axis in [None, 0, -1]
    ),
    case("argmax", np.int32([[1, 3, 3], [2, 2, 0]]), 1, True),
    Case(
        "logsumexp",
        lambda x: s.logsumexp(x, 1),
        lambda x: np.logaddexp.reduce(x, 1),
        [np.float32([[500, 499], [-np.inf, -np.inf], [np.inf, 1], [0, 1]])],
    ),
    *(case(name, normal(2, 40) > 0, 0) for name in ["max", "min"]),
    *(case(name, WITH_NAN, axis) for name in ["nanmax", "nanmin"] for axis in [None, 0, 1]),
    case("nanmax", np.int32([[1, 3], [2, -2]]), 1),
    Case(
        "nanmin of NaN alone",
        lambda x: s.nanmin(x, 1),
        lambda x: np.fmin.reduce(x, 1),
        [np.float32([[np.nan, np.nan], [np.inf, np.nan], [np.nan, 2]])],
    ),
    *(
        Case(
            f"vector_norm {order}",
            lambda x, order=order: s.vector_norm(x, (0, 2), True, order),
            lambda x, order=order: np.linalg.vector_norm(x, axis=(0, 2), keepdims=True, ord=order),
            [normal(3, 4, 19)],
        )
        for order in [1, 2, 3, np.inf]
    ),
]

REFUSALS = [
    Refusal(lambda x: s.sum(x, [0, -2]), [[2, 3]], "axes must not repeat, got [0, -2]"),
    Refusal(lambda x: s.max(x, -3), [[2, 3]], "the axis must be from -2 to 1, got -3"),
    Refusal(s.mean, [([2], "int64")], "x must hold floats, got int64[2]"),
    Refusal(lambda x: s.sum(x, 0.5), [[2]], "axis must be an int, ints or None, got 0.5"),
    Refusal(s.argmax, [[2, 0]], "an index needs 1 element or more, got 0"),
    Refusal(lambda x: s.argmin(x, [0, 1]), [[2, 2]], "axis must have 1 entries, got [0, 1]"),
    Refusal(lambda x: s.vector_norm(x, ord=0), [[2]], "ord must be above 0, got 0"),
]
