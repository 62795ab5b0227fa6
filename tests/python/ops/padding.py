import numpy as np
from harness import Case, Refusal, on_both
from support import normal

import sartor as s

CASES = [
    Case(
        "pad_ends",
        lambda x: s.pad_ends(x, 7, [-1, 2], [1, -3]),
        lambda x: np.pad(x[1:, :-3], [(0, 1), (2, 0)], constant_values=7),
        [normal(3, 19)],
    ),
    *(
        on_both(
            f"pad {mode}",
            lambda m, x, mode=mode: m.pad(x, [(2, 1), (7, 8), (0, 3)], mode),
            [normal(1, 3, 19)],
        )
        for mode in ["constant", "edge", "reflect", "symmetric", "wrap"]
    ),
    on_both(
        "pad all axes alike",
        lambda m, x, value: [m.pad(x, 1, constant_values=value), m.pad(x, (0, x.shape[0]))],
        [normal(2, 3), normal()],
    ),
    on_both("pad empty", lambda m, x: m.pad(x, [(1, 1), (0, 2)]), [normal(0, 3) > 0]),
    Case("crop", lambda x: s.crop(x, [1, 0], [1, 2]), lambda x: x[1:-1, :-2], [normal(4, 21)]),
]

REFUSALS = [
    Refusal(lambda x: s.pad(x, [(1, 1)] * 3), [[2, 3]], "pad_width must be 2 pairs of sizes"),
    Refusal(lambda x: s.pad(x, (1, -1)), [[2]], "sizes must be 0 or more, got -1"),
    Refusal(lambda x: s.pad(x, 1, "mean"), [[2]], 'reflect, symmetric, wrap, got "mean"'),
    Refusal(lambda x: s.pad(x, 1, "edge"), [[0]], "edge needs an axis of size 1 or more, got 0"),
    Refusal(lambda x: s.pad(x, 1, constant_values=x), [[2]], "the padding must be a scalar"),
    Refusal(lambda x: s.crop(x, [0], [0]), [[2, 3]], "before must have 2 entries, got [0]"),
    Refusal(lambda x: s.crop(x, [0], [-3]), [[2]], "sizes must be 0 or more, got -3"),
    Refusal(lambda x: s.crop(x, [2], [1]), [[2]], "what is cropped (3) must fit the axis (2)"),
]
