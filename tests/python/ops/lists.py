import numpy as np
from harness import Case, Refusal
from support import normal

import sartor as s

RAGGED = [normal(2, 19), normal(0, 19), normal(3, 19)]


def on_list(name, build, expected, *more):
    """The functions take a list of the ragged arrays, and then `more`."""
    return Case(
        name,
        lambda *x: build(s.make_list(x[:3]), *x[3:]),
        lambda *x: expected(list(x[:3]), *x[3:]),
        [*RAGGED, *more],
    )


def inserted(arrays, x, position):
    arrays.insert(position, x)
    return np.concatenate(arrays)


def two_pushes_onto_one_list(arrays, x):
    first, second = s.list_push(arrays, x), s.list_push(arrays, -x)
    return [s.list_concatenate(joined) for joined in [first, second, arrays]]


def reversed_by_loops(arrays):
    def move(source, target):
        rest, last = s.list_pop(source)
        return rest, s.list_push(target, last * 2)

    empty = s.list_erase(s.make_list([s.list_get(arrays, 0)]), 0)
    _, target = s.while_loop(lambda source, _: s.list_length(source) > 0, move, [arrays, empty])
    return s.list_concatenate(target)


def maybe(x, flag):
    (optional,) = s.cond(flag, lambda: s.make_optional(x), lambda: s.make_optional(x[1:] * 2))
    return s.optional_value(optional), s.has_value(optional)


CASES = [
    Case(
        "join_list",
        lambda a, b: s.join_list(s.make_list([a, b]), 1, True, [a.shape[0], 2]),
        lambda a, b: np.stack([a, b], 1),
        [normal(3), normal(3)],
    ),
    on_list("make_list", s.list_concatenate, np.concatenate),
    on_list("list_length", s.list_length, lambda arrays: np.int64(3)),
    *(on_list(f"list_get {i}", s.list_get, list.__getitem__, np.int64(i)) for i in [0, 1, -1]),
    *(
        on_list(
            f"list_insert {i}",
            lambda *x: s.list_concatenate(s.list_insert(*x)),
            inserted,
            normal(1, 19),
            np.int32(i),
        )
        for i in [0, 3, -1]
    ),
    on_list(
        "list_erase",
        lambda arrays: s.list_concatenate(s.list_erase(arrays, -3)),
        lambda arrays: np.concatenate(arrays[1:]),
    ),
    on_list(
        "list_push leaves its list unchanged",
        two_pushes_onto_one_list,
        lambda arrays, x: [np.concatenate(arrays + tail) for tail in [[x], [-x], []]],
        normal(1, 19),
    ),
    on_list("list_pop", reversed_by_loops, lambda arrays: np.concatenate(arrays[::-1]) * 2),
    *(
        Case(
            f"list_{name} {axis}",
            lambda *x, name=name, axis=axis: getattr(s, f"list_{name}")(s.make_list(x), axis),
            lambda *x, name=name, axis=axis: getattr(np, name)(x, axis),
            [normal(2, 3), normal(2, 3)],
        )
        for name in ["stack", "concatenate"]
        for axis in [0, 1, -1]
    ),
    Case("make_optional", maybe, lambda x, _: (x, True), [normal(3, 2), np.True_]),
    Case("optional_value", maybe, lambda x, _: (x[1:] * 2, True), [normal(3, 2), np.False_]),
    on_list("has_value", lambda arrays: s.has_value(s.make_optional(arrays)), lambda _: True),
]

REFUSALS = [
    Refusal(lambda x: s.make_list([x]) + 1, [[2]], "x1 must be a tensor, got list<float32[2]>"),
    Refusal(s.list_length, [[2]], "expected a list, got float32[2]"),
    Refusal(
        lambda x: s.list_push(s.make_list([x]), x > 0), [[2]], "expected float32 for x, got bool"
    ),
    Refusal(lambda x: s.make_list([s.make_list([x])]), [[2]], "a list holds tensors"),
    Refusal(
        lambda x, i: s.list_get(s.make_list([x]), i),
        [[2], ([2], "int64")],
        "the position's elements (2) must number 1",
    ),
    Refusal(lambda x: s.list_stack(s.make_list([x]), 2), [[2]], "got 2"),
    Refusal(s.has_value, [[2]], "expected an optional, got float32[2]"),
    Refusal(lambda x: s.make_optional(s.make_optional(x)), [[2]], "expected a tensor or a list"),
]
