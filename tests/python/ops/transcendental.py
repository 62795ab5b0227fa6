import math

import numpy as np
from harness import Case, Refusal, like_numpy
from support import SPECIAL, normal

import sartor as s

NAMES = ["exp", "log", "log1p", "tanh"]
NAMES += ["expm1", "exp2", "log2", "log10", "sin", "cos", "tan", "arcsin", "arccos", "arctan"]
NAMES += ["sinh", "cosh", "arcsinh", "arccosh", "arctanh"]


def relative_case(name, x):
    """As a ratio to the exact value, so that large results do not hide small ones."""
    exact = getattr(np, name)(x.astype(np.float64)).astype(np.float32)
    return Case(f"{name} relative", lambda x: getattr(s, name)(x) / exact, np.ones_like, [x])


SMALL = np.geomspace(1e-20, 0.999, 40, dtype=np.float32)

CASES = [
    *(like_numpy(name, np.concatenate([normal(30), SPECIAL[:-1]])) for name in NAMES),
    *(
        like_numpy(name, normal(9, dtype="float64"))
        for name in ["exp", "log", "tanh", "sin", "cos", "arctan"]
    ),
    *(
        Case(f"erf {t}", s.erf, np.vectorize(math.erf), [normal(50, dtype=t) * 2])
        for t in ["f4", "f8"]
    ),
    Case("exp10", s.exp10, lambda x: 10**x, [np.append(normal(30), SPECIAL)]),
    like_numpy("arctan2", SPECIAL[:, None], SPECIAL),
    *(
        relative_case(name, np.append(SMALL, -SMALL))
        for name in ["log1p", "expm1", "sinh", "arcsin", "arcsinh", "arctanh"]
    ),
    *(relative_case(name, np.float32([-89, -20, 3, 89])) for name in ["sinh", "cosh"]),
    *(
        relative_case(name, np.float32([1.000001, 2, 1e8, 1e10, 3e38]))
        for name in ["arcsinh", "arccosh"]
    ),
]

REFUSALS = [Refusal(s.sin, [([2], "int32")], "x must hold floats, got int32[2]")]
