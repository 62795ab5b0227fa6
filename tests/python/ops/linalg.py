import numpy as np
from harness import Case, Refusal, on_both
from support import integers, normal

import sartor as s

SHAPES = [
    *(
        ((m, k), (k, n))
        for m, k, n in [(1, 1, 1), (1, 70, 100), (6, 4, 64), (7, 5, 65), (49, 33, 24)]
    ),
    *(((m, k), (k, n)) for m, k, n in [(300, 17, 130), (13, 2048, 70), (9, 1031, 16)]),
    *(((m, k), (k, n)) for m, k, n in [(0, 3, 4), (3, 0, 4), (3, 4, 0)]),
    ((5,), (5,)),
    ((2, 3, 5), (5,)),
    ((5,), (2, 5, 3)),
    ((2, 3, 7, 5), (5, 19)),
    ((2, 1, 7, 5), (3, 5, 19)),
    ((2, 3, 7, 5), (2, 1, 5, 19)),
]


def attention(m, q, k, v):
    def heads(x):
        return m.transpose(m.reshape(x, [x.shape[0], x.shape[1], 3, 8]), [0, 2, 1, 3])

    mixed = (heads(q) @ m.transpose(heads(k), [0, 1, 3, 2]) / 4) @ heads(v)
    return m.reshape(m.transpose(mixed, [0, 2, 1, 3]), q.shape)


def grouped_case(note, groups):
    return Case(
        f"grouped_matmul {note}",
        s.grouped_matmul,
        lambda x, weights, groups: np.einsum("mk,mskn->msn", x, weights[groups]),
        [normal(len(groups), 9), normal(4, 9, 20), groups],
    )


def differing_bits(a, b):
    a, b = (np.unpackbits(x.view("uint8"), axis=-1) for x in (a, b))
    return (a[..., :, None, :] != b[..., None, :, :]).sum(-1)


CANCELLING = ("gemm", "grouped_matmul", "matmul")
CASES = [
    *(Case(f"matmul {a} {b}", s.matmul, np.matmul, [normal(*a), normal(*b)]) for a, b in SHAPES),
    *(
        Case(
            f"matmul {dtype}",
            s.matmul,
            np.matmul,
            [(normal(*x) * 30).astype(dtype) for x in [(9, 7), (7, 21)]],
        )
        for dtype in ["float64", "int8", "int32", "int64"]
    ),
    on_both("matmul transposed", lambda m, a, b: a.T @ b.T, [normal(70, 9), normal(75, 70)]),
    on_both("matmul with itself", lambda m, a: a @ a.T, [normal(20, 7)]),
    on_both(
        "matmul light epilogue",
        lambda m, a, b, c, d: m.maximum(a @ b + c + d, 0),
        [normal(2, 7, 9), normal(9, 70), normal(70), normal(7, 1)],
    ),
    on_both(
        "matmul heavy epilogue",
        lambda m, a, b, c: m.tanh(a @ b / 9 + c),
        [normal(14, 9), normal(9, 70), normal(14, 70)],
    ),
    on_both("matmul to bool", lambda m, a, b: a @ b > 0, [normal(7, 3), normal(3, 20)]),
    on_both(
        "matmul scaled",
        lambda m, a, b, c, d: ((a @ b + c) - d) * c + d,
        [normal(5, 80), normal(80, 70), normal(70), normal(70)],
    ),
    on_both(
        "matmul scaled by rows",
        lambda m, a, b, c: a @ b * c,
        [normal(4, 4), normal(4, 4), normal(4, 1)],
    ),
    on_both("matmul heads", attention, [normal(2, 21, 24), normal(2, 21, 24), normal(2, 21, 24)]),
    Case(
        "gemm",
        lambda a, b, c: s.gemm(a, b, c, 0.5, -2, transpose_b=True),
        lambda a, b, c: 0.5 * a @ b.T - 2 * c,
        [normal(7, 9), normal(20, 9), normal(20)],
    ),
    Case(
        "gemm of transposed batches",
        lambda a, b: s.gemm(a, b, transpose_a=True, transpose_b=True),
        lambda a, b: a.mT @ b.mT,
        [normal(2, 1, 9, 7), normal(3, 5, 9)],
    ),
    Case(
        "gemm of a vector, with c unread",
        lambda a, b, c: s.gemm(a, b, c, beta=0, transpose_a=True),
        lambda a, b, c: a @ b,
        [normal(9), normal(9, 4), np.full(4, np.nan, "float32")],
    ),
    Case(
        "gemm of large integers",
        lambda a, b, c: s.gemm(a, b, c, 3, -1),
        lambda a, b, c: 3 * (a @ b) - c,
        [integers("uint64", 3, 4), integers("uint64", 4, 5), integers("uint64", 5)],
    ),
    Case(
        "gemm of integers with fractions",
        lambda a, b, c: s.gemm(a, b, c, 0.25, 1.5),
        lambda a, b, c: (0.25 * (a @ b) + 1.5 * c).astype("int32"),
        [(normal(*shape) * 30).astype("int32") for shape in [(3, 4), (4, 5), (3, 1)]],
    ),
    grouped_case("of uneven groups", np.arange(26, dtype="int32").reshape(13, 2) ** 2 % 7 - 3),
    grouped_case("of one row", np.array([[3, 1]])),
    grouped_case("of no rows", np.zeros((0, 2), "int64")),
    *(
        Case(
            f"hamming_distance {dtype}",
            s.hamming_distance,
            differing_bits,
            [integers(dtype, 2, 3, 19), integers(dtype, 5, 19)],
        )
        for dtype in ["int8", "uint32"]
    ),
]

REFUSALS = [
    Refusal(s.matmul, [[2, 3], [4, 5]], "columns (3) must equal the second's rows (4)"),
    Refusal(s.matmul, [[2, 2, 3], [3, 3, 5]], "must be equal or 1, got 2 and 3"),
    Refusal(s.matmul, [[], [3]], "rank 1 or more, got float32[] and float32[3]"),
    Refusal(s.gemm, [[3], []], "rank 1 or more, got float32[3] and float32[]"),
    Refusal(
        lambda a, b: s.gemm(a, b, transpose_a=True),
        [[2, 3], [3, 5]],
        "columns (2) must equal the second's rows (3)",
    ),
    Refusal(s.gemm, [[1, 3], [3, 5], [2, 5]], "axis -2 (2) must be 1 or 1"),
    Refusal(s.grouped_matmul, [[2, 3], [3, 4], ([2, 1], "int64")], "must have ranks 2, 3 and 2"),
    Refusal(s.grouped_matmul, [[2, 3], [5, 3, 4], ([3, 1], "int64")], "groups (3) must equal"),
    Refusal(s.grouped_matmul, [[2, 3], [5, 2, 4], ([2, 1], "int64")], "the second's rows (2)"),
    Refusal(s.grouped_matmul, [[2, 3], [0, 3, 4], ([2, 1], "int64")], "size 1 or more, got 0"),
    Refusal(s.hamming_distance, [([3], "int8")] * 2, "rank 2 or more, got int8[3] and int8[3]"),
    Refusal(s.hamming_distance, [([2, 3], "int8"), ([2, 1], "int8")], "one length, got 3 and 1"),
]
