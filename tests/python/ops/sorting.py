import numpy as np
from harness import Case, Refusal, on_both
from support import SPECIAL, integers, normal

import sartor as s

TIED = np.round(normal(3, 70, 4) * 2)
MOSTLY_SPECIAL = np.where(normal(10, 700) > 2.5, normal(10, 700), SPECIAL[:, None])
REPEATED = np.int32([[[3, 1], [0, 2], [3, 1], [3, 0]], [[5, 5], [1, 1], [5, 5], [5, 5]]])


def top_case(array, k, axis, largest):
    def expected(x):
        order = np.argsort(-x if largest else x, axis, stable=True).take(np.arange(k), axis)
        return np.take_along_axis(x, order, axis), order

    return Case(
        f"top_k {array.shape} {k} {largest}",
        lambda x: s.top_k(x, k, axis, largest),
        expected,
        [array],
    )


CASES = [
    on_both("sort", lambda m, x: m.sort(x, 0), [normal(19, 3)]),
    on_both("sort int64", lambda m, x: m.sort(x), [integers("int64", 2, 19)]),
    on_both("sort nothing", lambda m, x: m.sort(x), [normal(2, 0)]),
    Case(
        "sort uint64 descending",
        lambda x: s.sort(x, descending=True),
        lambda x: np.sort(x)[::-1],
        [integers("uint64", 19)],
    ),
    *(
        Case(f"argsort {x.dtype}", s.argsort, lambda x: np.argsort(x, stable=True), [x])
        for x in [np.tile(SPECIAL, 3), normal(40) > 0]
    ),
    *(top_case(TIED, k, 1, largest) for k in [1, 30] for largest in [True, False]),
    *(
        top_case(x, k, -1, largest)
        for x in [normal(3, 1001), np.int16(normal(2, 700) * 2), MOSTLY_SPECIAL]
        for k in [1, 5, 80]
        for largest in [True, False]
    ),
    top_case(TIED, 0, -1, True),
    top_case(SPECIAL, 10, 0, True),
    on_both("unique", lambda m, x: m.unique(x), [np.tile(SPECIAL, (2, 1))]),
    on_both("unique of nothing", lambda m, x: m.unique(x), [normal(0)]),
    on_both("unique_all", lambda m, x: m.unique_all(x), [np.float32([[2, np.nan], [2, -1]])]),
    Case(
        "unique with NaN apart",
        lambda x: s.unique(x, equal_nan=False),
        lambda x: np.unique(x, equal_nan=False),
        [np.float32([np.nan, 1, np.nan])],
    ),
    Case(
        "unique_all along an axis",
        lambda x: s.unique_all(x, -2),
        lambda x: np.unique(x, True, True, True, axis=1),
        [REPEATED],
    ),
    Case(
        "unique_all as they come",
        lambda x: s.unique_all(x, sorted=False),
        lambda x: [[7, 2, 4], [0, 1, 3], [0, 1, 1, 2, 0, 1], [2, 3, 1]],
        [np.array([7, 2, 2, 4, 7, 2])],
    ),
]

REFUSALS = [
    Refusal(lambda x: s.sort(x, 3), [[2]], "the axis must be from -1 to 0, got 3"),
    Refusal(lambda x: s.argsort(x, -2), [[2]], "the axis must be from -1 to 0, got -2"),
    Refusal(lambda x: s.top_k(x, 4), [[3]], "k (4) must not exceed the axis (3)"),
    Refusal(lambda x: s.top_k(x, -1), [[3]], "k must be 0 or more, got -1"),
    Refusal(lambda x: s.unique(x, []), [[3]], "axis must have 1 entries, got []"),
]
