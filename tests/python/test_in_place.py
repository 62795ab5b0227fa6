"""Scatters, slice updates and appends reuse their operand's memory, and no result shows it."""

import time

import numpy as np
import onnx
import pytest
from support import assert_close, compile_guarded, make_model, normal, run_onnxruntime

import sartor as s

ROWS, COLUMNS = 6, 5


def set_row(x, i, row):
    (at,) = s.bind_sizes(i)
    return s.slice_update(x, row, [at], [at + 1])


def set_element(x, i, value):
    return s.scatter_nd(x, s.reshape(s.stack([i, i % COLUMNS]), [1, 2]), s.reshape(value, [1]))


def append(x, row, axis=0):
    return s.concatenate([x, s.expand_dims(row, axis)], axis)


def either(i, when_even, when_odd):
    return s.cond(s.equal(i % 2, 0), when_even, when_odd)


def repeat(x, step):
    return s.for_loop(0, 2, step, [x])[0]


# Each gives the next a and b from the iteration, a, b, and a tensor from outside the loop.
BODIES = {
    "a row from the last": lambda i, a, b, x: [s.scatter(a, i, s.take(a, i - 1, 0) * 2, 0), b],
    "rows from a view of themselves": lambda i, a, b, x: [
        s.slice_update(a, a[:-1], [1], [ROWS]),
        b,
    ],
    "rows from a view of a function of themselves": lambda i, a, b, x: [
        s.slice_update(a, (a * 2)[:-1], [1], [ROWS]),
        set_row(b, i, s.tanh(s.take(b, i - 1, 0))),
    ],
    "rows reversed": lambda i, a, b, x: [s.scatter(a, s.iota(x.graph, ROWS), a[::-1], 0), b],
    "added to itself": lambda i, a, b, x: [
        s.scatter(a, s.iota(x.graph, ROWS)[::-1], a, 0, "add"),
        b,
    ],
    "elements": lambda i, a, b, x: [set_element(a, i, s.sum(a)), set_element(b, i, a[1, 1])],
    "the old value read later": lambda i, a, b, x: [set_row(a, i, x[0]), b + s.sum(a, 0)],
    "both values read later": lambda i, a, b, x: [n := set_row(a, i, x[0]), b + n * a],
    "the old value carried on": lambda i, a, b, x: [set_row(a, i, b[0] + 1), a],
    "swapped": lambda i, a, b, x: [set_row(b, i, a[0]), set_row(a, i, x[1])],
    "each from the other": lambda i, a, b, x: [set_row(a, i, b[1]), set_row(b, i, a[1])],
    "two versions": lambda i, a, b, x: [set_row(a, i, x[0]), set_row(a, i, x[1])],
    "one value twice": lambda i, a, b, x: [set_row(set_row(a, i, b[2]), i + 1, x[3])] * 2,
    "a tensor from outside": lambda i, a, b, x: [set_row(x, i, a[0] + 1), b + a],
    "in a branch": lambda i, a, b, x: either(i, lambda: [set_row(a, i, b[0]), b], lambda: [a, b]),
    "swapped in a branch": lambda i, a, b, x: either(
        i, lambda: [set_row(a, i, x[0]), b], lambda: [set_row(b, i, x[1]), a]
    ),
    "replaced in a branch": lambda i, a, b, x: either(
        i, lambda: [set_row(a, i, x[0]), b], lambda: [b * 2, a + 1]
    ),
    "read after a branch": lambda i, a, b, x: [
        n := either(i, lambda: set_row(a, i, x[0]), lambda: a)[0],
        b + n * a,
    ],
    "in an inner loop": lambda i, a, b, x: [repeat(a, lambda j, c: set_row(c, i + j, c[0] + 1)), b],
    "captured by an inner loop": lambda i, a, b, x: [
        repeat(a, lambda j, c: set_row(c, j, a[0] + s.take(a, j, 0))),
        b,
    ],
    "elementwise": lambda i, a, b, x: [a * 2 + b, b - s.sum(a)],
    "appended": lambda i, a, b, x: [append(a, a[-1] + 1), b + s.sum(a, 0)],
    "appended to itself": lambda i, a, b, x: [s.concatenate([a, a]), b],
    "appended twice over": lambda i, a, b, x: [append(a, x[0]), append(a, b[-1] * 2)],
    "appended and updated": lambda i, a, b, x: [
        n := set_row(append(a, x[0]), i, x[1]),
        b + n[0] * a[0],
    ],
    "appended in a branch": lambda i, a, b, x: [
        either(i, lambda: append(a, a[0]), lambda: a)[0],
        b,
    ],
    "appended in an inner loop": lambda i, a, b, x: [repeat(a, lambda j, c: append(c, c[-2])), b],
    "columns appended": lambda i, a, b, x: [
        n := append(append(a, a[:, -1] + 1, 1), b[:, 0], 1),
        b + n @ s.transpose(n)[:, :COLUMNS] / 64,
    ],
    "columns appended in an inner loop": lambda i, a, b, x: [
        repeat(a, lambda j, c: append(c, c[:, -2] + a[:, 0], 1)),
        b,
    ],
    "rows and columns appended": lambda i, a, b, x: [append(n := append(a, a[0]), n[:, 1], 1), b],
    "prepended": lambda i, a, b, x: [s.concatenate([a[:1] + 1, a]), b],
}


def looping(body, dtype="float32", rows=ROWS):
    graph = s.Graph()
    x = graph.input("x", [rows, COLUMNS], dtype)
    steps = graph.input("steps", [], "int64")
    start = x + 1
    a, b = s.for_loop(0, steps, lambda i, a, b: body(i, a, b, start), [start, x * 2])
    graph.output("a", a)
    graph.output("b", s.flip(b))
    return graph


def check_against_interpreter(graph, x):
    reference = s.compile(graph, device="reference")
    original = x.copy()
    for program in s.compile(graph), compile_guarded(graph, "end", optimize=0):
        for steps in 5, 0, 3:
            inputs = {"x": x, "steps": steps}
            for name, expected in reference.run(inputs).items():
                assert_close(program.run(inputs)[name], expected, 1e-5, cancels=True)
    np.testing.assert_array_equal(x, original)


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_a_loop_reads_the_values_as_they_were(body):
    check_against_interpreter(looping(body), normal(ROWS, COLUMNS))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8"])
@pytest.mark.parametrize("name", ["a row from the last", "swapped", "appended to itself"])
def test_other_element_types(name, dtype):
    graph = looping(BODIES[name], dtype, rows="rows")
    x = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS) % 3
    check_against_interpreter(graph, x.astype(graph.inputs["x"].dtype))


def test_an_update_outside_a_loop_spares_inputs_and_outputs():
    graph = s.Graph()
    x, i = graph.input("x", [ROWS, COLUMNS]), graph.input("steps", [], "int64")
    first = set_row(x, i, x[0] * 2)
    second = set_row(set_row(first, i // 2, x[1] + 1), i // 3, x[2] + 2)
    (chosen,) = either(i, lambda: second * 2, lambda: set_row(second, i, x[3]))
    graph.output("first", first)
    graph.output("chosen", chosen)
    graph.output("last", set_row(chosen, i, x[4]) + 1)
    check_against_interpreter(graph, normal(ROWS, COLUMNS))


def test_an_onnx_decoder_appends_to_its_cache_and_attends_to_it():
    text = """case () => () {
        cache, y = Loop(steps, "", past, x) <body = step (int64 i, bool go, float[?, ?, ?, ?] keys,
                float[?, ?, ?, ?] q) => (bool again, float[?, ?, ?, ?] more, float[?, ?, ?, ?] h) {
            again = Identity(go)
            more = Concat<axis=2>(keys, q)
            turned = Transpose<perm=[0, 1, 3, 2]>(more)
            scores = MatMul(q, turned)
            shares = Softmax(scores)
            mixed = MatMul(shares, more)
            h = Sin(mixed)
        }> }"""
    ports = {"steps": ([], "int64"), "past": [2, 3, "length", 16], "x": [2, 3, 1, 16]}
    model = make_model(onnx.parser.parse_graph(text).node, ports, ["cache", "y"])
    program = s.compile(s.load(model.SerializeToString()))
    for length, steps in (0, 40), (7, 3):
        inputs = {
            "steps": np.array(steps),
            "past": normal(2, 3, length, 16),
            "x": normal(2, 3, 1, 16),
        }
        expected = run_onnxruntime(model, inputs)
        for actual, wanted in zip(program.run(inputs).values(), expected, strict=True):
            assert_close(actual, wanted, 1e-4, cancels=True)


LINEAR = ["a row from the last", "in a branch", "in an inner loop"]
SMALL_UPDATES = {name: BODIES[name] for name in LINEAR} | {
    "elements": lambda i, a, b, x: [set_element(a, i, a[0, 0] + 1), b],
    "the old value read later": lambda i, a, b, x: [set_row(a, i, x[0]), set_row(b, i, a[1])],
    "appended": lambda i, a, b, x: [append(a, a[-1] + 1), b],
    "appended in a branch": BODIES["appended in a branch"],
    "appended along the last axis": lambda i, a, b, x: [a, append(b, b[:, -1] + 1, 1)],
}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", SMALL_UPDATES)
def test_an_iteration_does_not_copy_the_carried_tensor(name, dtype):
    """With copies, 1,000 iterations would take hundreds of times as long as one."""
    graph = s.Graph()
    x, steps = graph.input("x", [400_000, COLUMNS], dtype), graph.input("steps", [], "int64")
    start = [x, s.transpose(x) if "last axis" in name else x]
    a, b = s.for_loop(0, steps, lambda i, a, b: SMALL_UPDATES[name](i, a, b, x), start)
    graph.output("y", a[-1, -1] + b[-1, -1])
    program, values = s.compile(graph, threads=1), np.ones((400_000, COLUMNS), dtype)

    def seconds(count):
        started = time.thread_time()
        program.run({"x": values, "steps": count})
        return time.thread_time() - started

    assert min(seconds(1000) for _ in range(3)) < 30 * min(seconds(1) for _ in range(3))


def scattering(shape, axis, index_type):
    graph = s.Graph()
    table = graph.variable("table", np.zeros(shape, np.float32))
    graph.assign(table, s.scatter(table, graph.input("at", ["n"], index_type), 1, axis, "add"))
    graph.output("picked", s.take(table, graph.input("pick", [], "int64"), axis))
    return s.compile(graph)


@pytest.mark.parametrize(
    ("shape", "axis", "index_type"), [((300, 16), 0, "int64"), ((3, 300, 2, 4), 1, "int32")]
)
def test_a_scatter_into_a_variable_is_undone_if_the_run_fails(shape, axis, index_type):
    program = scattering(shape, axis, index_type)
    assert [kernel.method for kernel in program.placement()].count("scatter_update") == 1
    expected = np.zeros(shape, np.float32)
    np.add.at(np.moveaxis(expected, axis, 0), [5, -1, 5], 1)
    program.run({"at": np.array([5, -1, 5], index_type), "pick": 0})
    for at, pick in ([5, 7, -2, 5], 300), ([9, 300, 5], 0), ([-301], 0):
        with pytest.raises(s.Error, match="out of range"):
            program.run({"at": np.array(at, index_type), "pick": pick})
        np.testing.assert_array_equal(program.variable("table"), expected)
    clone = program.clone()
    program.run({"at": np.array([5], index_type), "pick": 0})
    np.testing.assert_array_equal(clone.variable("table"), expected)
    assert program.variable("table").max() == 3
