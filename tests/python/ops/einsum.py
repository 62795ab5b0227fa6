import numpy as np
from harness import Case, Refusal
from support import normal

import sartor as s


def einsum(subscripts):
    return lambda *operands: s.einsum(subscripts, *operands)


def case(subscripts, *shapes, dtype="float32"):
    return Case(
        f"einsum {subscripts} {shapes} {dtype}",
        einsum(subscripts),
        lambda *operands: np.einsum(subscripts, *operands),
        [(normal(*shape) * 4).astype(dtype) for shape in shapes],
        tolerance=1e-5,
    )


CANCELLING = ("einsum",)
CASES = [
    case("bhqd, bhkd -> bhkq", (2, 3, 5, 8), (2, 3, 7, 8)),
    case("aB", (2, 3)),
    case("ii", (5, 5)),
    case("ijij...i->j...i", (3, 2, 3, 2, 4, 3)),
    case("i,j", (3,), (20,)),
    case(",i->i", (), (4,)),
    case("...ij,j...k", (2, 1, 3, 4), (4, 5, 6)),
    case("ij,jk->ik", (3, 1), (4, 5)),
    case("abc,dcb->d", (2, 3, 4), (5, 4, 3)),
    case("ij,kl,jk,j->li", (2, 3), (4, 5), (3, 4), (3,)),
    case("ij,jk", (3, 0), (0, 2)),
    case("ii->i", (0, 0)),
    case("bi,bi->b", (3, 9), (3, 9), dtype="int32"),
]

REFUSALS = [
    Refusal(einsum("ij,jk"), [[2, 3]], '"ij,jk" needs 2 operands, got 1'),
    Refusal(einsum("," * 64), [[]] * 65, "expected 64 terms at most, got 65"),
    Refusal(einsum("i1"), [[2, 3]], 'only letters and at most one ellipsis, got "i1"'),
    Refusal(einsum("...i..."), [[2, 3]], 'at most one ellipsis, got "...i..."'),
    Refusal(einsum("i"), [[2, 3]], 'the term "i" needs rank 1, got float32[2, 3]'),
    Refusal(einsum("ij..."), [[2]], "needs rank 2 or more, got float32[2]"),
    Refusal(einsum("ii"), [[2, 1]], "label i must be equal on a diagonal, got 2 and 1"),
    Refusal(einsum("i,i"), [[2], [3]], "label i must be equal or 1, got 2 and 3"),
    Refusal(einsum("...i->i"), [[2, 3]], "the output must have an ellipsis"),
    Refusal(einsum("i->j"), [[2]], 'labels of the operands, each once, got label j in "j"'),
    Refusal(einsum("i->ii"), [[2]], 'each once, got label i in "ii"'),
]
