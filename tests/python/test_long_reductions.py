"""Reductions and scans that are long enough to be split among threads."""

import numpy as np
import pytest
from harness import build_graph
from kernel_checks import check_on_every_target
from support import NARROW_CPU, assert_close, compile_guarded, integers, make_model, node, normal

import sartor as s


def check(build, exact, arrays):
    """Static and symbolic. The symbolic program also runs on a corner too small to be split."""
    static = build_graph(build, [(a.shape, a.dtype) for a in arrays])
    symbolic = build_graph(build, [(list("abcd"[: a.ndim]), a.dtype) for a in arrays])
    corners = [a[(slice(3),) * a.ndim].copy() for a in arrays]
    for program, runs in [
        (compile_guarded(static, "end", threads=3), [arrays]),
        (compile_guarded(symbolic, "end", cpu=NARROW_CPU, threads=2), [arrays, corners]),
    ]:
        for run in runs:
            results = program.run({f"x{i}": a for i, a in enumerate(run)}).values()
            for actual, wanted in zip(results, exact(*run), strict=True):
                assert_close(actual, wanted, 1.2e-7)


def operands(shape):
    """Floats whose sums float64 holds exactly, floats with a NaN, and odd integers."""
    x = np.rint(normal(*shape) * 2**20)
    holed = x.copy()
    holed.flat[x.size * 2 // 3] = np.nan
    return [x, holed, integers("int32", *shape) | 1]


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ([70_001], (0,)),
        ([3, 41_000], (1,)),
        ([40, 3, 1001], (0, 2)),
        ([1030, 403], (0,)),
        ([2, 3001, 5], (1,)),
        ([600, 1100], (0,)),
        ([3, 90, 128], (1,)),
    ],
)
def test_reductions(shape, axes):
    def build(x, holed, odd):
        return [s.sum(x, axes) * 2, s.max(holed, axes), s.min(x, axes), s.prod(odd, axes)]

    def exact(x, holed, odd):
        total = np.float32(x.sum(axes, np.float64) * 2)
        return [total, holed.max(axes), x.min(axes), odd.prod(axes, np.int32)]

    check(build, exact, operands(shape))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"), [([50_001], 0), ([3, 13_000], 1), ([2, 8300, 5], 1), ([12_345, 37], 0)]
)
def test_scans(shape, axis, reverse):
    def build(x, holed, odd):
        return [
            s.cumsum(x, axis, reverse=reverse),
            s.cummax(holed, axis, reverse=reverse),
            s.cumprod(odd, axis, reverse=reverse),
            s.cumsum(odd, axis, exclusive=True, reverse=reverse),
        ]

    def running(ufunc, x):
        turn = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
        return turn(ufunc.accumulate(turn(x), axis, x.dtype))

    def exact(x, holed, odd):
        return [
            np.float32(running(np.add, np.float64(x))),
            running(np.maximum, holed),
            running(np.multiply, odd),
            running(np.add, odd) - odd,
        ]

    check(build, exact, operands(shape))


def test_float_products_and_float64_sums_keep_their_order():
    factors = np.full(20_000, 2, np.float32)
    factors[0] = 0
    terms = normal(20_000, dtype="float64")
    specs = [(factors.shape,), (terms.shape, "float64")]
    graph = build_graph(lambda x, y: [s.cumprod(x), s.cumsum(y)], specs)
    products, sums = s.compile(graph).run({"x0": factors, "x1": terms}).values()
    np.testing.assert_array_equal(products, 0)
    np.testing.assert_array_equal(sums, np.cumsum(terms))


def test_the_bits_do_not_depend_on_the_threads(tmp_path):
    nodes = [
        node("ReduceSum", "x", "total"),
        node("ReduceMean", "x first", "means"),
        node("CumSum", "x axis", "running"),
        node("Add", "total means", "shift"),
        node("Add", "running shift"),
    ]
    weights = {"first": np.array([0]), "axis": np.array(0)}
    model = make_model(nodes, {"x": [9000, 20]}, weights=weights)
    # ONNX Runtime sums in float32, which is exact for these.
    check_on_every_target(model, [{"x": np.rint(normal(9000, 20) * 8)}], tmp_path)
    graph = build_graph(lambda x: [s.sum(x), s.sum(x, 0)], [([9000, 20], "float64")])
    inputs = {"x0": normal(9000, 20, dtype="float64")}
    alone, shared = (s.compile(graph, threads=n).run(inputs).values() for n in (1, 5))
    assert [y.tobytes() for y in alone] == [y.tobytes() for y in shared]
