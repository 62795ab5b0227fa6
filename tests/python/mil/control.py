"""Branches, loops and lists."""

import numpy as np
from mil_programs import Case, ints, mb
from single_nodes import floats
from support import normal

X = normal(4, 3)


def branch(x, sign):
    is_positive = mb.squeeze(x=mb.greater(x=sign, y=0.0))
    return mb.cond(pred=is_positive, _true_fn=lambda: mb.tanh(x=x), _false_fn=lambda: mb.abs(x=x))


def doubled_until(x, limit):
    def goes_on(count, y):
        return mb.less(x=mb.reduce_max(x=y), y=mb.squeeze(x=limit))

    def body(count, y):
        return mb.add(x=count, y=1), mb.mul(x=y, y=2.0)

    return mb.while_loop(_cond=goes_on, _body=body, loop_vars=(ints(0), x))


def rows_as_list(x, places):
    return mb.list_scatter(ls=mb.make_list(init_length=2, elem_shape=(3,)), indices=places, value=x)


def listed(op, build, expected):
    """The list has the rows of x at 3, 0, 5 and 1, and zeros between."""

    def all_rows(x, places):
        rows = np.zeros((6, 3))
        rows[places] = x
        return expected(rows)

    return Case(
        op, lambda *x: build(rows_as_list(*x)), all_rows, [X, ints(3, 0, 5, 1)], flexible=()
    )


def gathered(rows, *places):
    return mb.list_gather(ls=rows, indices=ints(*places))


def written_in_a_loop(x):
    def body(i, rows):
        row = mb.gather(x=x, indices=i)
        return mb.add(x=i, y=1), mb.list_write(ls=rows, index=mb.sub(x=3, y=i), value=row)

    empty = mb.make_list(init_length=1, elem_shape=(3,))
    _, rows = mb.while_loop(_cond=lambda i, _: mb.less(x=i, y=4), _body=body, loop_vars=(0, empty))
    return gathered(rows, 0, 1, 2, 3)


CASES = [
    Case("cond", branch, lambda x, _: np.tanh(x), [X, floats(1)]),
    Case("cond", branch, lambda x, _: np.abs(x), [X, floats(-1)]),
    Case("while_loop", doubled_until, lambda x, _: [[4], x * 16], [floats(1, 3, -2), floats(40)]),
    Case("while_loop", doubled_until, lambda x, _: [[0], x], [floats(1, 3, -2), floats(0)]),
    listed("make_list", lambda rows: gathered(rows, 2, 4), lambda rows: rows[[2, 4]]),
    listed("list_scatter", lambda rows: gathered(rows, *range(6)), lambda rows: rows),
    listed("list_gather", lambda rows: gathered(rows, 5, 0, 5), lambda rows: rows[[5, 0, 5]]),
    listed("list_read", lambda rows: mb.list_read(ls=rows, index=3), lambda rows: rows[3]),
    listed("list_length", lambda rows: mb.list_length(ls=rows), len),
    Case("list_write", written_in_a_loop, lambda x: x[::-1], [X]),
]
