import numpy as np
from harness import Case, Refusal, on_both
from support import integers, normal

import sartor as s

STEPS = {
    "cumsum": (np.add, 0),
    "cumprod": (np.multiply, 1),
    "cummax": (np.maximum, -np.inf),
    "cummin": (np.minimum, np.inf),
    "logcumsumexp": (np.logaddexp, -np.inf),
}


def case(name, array, axis, exclusive=False, reverse=False):
    step, identity = STEPS[name]

    def expected(x):
        x = np.flip(x, axis) if reverse else x
        totals = step.accumulate(x, axis, x.dtype)
        if exclusive:
            totals = np.delete(np.insert(totals, 0, identity, axis), -1, axis)
        return np.flip(totals, axis) if reverse else totals

    return Case(
        f"{name} {array.dtype} {array.shape} {axis} {exclusive} {reverse}",
        lambda x: getattr(s, name)(x, axis, exclusive, reverse),
        expected,
        [array],
    )


EXTREMES = np.float32([[-np.inf, -np.inf, 500, 499], [1, np.inf, np.inf, 2], [0, 3, np.nan, 1]])

CANCELLING = ("cumsum", "logcumsumexp")
CASES = [
    *(case("cumsum", normal(3, 5, 19), axis) for axis in [0, 1, -1]),
    case("cumsum", normal(4, 19), 1, exclusive=True),
    case("cumsum", normal(4, 19), 0, reverse=True),
    *(case(name, normal(5, 19), 0, True, True) for name in STEPS),
    *(case(name, EXTREMES, 1) for name in ["cummax", "cummin", "logcumsumexp"]),
    *(case(name, normal(2, 4, 1109), 1, True, True) for name in STEPS),
    case("cumsum", integers("int8", 7, 131), 0),
    case("cumsum", normal(3, 0), 1),
    case("cumsum", normal(100_000) + 1000, 0),
    case("cumsum", integers("int8", 7, 19), 0),
    case("cumprod", integers("uint64", 3, 5), 1),
    case("cummax", integers("int32", 3, 5), 1),
    case("logcumsumexp", np.float64([0, -40, -41]), 0),
    on_both("cumsum flattened", lambda m, x: m.cumsum(x), [normal(3, 4)]),
    on_both(
        "cumsum stitched",
        lambda m, x, y: (m.cumsum(x.T * y, 1) - x.T).T,
        [normal(20, 4, 3), normal(4, 1)],
    ),
]

REFUSALS = [
    Refusal(lambda x: s.cumsum(x, [1, 0]), [[2, 2]], "axis must have 1 entries, got [1, 0]"),
    Refusal(lambda x: s.cumprod(x, 1), [[2]], "the axis must be from -1 to 0, got 1"),
    Refusal(s.logcumsumexp, [([3], "int32")], "x must hold floats, got int32[3]"),
]
