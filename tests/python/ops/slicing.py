import numpy as np
from harness import Case, Refusal, on_both
from support import normal

import sartor as s

KEYS = [
    np.s_[-1],
    np.s_[None, ..., 2, None],
    np.s_[::-1, -2, 1::3],
    np.s_[1:, :0, 10**30 : -(10**30) : -2],
    np.s_[1, 2, 3],
    (),
]


def update_case(name, key, update_shape):
    def updated(x, update):
        x = x.copy()
        x[key] = update
        return x

    bounds = [[getattr(part, bound) for part in key] for bound in ["start", "stop"]]
    steps = [part.step or 1 for part in key]
    return Case(
        f"slice_update {name}",
        lambda x, update: s.slice_update(x, update, *bounds, steps=steps),
        updated,
        [normal(4, 21), normal(*update_shape)],
    )


CASES = [
    on_both("strided_slice by brackets", lambda m, x: [x[key] for key in KEYS], [normal(3, 4, 19)]),
    on_both(
        "strided_slice by sizes",
        lambda m, x, y: [x[y.shape[0]], x[: y.shape[0], 0 - y.shape[0]]],
        [normal(4, 19), normal(2)],
    ),
    Case(
        "strided_slice with masks",
        lambda x: s.strided_slice(x, [9, 1, 0], [0, 0, 9], [-1, 1, 2], 0b001, 0b100, 0b010),
        lambda x: x[:0:-1, 1, 0::2],
        [normal(3, 4, 19)],
    ),
    update_case("block", np.s_[1:3, -19:99], (2, 19)),
    update_case("steps", np.s_[3:0:-2, 2:21:3], (7,)),
    update_case("huge step", np.s_[2 : 4 : 2**40, 5 : 0 : -(2**40)], ()),
    update_case("nothing", np.s_[0:4, 3:9:-2], (4, 0)),
]

REFUSALS = [
    Refusal(lambda x: x[2], [[2]], "the index for axis 0 (2) must be 1 at most"),
    Refusal(lambda x: x[:, -4], [[2, 3]], "the index for axis 1 must be -3 or more, got -4"),
    Refusal(lambda x: x[0, 0], [[2]], "expected 1 indices at most for float32[2], got 2"),
    Refusal(lambda x: x[..., ...], [[2]], "expected one ellipsis at most, got 2"),
    Refusal(lambda x: x[::0], [[2]], "steps must not be 0, got [0]"),
    Refusal(lambda x: x[:: x.shape[0]], [["n"]], "expected ints as steps"),
    Refusal(lambda x: x[x], [[2]], "as indices, got Tensor; `take` picks by a tensor"),
    Refusal(lambda x: x[True], [[2]], "as indices, got bool"),
    Refusal(lambda x: s.strided_slice(x, [0], []), [[2]], "ends must have 1 entries, got []"),
    Refusal(lambda x: s.strided_slice(x, [0] * 64, [0] * 64), [[2]], "63 items at most, got 64"),
    Refusal(lambda x: s.strided_slice(x, [0], [1], end_mask=2), [[2]], "1 bits at most, got 2"),
    Refusal(
        lambda x: s.strided_slice(x, [0], [1], squeeze_mask=1, new_axis_mask=1),
        [[2]],
        "an item must be of one kind, got several for item 0",
    ),
    Refusal(lambda x, y: s.slice_update(x, y, [1], [3]), [[4], [3]], "(3) must be 1 or 2"),
]
