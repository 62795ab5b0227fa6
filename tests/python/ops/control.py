import numpy as np
from harness import Case, Refusal
from support import normal

import sartor as s


def python_loop(condition, body, carried):
    while condition(*carried):
        carried = body(*carried)
    return carried


def loop_case(name, function, arrays):
    return Case(
        f"while_loop {name}",
        lambda *x: function(s, s.while_loop, *x),
        lambda *x: function(np, python_loop, *x),
        arrays,
    )


def recurrence(m, loop, x, w, steps):
    # Computed before the loop and last read inside it, so the arena must keep it throughout.
    captured = m.tanh(w)

    def body(i, h):
        return [i - 1, m.reshape(m.tanh(m.tanh(h @ captured) @ captured.T / 9), h.shape)]

    return loop(lambda i, h: i > 0, body, [steps, x])[1] + x


def rotation(m, loop, a, steps):
    return loop(lambda i, *_: i > 0, lambda i, a, b, c: [i - 1, b, c, a], [steps, a, a * 2, a.T.T])


def nested(m, loop, x):
    def body(total):
        return [total + loop(lambda y: m.max(y) < m.max(total), lambda y: [y * 2], [abs(x)])[0]]

    return loop(lambda total: m.sum(total) < 1000, body, [abs(x)])


def leak(x):
    inside = []
    s.while_loop(lambda v: v < 1, lambda v: inside.append(v + 1) or v, [x])
    return inside[0] * 2


CASES = [
    *(
        loop_case(f"{n} times", recurrence, [normal(3, 20), normal(20, 7), np.int64(n)])
        for n in [0, 1, 4]
    ),
    loop_case("values change places", rotation, [normal(2, 3), np.int32(4)]),
    loop_case("nested", nested, [normal(5)]),
]

REFUSALS = [
    Refusal(
        lambda x: s.while_loop(lambda v: s.sum(v) < 1, lambda v: s.concatenate([v, v]), [x]),
        [[2]],
        "the body's results must be [float32[2]], got [float32[4]]",
    ),
    Refusal(
        lambda x: s.while_loop(lambda v: v < 1, lambda v: v, [x]), [[2]], "one bool, got [bool[2]]"
    ),
    Refusal(
        lambda x: s.while_loop(lambda v: True, lambda v: v, [x]), [[]], "the condition, got bool"
    ),
    Refusal(leak, [[]], "from inside a loop"),
]
