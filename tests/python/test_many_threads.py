"""Kernels divide their work by the number of threads, and give the same bits for any number."""

import json
import platform

import pytest
from support import NARROW_CPU, WIDE_CPU, assert_close_in_norm, compile_guarded, normal, run_tool

import sartor as s

THREADS = [2, 5, 16, 64]


def matmul(x):
    return s.gelu(x @ normal(256, 200))


def three_matmuls(x):
    return sum(s.tanh(x @ (normal(256, 128) + i)) for i in range(1, 4))


def normed_matmul(x):
    return s.layer_norm(x @ normal(128, 64))


def convolution(filters, channels, side, **options):
    weights = normal(filters, channels, side, side)
    return lambda x: s.relu(s.conv(x, weights, pads=[side // 2] * 4, **options))


def depthwise_1d(x):
    return s.conv(x, normal(96, 1, 15), pads=[7, 7], groups=96)


# A function, the shapes that it is compiled for, and the values of the symbol "n".
CASES = {
    "matmul": (matmul, [[197, 256]], [0]),
    "symbolic matmul": (matmul, [["n", 256]], [7, 13, 49, 128, 301]),
    "batched matmul": (s.matmul, [[2, 100, 256], [2, 256, 80]], [0]),
    "joined matmul": (three_matmuls, [[130, 256]], [0]),
    "normed matmul": (normed_matmul, [[800, 128]], [0]),
    "strided convolution": (convolution(96, 64, 3, strides=[2, 2]), [[1, 64, 28, 28]], [0]),
    "grouped convolution": (convolution(128, 64, 3, groups=2), [[1, 128, 14, 14]], [0]),
    "winograd": (convolution(128, 64, 3), [[1, 64, 28, 28]], [0]),
    "symbolic winograd": (convolution(64, 64, 3), [[1, 64, "n", 40]], [9, 33]),
    "run-time winograd": (s.conv, [[4, 64, 26, 26], [96, 64, 3, 3]], [0]),
    "long depthwise": (depthwise_1d, [[1, 96, 1000]], [0]),
    "symbolic depthwise": (depthwise_1d, [[1, 96, "n"]], [5, 100, 1001]),
}
TARGETS = [(NARROW_CPU, "exact"), ("native", "fast")]
if platform.machine() == "x86_64":
    TARGETS += [(WIDE_CPU, "exact"), ("test:amx-tiles", "fast")]


def graph_of(function, shapes):
    g = s.Graph()
    g.output("y", function(*(g.input(f"x{i}", shape) for i, shape in enumerate(shapes))))
    return g


def inputs_of(shapes, n):
    sizes = [[n if size == "n" else size for size in shape] for shape in shapes]
    return {f"x{i}": normal(*shape) for i, shape in enumerate(sizes)}


@pytest.mark.parametrize(("cpu", "precision"), TARGETS)
@pytest.mark.parametrize("name", CASES)
def test_bits_do_not_depend_on_the_threads(name, cpu, precision, tmp_path, monkeypatch):
    function, shapes, sizes = CASES[name]
    alone = compile_guarded(
        graph_of(function, shapes), "end", cpu=cpu, precision=precision, threads=1
    )
    alone.save(tmp_path / "case.sartor")
    cases = [inputs_of(shapes, n) for n in sizes]
    expected = [alone.run(inputs)["y"].tobytes() for inputs in cases]
    # Guard pages also fill each result with NaN, which shows any row that no block covers.
    monkeypatch.setenv("SARTOR_GUARD", "end")
    for threads in THREADS:
        shared = s.load_program(tmp_path / "case.sartor", threads=threads)
        assert [shared.run(inputs)["y"].tobytes() for inputs in cases] == expected


@pytest.mark.parametrize("name", ["long depthwise", "symbolic depthwise"])
def test_segments_cover_a_long_row(name):
    function, shapes, sizes = CASES[name]
    graph = graph_of(function, shapes)
    program, reference = compile_guarded(graph, "end"), s.compile(graph, device="reference")
    for n in sizes:
        inputs = inputs_of(shapes, n)
        assert_close_in_norm(program.run(inputs)["y"], reference.run(inputs)["y"], 1e-5)


@pytest.mark.parametrize(
    "name", ["matmul", "joined matmul", "normed matmul", "strided convolution", "winograd"]
)
def test_many_threads_get_more_work_items(name, tmp_path):
    function, shapes, _ = CASES[name]
    s.compile(graph_of(function, shapes), cpu=NARROW_CPU).save(tmp_path / "case.sartor")
    flags = ["--seconds", 0, "--simulate-threads", "2,64", "--json"]
    report = json.loads(run_tool("sartor", "bench", tmp_path / "case.sartor", *flags).stdout)
    few, many = (
        next(kernel for kernel in run["kernels"] if kernel["method"] != "loop")
        for run in report["simulation"]
    )
    assert few["work_items"] < many["work_items"]
    assert many["threads"] > 32
