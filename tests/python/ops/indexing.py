import numpy as np
from harness import Case, Refusal, on_both
from support import normal

import sartor as s

END = 2**63 - 1
BOUNDS = [
    (1, 20, 1),
    (-5, END, 1),
    (0, 99, 3),
    (7, 3, 1),
    (-1, -END, -1),
    (99, 2, -2),
    (-99, -99, -1),
    (2, END, END),
]


def slice_case(start, end, step):
    return Case(
        f"slice {start} {end} {step}",
        lambda x: s.slice(x, [start], [end], [-1], [step]) + 1,
        lambda x: x[:, start:end:step] + 1,
        [normal(3, 40)],
    )


def take_case(axis, *shape, dtype="int64"):
    indices = np.random.default_rng(axis).integers(-5, 5, shape).astype(dtype)
    return on_both(
        f"take {axis} {shape}", lambda m, x, i: m.take(x, i, axis) * 2, [normal(5, 6, 19), indices]
    )


def band_case(lower, upper):
    rows, columns = np.indices((5, 19))
    in_band = ((rows - columns <= lower) | (lower < 0)) & ((columns - rows <= upper) | (upper < 0))
    return Case(
        f"band_part {lower} {upper}",
        lambda x: s.band_part(x, lower, upper),
        lambda x: x * in_band,
        [normal(2, 5, 19)],
    )


CASES = [
    *(slice_case(*bounds) for bounds in BOUNDS),
    Case(
        "slice by another's size",
        lambda x, y: s.slice(x, [0, 0 - y.shape[0]], [y.shape[0], END]),
        lambda x, y: x[: len(y), -len(y) :],
        [normal(5, 6), normal(4)],
    ),
    on_both("split evenly", lambda m, x: m.split(x, 3, 1), [normal(2, 51)]),
    Case(
        "split by sizes",
        lambda x: s.split(x, sizes=[1, 0, 3]),
        lambda x: np.split(x, [1, 1]),
        [normal(4, 5)],
    ),
    *(take_case(axis, *shape) for axis in range(3) for shape in [(), (2, 17)]),
    take_case(0, 0),
    on_both(
        "take at computed indices, which no idle lane may make invalid",
        lambda m, x, i: m.take(x, i * 2 - 1000, 0) + 1,
        [normal(50), np.arange(3 * 19).reshape(3, 19) % 23 + 500],
    ),
    on_both(
        "take at indices from a reduction",
        lambda m, x, i: m.take(x, m.sum(i, -1) - 5, 0),
        [normal(50), np.arange(3 * 19).reshape(19, 3) % 7],
    ),
    take_case(1, 4, dtype="int32"),
    *(
        on_both(
            f"take_along_axis {axis}",
            lambda m, x, i, axis=axis: m.take_along_axis(x, i, axis),
            [normal(4, 5, 19), np.arange(20).reshape(4, 5, 1) % 7 - 3],
        )
        for axis in [0, -1]
    ),
    Case(
        "gather_nd",
        s.gather_nd,
        lambda x, i: x[i[:, 0], i[:, 1]],
        [normal(3, 4, 19), np.array([[2, -1], [0, 3]])],
        fixed=(1,),
    ),
    Case(
        "gather_nd in batches",
        lambda x, i: s.gather_nd(x, i, 1),
        lambda x, i: x[np.arange(2)[:, None], i[..., 0]],
        [normal(2, 4, 3), np.array([[[1], [3]], [[-2], [0]]])],
        fixed=(1,),
    ),
    Case(
        "one_hot",
        lambda i: s.one_hot(i, 19),
        lambda i: np.eye(19, dtype=np.float32)[i],
        [np.array([[0, 18, -1], [-19, 3, 3]])],
    ),
    Case(
        "one_hot out of range",
        lambda i: s.one_hot(i, i.shape[0] - 1, 0, "bool"),
        lambda i: np.array([[0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], bool),
        [np.int32([3, -4, 1, -1])],
    ),
    *(band_case(lower, upper) for lower, upper in [(0, 0), (1, 3), (-1, 2), (2, -1), (-1, -1)]),
]

REFUSALS = [
    Refusal(lambda x: s.slice(x, [0], [1], steps=[0]), [[3]], "steps must not be 0"),
    Refusal(lambda x: s.slice(x, [0], [1, 2]), [[3]], "ends must have 1 entries, got [1, 2]"),
    Refusal(lambda x: s.split(x, 2), [[5]], "the parts together (4) must equal the axis (5)"),
    Refusal(s.split, [[4]], "sections or some sizes, got 0 and []"),
    Refusal(
        lambda x, i: s.take(x, i, 0), [[3], ([2], "int8")], "must hold int32 or int64, got int8[2]"
    ),
    Refusal(
        lambda x, i: s.take(x, i, 0), [[0], ([2], "int64")], "an axis of size 1 or more, got 0"
    ),
    Refusal(s.take_along_axis, [[2, 3], ([2], "int64")], "indices must have rank 2, got int64[2]"),
    Refusal(s.gather_nd, [[2, 3], ([3], "int64")], "must have a fixed 1 to 2 entries, got 3"),
    Refusal(lambda i: s.one_hot(i, -2), [([2], "int64")], "sizes must be 0 or more, got -2"),
    Refusal(lambda i: s.one_hot(i, 2, 2), [([2], "int64")], "axis must be from -2 to 1, got 2"),
    Refusal(lambda x: s.band_part(x, -2, 0), [[2, 2]], "number -1, or 0 or more, got -2"),
    Refusal(lambda x: s.band_part(x, 0, 0), [[7]], "rank 2 or more, got float32[7]"),
]
