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


def grow(m, loop, x, steps):
    """The rows double, and two values swap their lengths."""

    def body(i, rows, a, b):
        return [i - 1, m.concatenate([rows, m.tanh(rows @ x.T) @ x / 9]), b, m.concatenate([a, b])]

    _, rows, a, b = loop(lambda i, *_: i > 0, body, [steps, x, x[0], x[0, :1]])
    return rows * 2, a, b, m.sum(b) + rows[-1]


def shrink(m, loop, x):
    return loop(lambda v: m.sum(abs(v)) > 3, lambda v: [v[1:] * 0.9], [x])


def python_cond(predicate, when_true, when_false):
    return when_true() if predicate else when_false()


def cond_case(name, function, arrays):
    return Case(
        f"cond {name}",
        lambda *x: function(s, s.cond, *x),
        lambda *x: function(np, python_cond, *x),
        arrays,
    )


def other_shapes(m, cond, x, flag):
    captured = m.tanh(x)
    a, b = cond(flag, lambda: [captured.T, x], lambda: [m.concatenate([x, captured]), -x])
    return a + 1, b * x, m.sum(a, 0)


def only_the_taken_branch_runs(m, cond, x, index):
    return cond(index < x.shape[0], lambda: [m.take(x, index, 0)], lambda: [m.sum(x, 0)])


def branches_in_a_loop(m, loop, x):
    cond = s.cond if m is s else python_cond

    def body(v):
        return cond(m.sum(v) > 0, lambda: [m.concatenate([v, -abs(v) - 1])], lambda: [abs(v)[1:]])

    return loop(lambda v: m.sum(v * 0 + 1) < 40, body, [abs(x)])


def counted(lower, upper):
    return Case(
        f"for_loop {lower} {upper}",
        lambda x, n: s.for_loop(lower, n, lambda i, v: v * 0.5 + s.take(x, i, 0), [x[0] * 0]),
        lambda x, n: sum((x[i] * 0.5 ** (n - 1 - i) for i in range(lower, n)), x[0] * 0),
        [normal(5, 19), np.int32(upper)],
    )


def leak_size(x):
    inside = []

    def branch():
        inside.append(s.while_loop(lambda v: s.sum(v) < 9, lambda v: s.tile(v, [2]), [x])[0].shape)
        return x

    s.cond(s.sum(x) > 0, branch, lambda: x)
    return s.reshape(x, inside[0])


def leak(x):
    inside = []
    s.while_loop(lambda v: v < 1, lambda v: inside.append(v + 1) or v, [x])
    return inside[0] * 2


CANCELLING = ("cond shapes", "for_loop", "while_loop")
CASES = [
    *(
        loop_case(f"{n} times", recurrence, [normal(3, 20), normal(20, 7), np.int64(n)])
        for n in [0, 1, 4]
    ),
    loop_case("values change places", rotation, [normal(2, 3), np.int32(4)]),
    loop_case("nested", nested, [normal(5)]),
    *(loop_case(f"growing {n} times", grow, [normal(3, 17), np.int64(n)]) for n in [0, 1, 5]),
    loop_case("shrinking", shrink, [normal(37)]),
    loop_case("with branches", branches_in_a_loop, [normal(3)]),
    *(cond_case(f"shapes {f}", other_shapes, [normal(3, 18), np.bool_(f)]) for f in [True, False]),
    *(
        cond_case(f"at {i}", only_the_taken_branch_runs, [normal(3, 4), np.int64(i)])
        for i in [2, 3]
    ),
    *(counted(*bounds) for bounds in [(0, 5), (2, 4), (3, 1), (-2, 1)]),
]

REFUSALS = [
    Refusal(
        lambda x: s.while_loop(lambda v: s.sum(v) < 1, lambda v: s.stack([v, v]), [x]),
        [[2]],
        "the body's results must be [float32[2]], got [float32[2, 2]]",
    ),
    Refusal(
        lambda x: s.while_loop(lambda v: v < 1, lambda v: v > 0, [x]),
        [[]],
        "the values must agree in type, got float32[] and bool[]",
    ),
    Refusal(lambda x: s.cond(x, lambda: x, lambda: x), [[]], "predicate must hold bools"),
    Refusal(lambda x: s.cond(x > 0, lambda: x, lambda: x), [[2]], "one bool, got [bool[2]]"),
    Refusal(lambda x: s.cond(x > 0, lambda: x, lambda: [x, x]), [[]], "equally many values"),
    Refusal(lambda x: s.for_loop(0, x, lambda i, v: v, [x]), [[]], "an integer, got float32[]"),
    Refusal(leak_size, [[2]], "or of a tensor in scope"),
    Refusal(
        lambda x: s.while_loop(lambda v: v < 1, lambda v: v, [x]), [[2]], "one bool, got [bool[2]]"
    ),
    Refusal(
        lambda x: s.while_loop(lambda v: True, lambda v: v, [x]), [[]], "the condition, got bool"
    ),
    Refusal(leak, [[]], "from inside a loop"),
]
