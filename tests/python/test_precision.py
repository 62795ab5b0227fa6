"""precision="fast" keeps to its error bound, on every x86 target."""

import json
import platform

import numpy as np
import onnx
import pytest
from support import NARROW_CPU, WIDE_CPU, compile_guarded, make_model, node, normal, run_tool

import sartor as s

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="int16 is for x86")

INT16_BOUND = 2.0**-11
TYPICAL_ERROR = 3e-4


def fast_programs(graph, rounds=True):
    settings = [{"threads": 1}, {"threads": 3}, {"cpu": NARROW_CPU}, {"cpu": WIDE_CPU}]
    programs = [
        compile_guarded(graph, "start" if i == 1 else "end", precision="fast", **each)
        for i, each in enumerate(settings)
    ]
    for program in programs:
        assert any(k.arithmetic == "int16" for k in program.placement()) == rounds
    return programs


def results_of(programs, inputs, output="y"):
    results = [program.run(inputs)[output] for program in programs]
    assert results[0].tobytes() == results[1].tobytes()
    return results[1:]


def relative_rms(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def by_constant(w, rows="m"):
    g = s.Graph()
    g.output("y", g.input("x", [rows, len(w)]) @ w)
    return g


def balance_of(w):
    columns = np.linalg.norm(w.astype(np.float64), axis=0)
    return np.linalg.norm(w / columns, axis=1)


def check_bound(y, x, w, balance):
    x, w = x.astype(np.float64), w.astype(np.float64)
    norms = np.outer(np.linalg.norm(x * balance, axis=1), np.linalg.norm(w.T / balance, axis=1))
    assert (abs(y - x @ w) <= INT16_BOUND * norms).all()


@pytest.mark.parametrize(("k", "n"), [(64, 64), (65, 70), (147, 64), (700, 130), (1152, 600)])
def test_constant_weights_at_any_number_of_rows(k, n):
    w = normal(k, n)
    programs = fast_programs(by_constant(w))
    for rows in [0, 1, 5, 17, 131, 300]:
        x = normal(rows, k)
        for y in results_of(programs, {"x": x}):
            check_bound(y, x, w, balance_of(w))
            assert rows == 0 or relative_rms(y, x.astype(np.float64) @ w) < TYPICAL_ERROR


def test_a_row_does_not_depend_on_its_batch():
    w, x = normal(1024, 1024), normal(70, 1024)
    for program in fast_programs(by_constant(w)):
        assert program.run({"x": x[:1]})["y"].tobytes() == program.run({"x": x})["y"][:1].tobytes()


@pytest.mark.parametrize("transposes", [False, True])
def test_weights_that_come_with_each_run(transposes):
    g = s.Graph()
    w = g.input("w", [2, "n", "k"] if transposes else [2, "k", "n"])
    g.output("y", g.input("x", [2, "m", "k"]) @ (s.transpose(w, [0, 2, 1]) if transposes else w))
    programs = fast_programs(g)
    for m, k, n in [(1, 1, 1), (3, 0, 5), (50, 257, 70), (300, 600, 16)]:
        x, w = normal(2, m, k), normal(2, k, n)
        for y in results_of(programs, {"x": x, "w": w.swapaxes(1, 2).copy() if transposes else w}):
            for matrix in range(2):
                check_bound(y[matrix], x[matrix], w[matrix], np.ones(k))


def test_aligned_blocks_do_not_overflow_their_sums():
    w = np.full((512, 64), 0.37, np.float32) * np.float32([1, -1] * 32)
    x = np.vstack([np.full((1, 512), -5.1, np.float32), np.eye(512, dtype=np.float32)[:40]])
    for y in results_of(fast_programs(by_constant(w)), {"x": x}):
        np.testing.assert_allclose(y, x.astype(np.float64) @ w, INT16_BOUND)


@pytest.mark.parametrize("ratio", [1e2, 1e4, 1e8])
@pytest.mark.parametrize("shrinks_weights", [False, True])
def test_outlier_channels_cost_no_accuracy(ratio, shrinks_weights):
    x, w = normal(40, 768), normal(768, 96)
    x[:, [3, 500]] *= ratio
    w[[3, 500]] /= ratio if shrinks_weights else 1
    for y in results_of(fast_programs(by_constant(w)), {"x": x}):
        assert relative_rms(y, x.astype(np.float64) @ w) < TYPICAL_ERROR


def test_rows_and_columns_of_any_magnitude_keep_their_own_accuracy():
    x = normal(7, 300) * np.float32([1e-30, 1e-22, 1e-10, 0, 1e10, 1e22, 1e30])[:, None]
    w = normal(300, 64) * np.float32([1e-4, 1, 1e4, 0] * 16)
    expected = x.astype(np.float64) @ w
    norms = np.outer(np.linalg.norm(x.astype(np.float64), axis=1), np.linalg.norm(w, axis=0))
    for y in results_of(fast_programs(by_constant(w)), {"x": x}):
        assert (abs(y - expected) <= 1e-4 * norms).all()


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_value_that_is_not_finite_makes_its_row_or_column_nan(special, is_constant):
    x, w = normal(60, 300), normal(300, 64)
    x[17, 299] = w[5, 40] = special
    g = s.Graph()
    g.output("y", g.input("x", x.shape) @ (w if is_constant else g.input("w", w.shape)))
    spoiled = (np.arange(60) == 17)[:, None] | (np.arange(64) == 40)
    expected = np.nan_to_num(x, posinf=0, neginf=0) @ np.nan_to_num(w, posinf=0, neginf=0)
    for y in results_of(fast_programs(g), {"x": x} | ({} if is_constant else {"w": w})):
        np.testing.assert_array_equal(np.isnan(y), spoiled)
        assert relative_rms(y[~spoiled], expected[~spoiled]) < TYPICAL_ERROR


@pytest.mark.parametrize(
    "w", [normal(16, 256), normal(256, 8), np.eye(128, dtype=np.float32)[::-1].copy()]
)
def test_small_layers_and_selections_stay_exact(w):
    graph, inputs = by_constant(w), {"x": normal(9, len(w))}
    y = fast_programs(graph, rounds=False)[0].run(inputs)["y"]
    assert y.tobytes() == s.compile(graph).run(inputs)["y"].tobytes()


def test_layers_of_one_shape_choose_for_themselves():
    g, x = s.Graph(), normal(9, 128)
    picked = g.input("x", x.shape) @ np.eye(128, dtype=np.float32)
    g.output("y", picked @ normal(128, 128))
    g.output("picked", picked)
    for result in results_of(fast_programs(g), {"x": x}, "picked"):
        np.testing.assert_array_equal(result, x)


CONVOLUTIONS = {
    "pointwise": ("convolve", (64, 96, 1, 1), {}),
    "strided": ("convolve", (70, 33, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    "dilated": ("convolve", (64, 16, 3, 2), {"dilations": [2, 3], "pads": [2, 0, 1, 3]}),
    "padded pointwise": ("convolve", (64, 64, 1, 1), {"pads": [1, 2, 0, 1]}),
    "stem": ("convolve", (64, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    "winograd": ("winograd", (64, 64, 3, 3), {"pads": [1, 1, 1, 1]}),
    "winograd in two blocks": ("winograd", (72, 301, 3, 3), {}),
}


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolutions(case):
    method, shape, attributes = CONVOLUTIONS[case]
    nodes = [node("Conv", "x w b", "z", **attributes), node("Relu", "z")]
    weights = {"w": normal(*shape), "b": normal(shape[0])}
    model = make_model(nodes, {"x": ["n", shape[1], "height", "width"]}, weights=weights)
    graph = s.load(model.SerializeToString())
    programs, exact = fast_programs(graph), s.compile(graph)
    assert (method, "int16") in [(k.method, k.arithmetic) for k in programs[0].placement()]
    for images, height, width in [(1, 7, 7), (2, 19, 30)]:
        inputs = {"x": normal(images, shape[1], height, width)}
        for y in results_of(programs, inputs):
            tolerance = 4 * TYPICAL_ERROR if method == "winograd" else TYPICAL_ERROR
            assert relative_rms(y, exact.run(inputs)["y"]) < tolerance


def inverted_bottleneck(g):
    x = s.conv(g.input("x", [1, 64, 48, 48]), normal(192, 64, 1, 1))
    x = s.conv(s.relu(x), normal(192, 1, 3, 3), groups=192, pads=[1, 1, 1, 1])
    return s.conv(s.relu(x), normal(64, 192, 1, 1))


def projections(g):
    x = g.input("x", [150, 96])
    return s.concatenate([s.softmax(x @ (normal(96, 128) / 20)) for _ in range(3)], 0)


def normed(g):
    return s.layer_norm(g.input("x", [800, 96]) @ normal(96, 128))


@pytest.mark.parametrize(
    ("method", "build"),
    [
        ("depth_first", inverted_bottleneck),
        ("joined_matmul", projections),
        ("normed_matmul", normed),
    ],
)
def test_fusion_groups(method, build):
    g = s.Graph()
    g.output("y", build(g))
    programs, inputs = fast_programs(g), {"x": normal(*g.inputs["x"].shape)}
    assert (method, "int16") in [(k.method, k.arithmetic) for k in programs[0].placement()]
    for y in results_of(programs, inputs):
        assert relative_rms(y, s.compile(g).run(inputs)["y"]) < TYPICAL_ERROR


def layer_norm(x):
    return s.layer_norm(x, normal(x.shape[-1]), normal(x.shape[-1]))


def after_norm_with_residual(x):
    projected = x @ normal(x.shape[-1], x.shape[-1])
    return layer_norm(projected + x)


PRODUCERS = {
    "matmul": lambda x, k: s.relu(x @ normal(x.shape[-1], k)),
    "costly epilogue": lambda x, k: s.gelu(x @ normal(x.shape[-1], k)),
    "float32 matmul": lambda x, k: x[:, :8] @ normal(8, k),
    "layer norm": lambda x, k: layer_norm(x),
    "RMS norm": lambda x, k: s.rms_norm(x, normal(k)),
    "elementwise": lambda x, k: s.tanh(x * normal(k)),
    "matmul and norm": lambda x, k: after_norm_with_residual(x),
}


@pytest.mark.parametrize(
    ("producer", "rows", "k"),
    [
        ("matmul", "m", 1024),
        ("matmul", 131, 300),
        ("costly epilogue", 64, 65),
        ("float32 matmul", "m", 576),
        ("layer norm", "m", 700),
        ("RMS norm", 70, 64),
        ("elementwise", "m", 2050),
        ("matmul and norm", 800, 96),
    ],
)
def test_a_producer_rounds_rows_as_their_matmul_would(producer, rows, k):
    g = s.Graph()
    middle = PRODUCERS[producer](g.input("x", [rows, k]), k)
    g.output("y", middle @ (normal(k, 80) * np.logspace(-2, 2, k, dtype=np.float32)[:, None]))
    rounded = fast_programs(g)
    g.output("middle", middle)
    plain = fast_programs(g)
    assert all(" int16[" in program.placement()[0].kernel for program in rounded)
    assert all(" int16[" not in program.placement()[0].kernel for program in plain)
    for count in [0, 1, 37, 300] if rows == "m" else [rows]:
        x = normal(count, k)
        x[count // 2 :: 50, 3] = np.nan
        expected = results_of(plain, {"x": x})
        for y, wanted in zip(results_of(rounded, {"x": x}), expected, strict=True):
            np.testing.assert_array_equal(y, wanted)


def test_each_producer_balances_for_its_own_reader():
    g = s.Graph()
    x = expected = normal(64, 128)
    y = g.input("x", x.shape)
    shared = normal(128, 128) / 11
    for i in range(3):
        sizes = np.float32(1e4) ** (np.arange(128) == i).astype(np.float32)
        for w in [
            shared,
            shared,
            normal(128, 128) / 11 * sizes,
            normal(128, 128) / 11 / sizes[:, None],
        ]:
            y, expected = y @ w, expected @ w.astype(np.float64)
    g.output("y", y)
    for actual in results_of(fast_programs(g), {"x": x}):
        assert relative_rms(actual, expected) < 4 * TYPICAL_ERROR


def test_gradients_take_the_mode():
    g, inputs = s.Graph(), {"x": normal(128, 96)}
    first, second = g.variable("a", normal(96, 160) / 10), g.variable("b", normal(160, 130) / 10)
    loss = s.mean(s.square(s.tanh(g.input("x", [128, 96]) @ first) @ second))
    for name, gradient in zip("yz", s.gradients(loss, [first, second]), strict=True):
        g.output(name, gradient)
    programs, expected = fast_programs(g), s.compile(g).run(inputs)
    assert {k.arithmetic for k in programs[0].placement() if "matmul" in k.method} == {"int16"}
    for name in "yz":
        for result in results_of(programs, inputs, name):
            assert relative_rms(result, expected[name]) < TYPICAL_ERROR


def test_the_default_is_exact_and_the_cache_keeps_the_modes_apart(tmp_path, monkeypatch):
    monkeypatch.delenv("SARTOR_CACHE_MB")
    graph = by_constant(normal(64, 64))
    for options, arithmetic in [({}, ""), ({"precision": "fast"}, "int16")] * 2:
        program = s.compile(graph, cache=tmp_path, **options)
        assert program.precision == options.get("precision", "exact")
        assert [k.arithmetic for k in program.placement()] == [arithmetic]


def test_a_package_records_the_mode_and_a_profile_shows_the_arithmetic(tmp_path):
    model = make_model([node("MatMul", "x w")], {"x": [4, 64]}, weights={"w": normal(64, 64)})
    source, package = tmp_path / "model.onnx", tmp_path / "model.sartor"
    onnx.save(model, source)
    assert run_tool("sartor", "compile", source, "--precision=fast", "-o", package).returncode == 0
    assert s.load_program(package).precision == "fast"
    report = run_tool("sartor", "bench", package, "--seconds=0", "--profile", "--json")
    assert json.loads(report.stdout)["kernels"][0]["kernel"].startswith(
        "batch_matmul float32[4, 64] in int16: "
    )
    refusal = run_tool("sartor", "run", package, "--random", "--precision=fast")
    assert "expected a model for --precision, got a package" in refusal.stderr


def test_an_unknown_precision_is_refused():
    with pytest.raises(s.Error, match=r'precision must be one of exact, fast, got "high"'):
        s.compile(by_constant(normal(4, 4)), precision="high")
