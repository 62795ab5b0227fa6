import numpy as np
from harness import Case, Refusal
from support import integers, normal

import sartor as s

STEPS = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}


def updated(x, where, updates, reduction="set"):
    y = x.copy()
    if reduction == "set":
        y[where] = updates
    else:
        STEPS[reduction].at(y, where, updates)
    return y


def indices(size, *shape):
    return np.random.default_rng(size).integers(-size, size, shape)


def scatter_case(x, picks, updates, axis, reduction="set"):
    return Case(
        f"scatter {x.dtype} {x.shape} {picks.shape} {updates.shape} {axis} {reduction}",
        lambda x, i, u: s.scatter(x, i, u, axis, reduction),
        lambda x, i, u: updated(x, (slice(None),) * (axis % x.ndim) + (i,), u, reduction),
        [x, picks, updates],
    )


def along_axis_case(picks, updates, axis, reduction):
    def expected(x, i, u):
        where = list(np.indices(x.shape, sparse=True))
        where[axis] = i
        return updated(x, tuple(where), u, reduction)

    return Case(
        f"scatter_along_axis {picks.shape} {axis} {reduction}",
        lambda x, i, u: s.scatter_along_axis(x, i, u, axis, reduction),
        expected,
        [normal(4, 5, 19), picks, updates],
    )


def nd_case(picks, updates, reduction):
    return Case(
        f"scatter_nd {picks.shape} {reduction}",
        lambda x, i, u: s.scatter_nd(x, i, u, reduction),
        lambda x, i, u: updated(x, tuple(np.moveaxis(i, -1, 0)), u, reduction),
        [normal(3, 4, 19), picks, updates],
        fixed=(1,),
    )


CANCELLING = ("scatter",)
CASES = [
    *(scatter_case(normal(4, 19), indices(4, 9), normal(9, 19), 0, r) for r in ["set", *STEPS]),
    scatter_case(normal(2, 4, 300), indices(4, 2, 3), normal(2, 2, 3, 300), 1, "add"),
    scatter_case(normal(3, 5), indices(5, 8).astype(np.int32), normal(3, 8), -1),
    scatter_case(normal(3, 5), indices(3), normal(), 0),
    scatter_case(normal(3, 5), indices(3, 0), normal(0, 5), 0),
    scatter_case(normal(0, 5), indices(3, 0), normal(0, 5), 0),
    scatter_case(integers("int8", 3, 5), indices(3, 9), integers("int8", 9, 5), 0, "add"),
    scatter_case(normal(3), np.array([0, 0, 1]), np.float32([np.nan, 9, 9]), 0, "max"),
    *(
        scatter_case(normal(5, 19) > 0, indices(5, 4), normal(4, 19) > 0, 0, reduction)
        for reduction in ["set", "add", "multiply"]
    ),
    scatter_case(
        np.complex64([1j, 2, 3 - 1j]), indices(3, 4), np.complex64([5j, 7, 1j, 2]), 0, "add"
    ),
    Case(
        "scatter stitched",
        lambda x, i, u: s.scatter(x.T * 2, i - 1, u + 1, 1, "add").T,
        lambda x, i, u: updated(x * 2, i - 1, u.T + 1, "add"),
        [normal(6, 19), indices(4, 7), normal(19, 7)],
    ),
    along_axis_case(indices(4, 6, 5, 19), normal(6, 5, 19), 0, "add"),
    along_axis_case(indices(5, 4, 3, 1), normal(4, 3, 19), 1, "min"),
    along_axis_case(indices(19, 1, 5, 30), normal(30), -1, "set"),
    nd_case(indices(3, 5, 1), normal(5, 4, 19), "set"),
    nd_case(indices(3, 2, 6, 2), normal(2, 6, 19), "add"),
    nd_case(indices(3, 3), normal(), "max"),
]

X, ROWS = [3, 4], ([2, 1], "int64")
REFUSALS = [
    Refusal(
        lambda *a: s.scatter(*a, 0, "mean"),
        [X, ROWS, []],
        'reduction must be one of set, add, multiply, min, max, got "mean"',
    ),
    Refusal(lambda *a: s.scatter(*a, 0), [X, ROWS, [5]], "axis -1 (5) must be 1 or 4"),
    Refusal(lambda *a: s.scatter(*a, 0), [[0], ROWS, []], "updating an entry needs an axis"),
    Refusal(lambda *a: s.scatter(*a, 0), [X, ROWS, ([], "int8")], "float32 for updates, got int8"),
    *(
        Refusal(lambda x, i: s.scatter(x, i, x, 0, "max"), [([1], dtype), ROWS], message)
        for dtype, message in [
            ("complex64", "a complex reduction must be one of set, add"),
            ("int4", "a storage type's reduction must be one of set"),
        ]
    ),
    Refusal(s.scatter_along_axis, [[3], ROWS, []], "indices must have rank 1, got int64[2, 1]"),
    Refusal(s.scatter_along_axis, [X, ROWS, []], "axis -2 (2) must be 1 or 3"),
    Refusal(s.scatter_nd, [X, ([3], "int64"), []], "a fixed 1 to 2 entries, got 3"),
    Refusal(s.scatter_nd, [X, ROWS, [3, 4]], "axis -2 (3) must be 1 or 2"),
    Refusal(s.scatter_nd, [[], ROWS, []], "x and indices must have rank 1 or more"),
]
