"""Results of ops on float16 stay in float32 until they are stored."""

import numpy as np
import pytest
from harness import build_graph
from support import make_model, node, normal

import sartor as s

pytestmark = pytest.mark.parametrize(
    "options", [{}, {"optimize": 0}, {"device": "reference"}, {"device": "vulkan"}], ids=str
)


def run(build, arrays, options):
    graph = build_graph(build, [(array.shape, array.dtype) for array in arrays])
    inputs = {f"x{i}": array for i, array in enumerate(arrays)}
    return list(s.compile(graph, **options).run(inputs).values())


def through_moves(x):
    squares = s.concatenate([(x * x)[:, ::-1], s.where(x > 0, x * 900, x)], 1)
    moved = s.transpose(
        s.reshape(s.ensure_dtype(s.astype(squares, x.dtype), x.dtype), [2, 4, 16]), [1, 0, 2]
    )
    return s.sqrt(s.max(s.abs(s.take(moved, 1, 1)), 1))


def through_a_cast(x):
    return s.astype(s.astype(x, "float32"), "float16")[::1]


def in_a_branch(x):
    squares = x * x
    return s.cond(s.sum(squares) > 1, lambda: s.sqrt(squares), lambda: x)[0]


CHAINS = {
    "rms norm": lambda x: x / s.sqrt(s.mean(x * x, -1, keepdims=True)),
    "sum": lambda x: s.abs(x) / s.sum(s.abs(x) * 64, -1, keepdims=True),
    "underflow": lambda x: s.sqrt(s.square(x * 2**-10 * 2**-13)) * 2**13,
    "mask": lambda x: s.softmax(x / 256 + -65504 + -65504),
    "matmul": lambda x: (x @ s.transpose(x)) / 4096,
    "constants": lambda x: s.square(x.graph.constant(np.array(300, x.dtype))) / (s.abs(x) + 9),
    "moves": through_moves,
    "branch": in_a_branch,
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_is_the_float32_chain_rounded_once(name, options):
    x = (normal(4, 16) * 700).astype(np.float16)
    (actual,) = run(CHAINS[name], [x], options)
    (exact,) = run(CHAINS[name], [x.astype(np.float32)], options)
    assert actual.dtype == np.float16 and np.isfinite(exact.astype(np.float16)).all()
    np.testing.assert_allclose(actual, exact, rtol=2**-10, atol=2**-24)


def test_outputs_and_range_tests_see_the_rounded_value(options):
    def build(x):
        return [x * x, s.isinf(x * x), s.astype(through_a_cast(x * x), "float32")]

    squares, is_infinite, cast = run(build, [np.float16([300, 2])], options)
    assert (squares.tolist(), cast.tolist()) == ([np.inf, 4], [np.inf, 4])
    assert is_infinite.tolist() == [True, False]


def test_a_cache_is_read_as_it_is_stored(options):
    def build(past, x):
        present = s.concatenate([past, x / 3])
        return [present, s.astype(present, "float32")]

    stored, read = run(build, [np.float16([1, 2]), np.float16([1])], options)
    np.testing.assert_array_equal(read, stored.astype(np.float32))


def test_a_cast_rounds_and_keeps_the_range(options):
    x = np.float32([2049, 1e6, 1e-10])
    (roots,) = run(lambda x: s.astype(s.sqrt(s.astype(x, "float16")), "float32"), [x], options)
    np.testing.assert_allclose(roots, np.sqrt([2048, 1e6, 1e-10]), rtol=1e-6)


def test_an_imported_op_that_computes_in_float32(options):
    nodes = [node("ReduceSumSquare", "x", "squares"), node("Sqrt", "squares")]
    model = make_model(nodes, {"x": ([2], "float16")})
    program = s.compile(s.load(model.SerializeToString()), **options)
    assert program.run({"x": np.float16([300, 400])})["y"] == 500
