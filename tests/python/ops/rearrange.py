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


def space_to_batch(x, before, after):
    padded = np.pad(x, [(0, 0), (0, 0), *zip(before, after, strict=True)])
    return np.concatenate([padded[:, :, i::2, j::3] for i in range(2) for j in range(3)])


SPACE = normal(2, 3, 5, 16)
DEEP = normal(2, 12, 3, 5)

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
    Case(
        "pixel_shuffle",
        lambda x: s.pixel_shuffle(x, 2),
        lambda x: by_onnxruntime(DEEP, "CRD")[None],
        [DEEP[None]],
    ),
    Case(
        "pixel_unshuffle",
        lambda x: s.pixel_unshuffle(x, 2),
        lambda x: DEEP[0],
        [by_onnxruntime(DEEP, "CRD")[0]],
    ),
    Case(
        "channel_shuffle",
        lambda x: s.channel_shuffle(x, 2),
        lambda x: x[:, [0, 3, 1, 4, 2, 5]],
        [normal(2, 6, 19)],
    ),
    Case(
        "space_to_batch",
        lambda x: s.space_to_batch(x, [2, 3], [1, 0, 2, 2]),
        lambda x: space_to_batch(x, [1, 0], [2, 2]),
        [SPACE],
    ),
    Case(
        "batch_to_space",
        lambda x: s.batch_to_space(x, [2, 3], [1, 0, 2, 2]),
        lambda x: SPACE,
        [space_to_batch(SPACE, [1, 0], [2, 2])],
    ),
]

REFUSALS = [
    Refusal(lambda x: s.pixel_shuffle(x, 2), [[4, 4]], "must have rank 3 or more"),
    Refusal(lambda x: s.pixel_shuffle(x, 0), [[4, 1, 1]], "factor must be 1 or more, got 0"),
    Refusal(lambda x: s.pixel_unshuffle(x, 2), [[1, 2, 3]], "axis 2 (3) must be a multiple of 2"),
    Refusal(lambda x: s.channel_shuffle(x, 0), [[1, 4]], "groups must be 1 or more, got 0"),
    Refusal(lambda x: s.channel_shuffle(x, 3), [[1, 4]], "axis 1 (4) must be a multiple of 3"),
    Refusal(lambda x: s.space_to_batch(x, []), [[1, 4]], "rank 3 or more, got float32[1, 4]"),
    Refusal(lambda x: s.space_to_batch(x, [2, 2]), [[1, 1, 4]], "block_shape must have 1 entries"),
    Refusal(lambda x: s.space_to_batch(x, [0]), [[1, 1, 4]], "block_shape must be 1 or more"),
    Refusal(lambda x: s.space_to_batch(x, [2], [1]), [[1, 1, 4]], "pads must have 2 entries"),
    Refusal(lambda x: s.space_to_batch(x, [2], [-2, 0]), [[1, 1, 4]], "0 or more, got -2"),
    Refusal(lambda x: s.space_to_batch(x, [2], [1, 0]), [[1, 1, 4]], "(5) must be a multiple of 2"),
    Refusal(lambda x: s.batch_to_space(x, [2]), [[3, 1, 4]], "axis 0 (3) must be a multiple of 2"),
    Refusal(lambda x: s.batch_to_space(x, [2], [5, 4]), [[2, 1, 4]], "(9) must fit the axis (8)"),
    Refusal(lambda x: s.tile(x, [-1]), [[2]], "sizes must be 0 or more, got -1"),
    Refusal(s.tril, [[2]], "x must have rank 2 or more, got float32[2]"),
    Refusal(lambda x: s.depth_to_space(x, 2), [[1, 6, 2, 2]], "axis 1 (6) must be a multiple of 4"),
    Refusal(
        lambda x: s.space_to_depth(x, 0), [[1, 1, 2, 2]], "block_size must be 1 or more, got 0"
    ),
]
