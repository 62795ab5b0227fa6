import numpy as np
from harness import Case, Refusal, like_numpy, on_both
from support import SPECIAL, integers, normal

import sartor as s


def truncated(a, b):
    return np.where((a < 0) != (b < 0), -(abs(a) // abs(b)), abs(a) // abs(b))


DIVISIONS = ["fmod", "remainder", "floor_divide"]

CASES = [
    *(
        like_numpy(name, np.append(SPECIAL, np.arange(-9, 9, dtype="f4") / 2))
        for name in ["floor", "ceil", "rint", "round", "trunc"]
    ),
    *(like_numpy(name, normal(20, 1) * 9, np.float32([-3, -0.1, 0, 0.1, 2])) for name in DIVISIONS),
    *(like_numpy(name, np.ones(3), np.array([0.1, -0.1, 0.25])) for name in DIVISIONS),
    *(
        like_numpy(name, integers("int32", 20, 1), np.int32([-7, -4, -1, 1, 4, 7]))
        for name in DIVISIONS
    ),
    *(like_numpy(name, integers("uint8", 20, 1), np.uint8([1, 7, 255])) for name in DIVISIONS),
    on_both(
        "remainder signs its zeros",
        lambda m, a, b: m.signbit(m.remainder(a, b)),
        [np.float32([[0], [-0.0], [4], [-4]]), np.float32([2, -2, np.inf, -np.inf])],
    ),
    Case(
        "truncate_divide",
        s.truncate_divide,
        truncated,
        [np.arange(-9, 10)[:, None], np.array([-4, -1, 1, 3])],
    ),
    Case(
        "truncate_divide lowest",
        lambda x: s.truncate_divide(x, -1),
        np.negative,
        [integers("int32", 5)],
    ),
    Case(
        "truncate_divide unsigned",
        lambda x: s.truncate_divide(x, 7),
        lambda x: x // 7,
        [integers("uint64", 5)],
    ),
]

REFUSALS = [Refusal(s.fmod, [([2], bool)] * 2, "x1 must hold numbers, got bool[2]")]
