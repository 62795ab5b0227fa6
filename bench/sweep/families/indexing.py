"""Gathers and scatters."""

from sweep.operands import (
    MATRIX,
    N,
    data,
    distinct_rows,
    flags,
    floats,
    indices,
    ints,
    weights,
)
from sweep.problems import Case, node

ROWS = 76 * N

CASES: dict[str, Case] = {
    "Gather rows": node("Gather", weights(2000, 768), indices(2000, 4, 12 * N)),
    "Gather last": node("Gather", MATRIX, indices(640, 320), axis=1),
    "Gather elements": node("Gather", data(50_000), indices(50_000, 20_000 * N)),
    "Gather rows of 4": node("Gather", data(20_000, 4), indices(20_000, 10_000 * N)),
    "GatherElements last": node("GatherElements", MATRIX, indices(640, ROWS, 320), axis=1),
    "GatherElements first": node("GatherElements", MATRIX, indices(ROWS, 38 * N, 640), axis=0),
    "GatherND rows": node("GatherND", MATRIX, distinct_rows(25 * N, ROWS)),
    "GatherND points": node("GatherND", MATRIX, distinct_rows(3000 * N, ROWS, 640)),
    "ScatterND rows": node("ScatterND", MATRIX, distinct_rows(25 * N, ROWS), data(25 * N, 640)),
    "ScatterND points": node(
        "ScatterND", MATRIX, distinct_rows(3000 * N, ROWS, 640), data(3000 * N)
    ),
    "ScatterElements last": node(
        "ScatterElements", MATRIX, indices(640, ROWS, 64), data(ROWS, 64), axis=1, reduction="max"
    ),
    "ScatterElements messages": node(
        "ScatterElements",
        data(1000, 64),
        indices(1000, 500 * N, 64),
        data(500 * N, 64),
        reduction="add",
    ),
    "OneHot": node("OneHot", indices(100, 500 * N), ints(100), floats(0, 1)),
    "Compress rows": node("Compress", MATRIX, flags(ROWS), axis=0),
    "Compress elements": node("Compress", data(50_000 * N), flags(50_000 * N), axis=0),
}
