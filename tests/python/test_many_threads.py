"""Kernels divide their work by the number of threads, and give the same bits for any number."""

import json
import platform

import numpy as np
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


def causal_attention(q, k, v):
    return s.attention(q, k, v, causal=True)


def uneven_attention(q, k, v):
    """The vectors of one block would each decide otherwise on skipping and on rounding."""
    mask, gains = np.zeros((128, 300), "float32"), np.ones((128, 1), "float32")
    mask[:, 96:192] = mask[70] = mask[:8, 192:] = np.finfo("float32").min
    gains[3] = 100
    spoiled = np.zeros((300, 1), "float32")
    spoiled[100] = np.nan
    return s.attention(q * gains, k, v + spoiled, mask)


def staged_attention(q, k, v):
    return s.tanh(s.softmax(q @ s.transpose(k, [0, 1, 3, 2]) / 8) * 9) @ v


def inverted_residual(channels, stride=1, side=3, expands=True, projects=True):
    def build(x):
        x = convolution(192, channels, 1)(x) if expands else x
        weights, pads = normal(192, 1, side, side), [side // 2] * 4
        x = s.relu(s.conv(x, weights, strides=[stride] * 2, pads=pads, groups=192))
        return convolution(40, 192, 1)(x) if projects else x

    return build


HEAD = [1, 2, 300, 64]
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
    "attention": (s.attention, [[1, 2, 150, 64], HEAD, HEAD], [0]),
    "causal attention": (causal_attention, [[1, 2, "n", 64]] * 3, [9, 64, 150]),
    "uneven attention": (uneven_attention, [[1, 2, 128, 64], HEAD, HEAD], [0]),
    "staged attention": (staged_attention, [[1, 2, 125, 64], HEAD, HEAD], [0]),
    "symbolic staged attention": (staged_attention, [[1, 2, "n", 64], HEAD, HEAD], [1, 13, 100]),
    "depth first": (inverted_residual(64), [[1, 64, 10, 101]], [0]),
    "strided depth first": (inverted_residual(16, 2, 5, projects=False), [[1, 16, 11, 99]], [0]),
    "depth first of two": (inverted_residual(192, expands=False), [[1, 192, 10, 101]], [0]),
    "symbolic depth first": (inverted_residual(64, 2), [[1, 64, 10, "n"]], [1, 19, 131]),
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


@pytest.mark.parametrize("name", [name for name in CASES if "depth" in name])
def test_segments_cover_a_long_row(name):
    function, shapes, sizes = CASES[name]
    graph = graph_of(function, shapes)
    program, reference = compile_guarded(graph, "end"), s.compile(graph, device="reference")
    for n in sizes:
        inputs = inputs_of(shapes, n)
        assert_close_in_norm(program.run(inputs)["y"], reference.run(inputs)["y"], 1e-5)


def simulated_kernels(name, cpu, tmp_path):
    """The case's main kernel on 2 and on 64 threads."""
    function, shapes, _ = CASES[name]
    s.compile(graph_of(function, shapes), cpu=cpu).save(tmp_path / "case.sartor")
    flags = ["--seconds", 0, "--simulate-threads", "2,64", "--json"]
    report = json.loads(run_tool("sartor", "bench", tmp_path / "case.sartor", *flags).stdout)
    return (
        next(kernel for kernel in run["kernels"] if kernel["method"] != "loop")
        for run in report["simulation"]
    )


@pytest.mark.parametrize(
    "name", ["matmul", "joined matmul", "normed matmul", "strided convolution", "winograd"]
)
def test_many_threads_get_more_work_items(name, tmp_path):
    few, many = simulated_kernels(name, NARROW_CPU, tmp_path)
    assert few["work_items"] < many["work_items"]
    assert many["threads"] > 32


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs the wide test target")
@pytest.mark.parametrize(
    "name", ["attention", "staged attention", "depth first", "strided depth first"]
)
def test_many_threads_divide_a_block_that_two_keep_whole(name, tmp_path):
    few, many = simulated_kernels(name, WIDE_CPU, tmp_path)
    assert many["work_items"] >= 4 * few["work_items"]
