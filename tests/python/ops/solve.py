import numpy as np
import scipy.linalg
from harness import Case, Refusal
from support import normal

import sartor as s


def factors(a):
    lu, pivots = scipy.linalg.lu_factor(a)
    return lu, pivots.astype("int64")


def invertible(*shape, dtype="float32"):
    """Well conditioned, and with its large elements off the diagonal."""
    return normal(*shape, dtype=dtype) + 8 * np.eye(shape[-1], dtype=dtype)[::-1]


CANCELLING = ("inv", "lu_", "solve")
CASES = [
    Case("lu_factor", s.lu_factor, factors, [normal(2, 7, 7)]),
    Case(
        "lu_solve",
        s.lu_solve,
        lambda lu, pivots, b: scipy.linalg.lu_solve((lu, pivots), b),
        [*scipy.linalg.lu_factor(invertible(6, 6)), normal(6)],
    ),
    Case("solve", s.solve, np.linalg.solve, [invertible(2, 1, 5, 5), normal(3, 5, 19)]),
    Case("solve for a vector", s.solve, np.linalg.solve, [invertible(5, 5, 5), normal(5)]),
    Case("inv", s.inv, np.linalg.inv, [invertible(2, 9, 9, dtype="float64")], tolerance=1e-14),
    Case("inv of nothing", s.inv, np.linalg.inv, [normal(2, 0, 0)]),
    Case("det", s.det, np.linalg.det, [normal(3, 2, 6, 6)]),
    Case("det of nothing", s.det, np.linalg.det, [normal(2, 0, 0)]),
    Case("det of a singular matrix", s.det, np.linalg.det, [np.tril(normal(4, 4), -1).T.copy()]),
    Case("det of wide range", s.det, np.linalg.det, [np.diag(np.float32([1e30, 1e30, 1e-30]))]),
]

REFUSALS = [
    Refusal(s.lu_factor, [[3]], "the matrix must have rank 2 or more, got float32[3]"),
    Refusal(s.inv, [[2, 3]], "the matrix's rows (2) must equal its columns (3)"),
    Refusal(s.det, [[3, 2]], "the matrix's rows (3) must equal its columns (2)"),
    Refusal(s.solve, [[3, 3], []], "b must have rank 1 or more, got float32[]"),
    Refusal(s.solve, [[3, 3], [2, 3]], "the rows of b (2) must equal the matrix's (3)"),
    Refusal(s.solve, [[2, 3, 3], [4, 3, 1]], "must be equal or 1, got 2 and 4"),
    Refusal(
        s.lu_solve, [[3, 3], ([1, 3], "int64"), [3]], "pivots must have rank 1, got int64[1, 3]"
    ),
    Refusal(s.lu_solve, [[3, 3], ([2], "int64"), [3]], "axis 0 of the pivots (2) must equal"),
]
