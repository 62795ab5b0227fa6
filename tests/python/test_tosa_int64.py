"""A TOSA export computes int64 in int32 only where that is proved, or promised, to be right."""

import numpy as np
import pytest
from harness import build_graph
from support import normal, run_tool
from tosa_cases import run_exported

import sartor as s

EXTREMES = np.int64([-(2**31), -1, 0, 2**31 - 1])
TABLE = normal(9)


def graph_of(build):
    return build_graph(build, [([4], "int64")])


def doubling(x):
    return s.for_loop(0, x[0], lambda i, value: value * 2, [x])


@pytest.mark.parametrize(
    "build",
    [
        lambda x: x * 1000,
        lambda x: x + 1,
        lambda x: -x,
        lambda x: s.sum(x),
        lambda x: s.cumsum(x, 0),
        lambda x: x * x > 5,
        lambda x: s.astype(x * 1000, "float32"),
        lambda x: s.astype(s.astype(x, "int32"), "int64") * 1000,
        lambda x: s.astype(s.astype(x, "float32") * 4, "int64"),
        lambda x: s.minimum(x * 2, 7) * 0,
        lambda x: x < 2**40,
        doubling,
    ],
)
def test_what_might_overflow_is_refused(build):
    violation = s.check_graph(graph_of(build)).violations[0]
    assert "known to fit int32" in violation.rule and "--integer-bound" in violation.advice


@pytest.mark.parametrize(
    ("build", "x"),
    [
        (lambda x: s.clip(x, -5, 3_000) * 1000, EXTREMES),
        (lambda x: s.cumsum(s.astype(x != 0, "int64"), 0) * 1000, EXTREMES),
        (lambda x: s.minimum(x, 2**40), EXTREMES),
        (lambda x: s.clip(s.astype(s.astype(x, "float32") * 4, "int64"), -9, 9), EXTREMES),
        (lambda x: s.take(x.graph.constant(TABLE), x * 2 + 1, 0), np.int64([0, 3, -2, 1])),
        (lambda x: s.one_hot(x, 5), np.int64([0, 3, -2, 1])),
        (lambda x: s.for_loop(0, x[1], lambda i, _: s.reshape(i, [1]), [x[:1]]), np.arange(4) * 7),
    ],
)
def test_what_provably_fits_is_right(build, x, tmp_path):
    graph = graph_of(build)
    expected = s.compile(graph).run({"x0": x})["y0"]
    np.testing.assert_array_equal(run_exported(graph, {"x0": x}, tmp_path)["y0"], expected)


def test_the_users_bound(tmp_path):
    graph, x = graph_of(lambda x: x * 1000), np.int64([-2_000_000, 0, 1, 2_000_000])
    actual = run_exported(graph, {"x0": x}, tmp_path, integer_bound=2_000_000)["y0"]
    np.testing.assert_array_equal(actual, x * 1000)
    assert not s.check_graph(graph, integer_bound=3_000_000).ok
    with pytest.raises(s.Error, match="integer_bound must be from 0 to 2147483647, got -1"):
        s.check_graph(graph, integer_bound=-1)
    s.export_graph(graph, "onnx", tmp_path / "model.onnx")
    for flags, is_accepted in ([], False), (["--integer-bound", 100], True):
        result = run_tool("sartor", "check", tmp_path / "model.onnx", *flags)
        assert (result.returncode == 0) == is_accepted
