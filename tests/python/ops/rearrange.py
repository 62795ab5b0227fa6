import numpy as np
from harness import Case, Refusal, on_both
from support import make_model, node, normal, run_onnxruntime

import sartor as s


def by_onnxruntime(x, mode):
    model = make_model([node("DepthToSpace", "x", blocksize=2, mode=mode)], {"x": list(x.shape)})
    return run_onnxruntime(model, {"x": x.astype(np.float32)})[0]


def block_cases(mode):
    deep = normal(2, 12, 3, 5)
    return [
        Case(
            f"depth_to_space {mode}",
            lambda x: s.depth_to_space(x, 2, mode),
            lambda x: by_onnxruntime(x, mode),
            [deep],
        ),
        Case(
            f"space_to_depth {mode}",
            lambda x: s.space_to_depth(x, 2, mode),
            lambda x: deep,
            [by_onnxruntime(deep, mode)],
        ),
    ]


CASES = [
    *(
        on_both(f"tile {reps}", lambda m, x, reps=reps: m.tile(x, reps), [normal(2, 19)])
        for reps in [2, [3, 1], [2, 0, 1]]
    ),
    *(
        on_both(f"flip {axis}", lambda m, x, axis=axis: m.flip(x, axis), [normal(3, 19)])
        for axis in [None, 0, -1]
    ),
    on_both("flip empty", lambda m, x: m.flip(x), [normal(0, 3)]),
    on_both("tril", lambda m, x: [m.tril(x), m.tril(x, -2)], [normal(2, 5, 19)]),
    on_both("triu", lambda m, x: [m.triu(x), m.triu(x, 3)], [normal(5, 19) > 0]),
    *block_cases("DCR"),
    *block_cases("CRD"),
]

REFUSALS = [
    Refusal(lambda x: s.tile(x, [-1]), [[2]], "sizes must be 0 or more, got -1"),
    Refusal(s.tril, [[2]], "x must have rank 2 or more, got float32[2]"),
    Refusal(lambda x: s.depth_to_space(x, 2), [[1, 6, 2, 2]], "axis 1 (6) must be a multiple of 4"),
    Refusal(
        lambda x: s.space_to_depth(x, 0), [[1, 1, 2, 2]], "block_size must be 1 or more, got 0"
    ),
]
