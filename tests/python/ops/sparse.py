from functools import partial

import numpy as np
import scipy.sparse
from harness import Case, Refusal
from support import normal

import sartor as s

SHAPE = (6, 5)
# Some rows and columns are empty, the first and the last among them.
MATRIX = normal(*SHAPE) * np.outer([0, 1, 0, 1, 1, 0], [0, 1, 1, 1, 0]).astype("float32")


def parts_of(matrix, format):
    sparse = scipy.sparse.coo_array(matrix).asformat(format)
    if format == "coo":
        return [sparse.data, *sparse.coords]
    rows, columns = sparse.indptr, sparse.indices.astype("int64")
    return [sparse.data, rows, columns] if format == "csr" else [sparse.data, columns, rows]


def cases(format, matrix=MATRIX, right=(5, 19), left=(2, 3, 6)):
    def case(op, expected, arrays):
        name = f"{op.__name__} {format} {np.count_nonzero(matrix)}"
        return Case(name, partial(op, shape=SHAPE, format=format), expected, arrays)

    parts = parts_of(matrix, format)
    return [
        case(s.sparse_to_dense, lambda *_: matrix, parts),
        case(s.sparse_dense_matmul, lambda *x: matrix @ x[-1], [*parts, normal(*right)]),
        case(s.dense_sparse_matmul, lambda *x: x[0] @ matrix, [normal(*left), *parts]),
    ]


def pruned(x, count, axis):
    y = x.copy()
    order = np.argsort(np.abs(x), axis, kind="stable")
    np.put_along_axis(y, np.take(order, range(count), axis), 0, axis)
    return y


CANCELLING = ("dense_sparse_matmul", "sparse_dense_matmul")
CASES = [
    *cases("coo"),
    *cases("csr"),
    *cases("csc", right=(5,), left=(6,)),
    *cases("csr", MATRIX * 0),
    Case(
        "sparse_to_dense with repeats",
        partial(s.sparse_to_dense, shape=[2, 3]),
        lambda v, r, c: scipy.sparse.coo_array((v, (r, c)), (2, 3)).toarray(),
        [np.array([1, 2, 4]), np.array([1, 0, 1]), np.array([2, 2, 2])],
    ),
    Case(
        "prune_by_magnitude",
        lambda x: s.prune_by_magnitude(x, 0.7),
        lambda x: pruned(x.ravel(), 15, 0).reshape(x.shape),
        [normal(3, 7)],
    ),
    Case(
        "prune_by_magnitude with ties",
        lambda x: s.prune_by_magnitude(x, 0.5, 1),
        lambda x: pruned(x, 2, 1),
        [np.ceil(normal(3, 4, 5))],
    ),
]

TWO, THREE = ([2], "int64"), ([3], "int64")


def with_shape(op, *shape, format="coo"):
    return partial(op, shape=shape, format=format)


REFUSALS = [
    Refusal(with_shape(s.sparse_to_dense, 4, 5, format="bsr"), [[2], TWO, TWO], "coo, csr, csc"),
    Refusal(
        with_shape(s.sparse_to_dense, 4), [[2], TWO, TWO], "shape must have 2 entries, got [4]"
    ),
    Refusal(with_shape(s.sparse_to_dense, 4, -5), [[2], TWO, TWO], "must be 0 or more, got -5"),
    Refusal(with_shape(s.sparse_to_dense, 4, 5), [[2, 1], TWO, TWO], "columns must have rank 1"),
    Refusal(with_shape(s.sparse_to_dense, 4, 5), [[2], TWO, THREE], "of columns (3) must be 2"),
    Refusal(
        with_shape(s.sparse_to_dense, 4, 5, format="csr"), [[2], TWO, TWO], "of rows (2) must be 5"
    ),
    Refusal(with_shape(s.sparse_dense_matmul, 4, 5), [[2], TWO, TWO, []], "have rank 1 or 2"),
    Refusal(with_shape(s.sparse_dense_matmul, 4, 5), [[2], TWO, TWO, [4]], "the dense rows (4)"),
    Refusal(with_shape(s.dense_sparse_matmul, 4, 5), [[], [2], TWO, TWO], "dense must have rank 1"),
    Refusal(with_shape(s.dense_sparse_matmul, 4, 5), [[5], [2], TWO, TWO], "the sparse rows (4)"),
    Refusal(lambda x: s.prune_by_magnitude(x, 1.5), [[4]], "sparsity must be 0 to 1, got 1.5"),
    Refusal(lambda x: s.prune_by_magnitude(x, 0.5, [0, 1]), [[4, 4]], "axis must have 1 entries"),
    Refusal(lambda x: s.prune_by_magnitude(x, 0.5, 2), [[4, 4]], "got 2"),
]
