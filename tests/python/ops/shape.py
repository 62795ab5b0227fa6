import itertools

import numpy as np
from harness import Case, Refusal, on_both
from support import normal

import sartor as s

CASES = [
    on_both("reshape", lambda m, x: m.reshape(x, [-1, 6]), [normal(4, 3, 5)]),
    on_both("reshape of a transpose", lambda m, x: m.reshape(x.T, [-1, 6]) + 1, [normal(4, 3, 5)]),
    on_both("reshape of a result", lambda m, x: m.reshape((x + 1).T, [-1]), [normal(4, 3, 5)]),
    on_both("reshape to a scalar", lambda m, x: m.reshape(x, []), [normal(1, 1)]),
    on_both("reshape empty", lambda m, x: m.reshape(x.T, [5, 0, 2]), [normal(0, 3)]),
    *(
        on_both(f"transpose {p}", lambda m, x, p=p: m.transpose(x, p), [normal(2, 17, 35)])
        for p in itertools.permutations(range(3))
    ),
    on_both(
        "transpose twice",
        lambda m, x: m.transpose(m.transpose(x, [1, 2, 0]), [0, 2, 1]),
        [normal(3, 3, 3)],
    ),
    *(
        on_both(f"transpose {t}", lambda m, x: x.T, [(normal(19, 3) * 2).astype(t)])
        for t in ["bool", "int16", "int64"]
    ),
    on_both("broadcast_to", lambda m, x: m.broadcast_to(x, [2, 3, 20]), [normal(3, 1)]),
    on_both(
        "broadcast_to and reshape",
        lambda m, x: m.reshape(m.broadcast_to(x, [4, 5]), [20]),
        [normal(5)],
    ),
    on_both("squeeze", lambda m, x: m.squeeze(x, (0, -1)), [normal(1, 3, 1, 1)]),
    on_both("squeeze all", lambda m, x: m.squeeze(x), [normal(1, 3, 1)], fixed=(0,)),
    on_both("expand_dims", lambda m, x: m.expand_dims(x, (-1, 1)), [normal(2, 3)]),
    *(
        on_both(
            f"concatenate {axis}",
            lambda m, a, b, axis=axis: m.concatenate([a, a * b, b.T], axis),
            [normal(17, 17), normal(17, 17)],
        )
        for axis in [0, -1]
    ),
    on_both(
        "concatenate empty",
        lambda m, a, b: m.concatenate([a, b, a], 1),
        [normal(2, 0), normal(2, 3)],
    ),
    Case(
        "reshape_keeping",
        lambda x: [s.reshape_keeping(x, [0, -1]), s.reshape_keeping(x, [2, 0, 2, 5])],
        lambda x: [x.reshape(4, 15), x.reshape(2, 3, 2, 5)],
        [normal(4, 3, 5)],
    ),
    Case(
        "reshape_keeping a size that a run shows to be 0",
        lambda x, like: s.reshape_keeping(x, like.shape),
        lambda x, like: x.reshape(4, 6),
        [normal(4, 3, 2), normal(0, 6)],
    ),
    Case(
        "reshape_like",
        s.reshape_like,
        lambda x, like: x.reshape(like.shape),
        [normal(4, 6), normal(3, 8) > 0],
    ),
    Case(
        "flatten",
        lambda x: [s.flatten(x), s.flatten(x, 1), s.flatten(x, 0, -2)],
        lambda x: [x.flatten(), x.reshape(4, 15), x.reshape(12, 5)],
        [normal(4, 3, 5)],
    ),
    Case("flatten a scalar", s.flatten, np.ravel, [normal()]),
    on_both(
        "stack",
        lambda m, a, b: [m.stack([a, b, a], axis) for axis in [0, -1]],
        [normal(2, 19), normal(2, 19)],
    ),
    on_both("stack scalars", lambda m, a, b: m.stack([a, b]), [normal(), normal()]),
    Case(
        "interleave",
        lambda a, b: [s.interleave([a, b]), s.interleave([a, b], -1)],
        lambda a, b: [np.insert(b, range(2), a, 0), np.insert(b, range(19), a, 1)],
        [normal(2, 19), normal(2, 19)],
    ),
    Case(
        "sum_to",
        lambda x, like: [s.sum_to(x, like.shape), s.sum_to(x, [])],
        lambda x, like: [x.sum((0, 1))[None], x.sum()],
        [normal(2, 3, 19), normal(1, 19)],
    ),
    Case(
        "sum_to of nothing",
        lambda x, like: s.sum_to(x, like.shape),
        lambda x, like: np.zeros((1, 3)),
        [normal(0, 3), normal(1, 3)],
    ),
]

REFUSALS = [
    Refusal(lambda x: s.reshape_keeping(x, [6, 0]), [[6]], "0 needs an axis of float32[6]"),
    Refusal(s.reshape_like, [[2, 3], [5]], "elements (5) must equal the operand's (6)"),
    Refusal(lambda x: s.flatten(x, 1, 0), [[2, 3]], "must not come after end_axis, got 1 and 0"),
    Refusal(lambda a, b: s.stack([a, b]), [[2], [3]], "axis 0 (2 and 3) must match"),
    Refusal(lambda a, b: s.stack([a, b]), [[2], []], "one rank, got float32[2] and float32[]"),
    Refusal(lambda x: s.stack([x], 2), [[2]], "the axis must be from -2 to 1, got 2"),
    Refusal(lambda x: s.interleave([x], 1), [[2]], "the axis must be from -1 to 0, got 1"),
    Refusal(lambda x: s.sum_to(x, [2]), [[2, 3]], "axis -1 (2) must be 1 or 3"),
    Refusal(lambda x: s.reshape(x, [4, 2]), [[2, 3]], "elements (8) must equal the operand's (6)"),
    Refusal(lambda x: s.reshape(x, [-1, -1]), [[2, 3]], "at most one size may be -1"),
    Refusal(lambda x: s.reshape(x, [-2, -3]), [[2, 3]], "sizes must be 0 or more, got -2"),
    Refusal(lambda x: s.reshape(x, ["m", -1]), [["n"]], 'or of a tensor in scope, got "m"'),
    Refusal(lambda x: s.transpose(x, [0]), [[2, 3]], "must have 2 axes, got [0]"),
    Refusal(lambda x: s.broadcast_to(x, [3]), [[2, 3]], "broadcasts to [3], got [2, 3]"),
    Refusal(lambda x: s.broadcast_to(x, [2**40, 2**40]), [[1]], "exceeds 64 bits"),
    Refusal(lambda x: s.squeeze(x, 0), [[2, 3]], "a squeezed axis (2) must be 1"),
    Refusal(s.squeeze, [["n", 1]], "the axes must be given where sizes are symbolic"),
    Refusal(lambda a, b: s.concatenate([a, b]), [[2, 3], [2, 4]], "axis 1 (3 and 4) must match"),
    Refusal(lambda a, b: s.concatenate([a, b]), [[2, 3], [3]], "operands must have one rank"),
]
