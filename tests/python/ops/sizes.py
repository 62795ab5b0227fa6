import numpy as np
from harness import Case, Refusal
from support import normal

import sartor as s


def ensured(x):
    s.ensure_sizes(x.graph, "at_most", x.shape[0], x.shape[1], "rows ({}) must fit columns ({})")
    return -x


def guarded(flag, x):
    def refuse():
        s.failure(x.graph, "not this way")
        return x

    return s.cond(flag, lambda: x * 2, refuse)


CASES = [
    Case(
        "sizes",
        lambda x: s.sizes(x.graph, [x.shape[0] * 2 + 1, 7, (x.shape[1] - 8) // 2]),
        lambda x: np.int64([5, 7, -3]),
        [normal(2, 3)],
    ),
    Case("iota", lambda x: s.iota(x.graph, x.shape[0] + 2), lambda x: np.arange(21), [normal(19)]),
    Case(
        "bind_sizes",
        lambda x, shape: s.reshape(x, s.bind_sizes(shape)),
        lambda x, shape: x.reshape(shape),
        [normal(2, 6), np.int32([4, 3])],
        fixed=(1,),
    ),
    Case(
        "bind_sizes negative",
        lambda x, start: x[s.bind_sizes(start, may_be_negative=True)[0] :],
        lambda x, start: x[start:],
        [normal(6), np.array(-2)],
    ),
    Case("ensure_sizes", ensured, np.negative, [normal(2, 3)]),
    Case("failure", guarded, lambda flag, x: x * 2, [np.array(True), normal(3)]),
]

REFUSALS = [
    Refusal(ensured, [[3, 2]], "rows (3) must fit columns (2)"),
    Refusal(lambda x: s.ensure_sizes(x.graph, "<", 1, 2, ""), [[]], 'equal_or_one, got "<"'),
    Refusal(lambda x: s.iota(x, 3), [[]], "expected a Graph, got Tensor"),
    Refusal(lambda x: s.iota(x.graph, "n"), [[]], "expected a symbol from the shape of an input"),
    Refusal(s.bind_sizes, [(["n"], "int64")], "expected a fixed number of integers"),
]
