"""Branches, loops and sequences. A loop's large size has ten times the iterations."""

from typing import Any

import sartor
from sweep.operands import MATRIX, N, Operand, count, data, ints, scalar, weights
from sweep.problems import Case, built, nodes

STEPS = 200 * N
TABLE = data(STEPS, 256)


def loop(carried: str, body: str, start: str = "x", after: str = "", **given: Operand) -> Case:
    """An ONNX Loop in which `body` computes `next` from `now`, of the type `carried`, and `i`."""
    text = f"""
        y = Loop(steps, "", {start}) <body = step (int64 i, bool go, {carried} now)
            => (bool again, {carried} next) {{ again = Identity(go) {body} }}>
        {after}"""
    return nodes(text, None, steps=count(STEPS), **given)


def fill_rows(x: sartor.Tensor) -> list[sartor.Tensor]:
    def step(i: sartor.Tensor, table: sartor.Tensor) -> sartor.Tensor:
        (row,) = sartor.bind_sizes(i)
        return sartor.slice_update(
            table, sartor.tanh(sartor.take(table, i - 1, 0)), [row], [row + sartor.Dim(1)]
        )

    return sartor.for_loop(1, x.shape[0], step, [x])


def fill_rows_in_jax(jax: Any, x: Any) -> Any:
    return jax.lax.fori_loop(1, len(x), lambda i, t: t.at[i].set(jax.numpy.tanh(t[i - 1])), x)


def add_rows(x: sartor.Tensor) -> list[sartor.Tensor]:
    def step(i: sartor.Tensor, table: sartor.Tensor) -> sartor.Tensor:
        return sartor.scatter(table, i, sartor.take(table, i - 1, 0) * 0.5, 0, "add")

    return sartor.for_loop(1, x.shape[0], step, [x])


def add_rows_in_jax(jax: Any, x: Any) -> Any:
    return jax.lax.fori_loop(1, len(x), lambda i, t: t.at[i].add(t[i - 1] * 0.5), x)


ROW = "at = Unsqueeze(i, zero) row = Gather(table, at) "
WITH_ROWS: dict[str, Any] = {"table": TABLE, "zero": ints(0)}

CASES: dict[str, Case] = {
    "If": nodes(
        """m = ReduceMax<keepdims=0>(x) c = Greater(m, limit)
           y = If(c) <then_branch = a () => (float[?, ?] p) { p = Relu(x) },
                      else_branch = b () => (float[?, ?] q) { q = Neg(x) }>""",
        x=MATRIX,
        limit=scalar(0),
    ),
    "Loop on a scalar": loop("float", "next = Cos(now)", x=data()),
    "Loop of matmuls": loop(
        "float[1, 64]", "h = MatMul(now, w) next = Cos(h)", x=data(1, 64), w=weights(64, 64)
    ),
    "Loop on a large value": loop("float[16384]", "next = Neg(now)", x=data(16384)),
    "ScatterND in a loop": loop(
        "float[?, 256]",
        ROW + "place = Unsqueeze(at, zero) r = Neg(row) next = ScatterND(now, place, r)",
        start="table",
        **WITH_ROWS,
    ),
    "Concat in a loop": loop(
        "float[?, 256]", ROW + "next = Concat<axis=0>(now, row)", x=data(1, 256), **WITH_ROWS
    ),
    "Concat of a cache in a loop": loop(
        "float[4, ?, 64]",
        ROW + "heads = Reshape(row, shape) next = Concat<axis=1>(now, heads)",
        x=data(4, 1, 64),
        shape=ints(4, 1, 64),
        **WITH_ROWS,
    ),
    "SequenceInsert in a loop": nodes(
        f"""empty = SequenceEmpty()
            rows = Loop(steps, "", empty) <body = step (int64 i, bool go, seq(float[?, ?]) now)
                => (bool again, seq(float[?, ?]) next)
                {{ again = Identity(go) {ROW} next = SequenceInsert(now, row) }}>
            y = ConcatFromSequence<axis=0>(rows)""",
        steps=count(STEPS),
        **WITH_ROWS,
    ),
    "Scan": nodes(
        """y, z = Scan(x, table) <num_scan_inputs = 1, body = step (float[256] now, float[256] row)
               => (float[256] next, float[256] out) { next = Add(now, row) out = Relu(next) }>""",
        x=data(256),
        table=TABLE,
    ),
    "SplitToSequence and back": nodes(
        "s = SplitToSequence(x) y = ConcatFromSequence<axis=0>(s)", x=data(10 * N, 2048)
    ),
    "slice_update in a loop": built(fill_rows, fill_rows_in_jax, TABLE),
    "scatter in a loop": built(add_rows, add_rows_in_jax, TABLE),
}
