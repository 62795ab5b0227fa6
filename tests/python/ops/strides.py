"""Each way in which the loops read and write elements that are not neighbours."""

import numpy as np
from harness import on_both
from support import integers, normal


def transpose(x, *order):
    return on_both(
        f"transpose {x.dtype} {x.shape} {order}",
        lambda m, x: m.transpose(x, order),
        [x],
        tolerance=0,
    )


def every(step, x):
    return on_both(f"slice {x.dtype} {x.shape} by {step}", lambda _, x: x[..., ::step], [x])


def take(note, x, indices):
    return on_both(f"take {note} {x.shape}", lambda m, x, i: m.take(x, i, -1), [x, indices])


CANCELLING = ("add",)
CASES = [
    *(transpose(normal(*shape), 1, 0) for shape in [(64, 32), (131, 71), (17, 33), (5, 49)]),
    *(transpose(normal(2, 3, 2100)[:, :n], 0, 2, 1) for n in [2, 3]),
    *(transpose(normal(2, 35, n), 0, 2, 1) for n in [2, 3, 4, 7, 8]),
    *(transpose(integers(t, 35, 19), 1, 0) for t in ["int8", "uint16", "int64"]),
    transpose(integers("uint8", 3, 33), 1, 0),
    transpose(normal(18, 37) > 0, 1, 0),
    transpose(normal(19, 3, 2, 21), 3, 1, 2, 0),
    transpose(normal(3, 2, 2, 5, 19), 0, 3, 1, 4, 2),
    on_both(
        "transpose several operands of several types",
        lambda m, flags, x, wide, row: m.where(flags.T, x.T + row, wide.T.astype("float32")),
        [normal(70, 35) > 0, normal(70, 35), normal(70, 35, dtype="float64"), normal(70)],
    ),
    on_both("transpose backwards", lambda _, x: x[::-1, 1:].T * 2, [normal(37, 20)]),
    *(every(step, normal(3, 131)) for step in [2, 3, 4, 8, 9, -1, -2, -5]),
    *(every(step, integers(t, 2, 97)) for step in [3, -1] for t in ["int8", "int64"]),
    every(2, normal(63) > 0),
    *(
        on_both(
            f"concatenate {n} rows of {widths}",
            lambda m, *x: m.concatenate([part.astype("int8") for part in x], 1),
            [integers("int32", n, width) for width in widths],
        )
        for n in [17, 39]
        for widths in [(1, 1), (1, 2), (2, 2), (1, 3)]
    ),
    on_both(
        "add rows of 3", lambda _, x, y, z: x + y * z, [normal(41, 3), normal(3), normal(41, 1)]
    ),
    on_both("add many short rows", lambda _, x, y: x + y, [normal(2, 230, 19), normal(2, 1, 19)]),
    *(take("neighbours", normal(2, n), np.arange(45) * n // 45) for n in [1, 9, 20, 32, 33, 90]),
    take("runs", normal(2, 37), np.concatenate([np.arange(21, 37), np.arange(-16, 19)])),
    take("both ends", normal(2, 70), np.arange(-20, 21)),
    take(
        "at the edge of a window", normal(90), np.repeat([5, 36, 5, 37, 5, 20, 5, 21], [15, 1] * 4)
    ),
    take("from anywhere", integers("int32", 2, 500), integers("uint8", 37).astype("int32")),
    on_both(
        "take from a table that runs backwards",
        lambda m, x, i: m.take(x[::-1], i, 0),
        [normal(40), np.arange(37)],
    ),
    on_both(
        "take from integers that nearly count",
        lambda m, i, x, y: [m.take(x, i, 0), m.take(y, i, 0), m.take(x[1:], i, 0)],
        [np.arange(-8, 8), np.arange(10), np.append(np.arange(9), 0)],
    ),
]

REFUSALS = []
