"""Which layers `quantize_graph` keeps wider, its limits, and the figures that it reports."""

import json
import os
import pty
import subprocess

import numpy as np
import onnx
import pytest
from support import BIN, assert_close, make_model, node, normal, run_onnxruntime, run_tool

import sartor as s

VOCABULARY, WIDTH = 300, 64
TOKENS = {"ids": np.arange(VOCABULARY)}


def graph_of(model):
    return s.load(model.SerializeToString())


def wider(result):
    return {layer.name: (layer.precision, layer.reason) for layer in result.kept_wider}


def language_model(head="transposed"):
    """Like GPT-2's, its last hidden state has a few huge channels, which cancel in the logits."""
    table = normal(VOCABULARY, WIDTH) / 4
    table[:, 8:16] = -table[:, :8] / 2
    weights = {"table": table, "gain": np.ones(WIDTH, np.float32)}
    weights["shift"] = np.float32([25] * 8 + [50] * 8 + [0] * (WIDTH - 16))
    nodes = [node("Gather", "table ids", "x0", name="embed")]
    for i in range(3):
        weights |= {f"up{i}": normal(WIDTH, 128) / 8, f"down{i}": normal(128, WIDTH) / 4}
        nodes += [
            node("MatMul", f"x{i} up{i}", f"h{i}", name=f"block{i}.up"),
            node("Relu", f"h{i}", f"r{i}"),
            node("MatMul", f"r{i} down{i}", f"d{i}", name=f"block{i}.down"),
            node("Add", f"x{i} d{i}", f"x{i + 1}"),
        ]
    nodes.append(node("LayerNormalization", "x3 gain shift", "n"))
    if head == "transposed":
        nodes.append(node("Transpose", "table", "out"))
    else:
        weights["out"] = table.T.copy() if head == "copied" else table[::-1].T.copy()
    nodes.append(node("MatMul", "n out", "y", name="head"))
    return make_model(nodes, {"ids": (["length"], "int64")}, weights=weights, opset=21)


def log_softmax(x):
    x = np.float64(x) - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def kl_divergence(expected, actual):
    p, q = log_softmax(expected), log_softmax(actual)
    return (np.exp(p) * (p - q)).sum(-1).mean()


@pytest.mark.parametrize("head", ["transposed", "copied", "untied"])
def test_the_output_layer_and_its_table_stay_int8(head, tmp_path):
    model = language_model(head)
    result = s.quantize_graph(graph_of(model), "int4-weights")
    tied = {} if head == "untied" else {"embed": ("int8-weights", "tied embedding")}
    assert wider(result) == {"head": ("int8-weights", "output layer")} | tied
    assert result.weights == (7 if tied else 8)
    actual = s.compile(result.graph).run(TOKENS)["y"]
    assert kl_divergence(run_onnxruntime(model, TOKENS)[0], actual) < 0.15
    (file,) = s.export_graph(result.graph, "onnx", tmp_path / "model.onnx")
    assert_close(run_onnxruntime(onnx.load(file), TOKENS)[0], actual, 1e-2, cancels=True)
    assert file.stat().st_size < result.bytes_after + 6000


@pytest.mark.parametrize("calibrate", [[], [TOKENS]])
def test_a_broken_model_is_refused(calibrate):
    graph = graph_of(language_model())
    with pytest.raises(s.Error, match=r'too far off .* output "y" to have .* at most 0.5, got'):
        s.quantize_graph(graph, "int4-weights", calibrate=calibrate, widen=False)


@pytest.mark.parametrize("widen", [False, True])
def test_the_figures_of_logits(widen):
    model = language_model()
    options = {"widen": widen, "max_kl": np.inf, "max_rms": np.inf}
    result = s.quantize_graph(graph_of(model), "int4-weights", calibrate=TOKENS, **options)
    actual, (expected,) = s.compile(result.graph).run(TOKENS)["y"], run_onnxruntime(model, TOKENS)
    error = result.errors["y"]
    assert error.kl == pytest.approx(kl_divergence(expected, actual), rel=1e-2)
    assert error.top1 == pytest.approx(np.mean(actual.argmax(-1) == expected.argmax(-1)), abs=0.01)
    a, e = (np.float64(x - x.mean(-1, keepdims=True)).ravel() for x in (actual, expected))
    assert error.cosine == pytest.approx(a @ e / np.linalg.norm(a) / np.linalg.norm(e), abs=1e-4)
    assert error.centered_rms == pytest.approx(np.linalg.norm(a - e) / np.linalg.norm(e), rel=1e-2)


def test_layers_by_name():
    model = language_model()
    options = {"keep_float": ["up0", "d1"], "keep_int8": "block2.*"}
    result = s.quantize_graph(graph_of(model), "int4-weights", **options)
    assert {name: kept for name, (kept, reason) in wider(result).items() if reason == "named"} == {
        "block0.up": "float",
        "block1.down": "float",
        "block2.up": "int8-weights",
        "block2.down": "int8-weights",
    }
    exact = s.quantize_graph(graph_of(model), "int8", calibrate=TOKENS, keep_float="*")
    assert_close(
        s.compile(exact.graph).run(TOKENS)["y"],
        run_onnxruntime(model, TOKENS)[0],
        1e-5,
        cancels=True,
    )
    assert (exact.weights, exact.float_multiplies) == (0, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_float": "block1.dwn"}, r'unknown layer "block1.dwn".* mean "block1.down"\?'),
        ({"keep_int8": ["head", "r0"]}, 'unknown layer "r0"'),
        ({"max_kl": -1}, "max_kl must be 0 or more, got -1"),
        ({"max_rms": np.nan}, "max_rms must be 0 or more, got nan"),
        ({"max_kl": 1e-12}, r"KL divergence \(max_kl\) of at most 1e-12, got"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(s.Error, match=message):
        s.quantize_graph(graph_of(language_model()), "int8-weights", **options)


def chain(sensitive, size, convolutional):
    """Residual layers. The input of one has huge channels, which cancel in float."""
    graph = s.Graph()
    x = graph.input("x", [1, WIDTH, 6, 6] if convolutional else ["rows", WIDTH])
    for i in range(12):
        weights, outlier = normal(WIDTH, WIDTH) / 32, np.zeros(WIDTH, np.float32)
        if i == sensitive:
            outlier[:16], weights[8:16] = [3 * size] * 8 + [size] * 8, -3 * weights[:8]
        if convolutional:
            x = x + s.conv(s.gelu(x) + outlier[:, None, None], weights.T[..., None, None].copy())
        else:
            x = x + (s.gelu(x) + outlier) @ weights
    graph.output("y", x)
    return graph


def relative_error(result, graph, inputs):
    actual, expected = (s.compile(each).run(inputs)["y"] for each in (result.graph, graph))
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("to", ["int4-weights", "int8-weights", "int8"])
@pytest.mark.parametrize("convolutional", [False, True])
def test_measurement_finds_the_sensitive_layer(to, convolutional):
    graph = chain(7, 1000 if to == "int4-weights" else 300, convolutional)
    shape = (1, WIDTH, 6, 6) if convolutional else (40, WIDTH)
    result = s.quantize_graph(graph, to, calibrate={"x": normal(*shape)})
    assert wider(result)["layer_7"] == ("float", "measured")
    assert sum(kept != "int8-dynamic" for kept, _ in wider(result).values()) == 1
    assert relative_error(result, graph, {"x": normal(*shape)}) < 0.15
    assert result.float_multiplies == pytest.approx(1 / 12 if to == "int8" else 1)


def test_a_cnn_with_error_in_every_layer_stays_int8():
    graph = s.Graph()
    x = graph.input("x", [1, WIDTH, 6, 6])
    for _ in range(24):
        weights = normal(WIDTH, WIDTH, 1, 1) / 32
        weights[:, 0] = 0
        x = x + s.conv(s.sin(x) + np.float32([300] + [0] * (WIDTH - 1))[:, None, None], weights)
    graph.output("y", x)
    result = s.quantize_graph(graph, "int8", calibrate={"x": normal(1, WIDTH, 6, 6)})
    assert 0.2 < result.errors["y"].rms < 0.5
    assert (result.kept_wider, result.float_multiplies) == ([], 0)


@pytest.mark.parametrize("bias", [None, normal(WIDTH)])
def test_rows_of_unlike_magnitude_get_a_scale_each(bias, tmp_path):
    graph = s.Graph()
    hidden = s.gemm(graph.input("x", ["rows", WIDTH]), normal(WIDTH, WIDTH), bias, transpose_b=True)
    graph.output("y", s.layer_norm(hidden @ normal(WIDTH, WIDTH), None, None))
    x = normal(20, WIDTH)
    x[0] *= 1000
    result = s.quantize_graph(graph, "int8", calibrate={"x": x})
    assert set(wider(result).values()) == {("int8-dynamic", "measured")}
    assert result.float_multiplies == 0
    inputs = {"x": normal(4, WIDTH) * np.float32([[1e5], [1], [1e-2], [0]])}
    assert relative_error(result, graph, inputs) < 0.03
    (file,) = s.export_graph(result.graph, "onnx", tmp_path / "model.onnx")
    actual = s.compile(result.graph).run(inputs)["y"]
    assert_close(run_onnxruntime(onnx.load(file), inputs)[0], actual, 2e-2, cancels=True)


@pytest.mark.parametrize("to", ["int4-weights", "int8-weights"])
def test_scales_suit_the_outlier_channels(to):
    graph = s.Graph()
    graph.output("y", graph.input("x", ["rows", WIDTH]) @ normal(WIDTH, 200))
    inputs = {"x": normal(50, WIDTH) * np.float32(([30] + [1] * 31) * 2)}
    blind = s.quantize_graph(graph, to)
    informed = s.quantize_graph(graph, to, calibrate=inputs)
    assert relative_error(informed, graph, inputs) < 0.6 * relative_error(blind, graph, inputs)


def test_products_of_activations_count_as_float():
    graph = s.Graph()
    q = graph.input("x", ["rows", 16]) @ normal(16, 8)
    graph.output("y", s.einsum("ik,jk->ij", q, q))
    result = s.quantize_graph(graph, "int8", calibrate={"x": normal(48, 16)})
    assert result.float_multiplies == pytest.approx(48 / (48 + 16))


def test_random_inputs_suit_a_decoder():
    """The run fails unless tokens vary, positions count, the mask is full and the cache empty."""
    graph = s.Graph()
    ids, at = (graph.input(name, ["batch", "new"], "int64") for name in "ab")
    mask = graph.input("c", ["batch", "total"], "int64")
    past = graph.input("d", ["batch", 1, "past", WIDTH])
    x = s.take(graph.constant(normal(VOCABULARY, WIDTH)), ids, 0)
    x = x + s.take(graph.constant(normal(100, WIDTH)), at, 0)
    present = s.concatenate([past, s.expand_dims(x @ normal(WIDTH, WIDTH), 1)], 2)
    masked = s.squeeze(present, 1) * s.expand_dims(s.astype(mask, "float32"), -1)
    faults = s.sum(1 - mask) + s.astype(s.less(s.max(ids), VOCABULARY // 2), "int64")
    faults = faults + s.sum(s.abs(s.cumsum(mask, 1) - 1 - at))
    hidden = masked * s.take(graph.constant(np.float32([0.02])), faults, 0)
    graph.output("logits", hidden @ normal(WIDTH, 40))
    graph.output("present", present)
    errors = s.quantize_graph(graph, "int8-weights").errors
    assert errors["logits"].checked and 0 < errors["logits"].kl < 0.01
    assert not errors["present"].checked


def test_sorted_outputs_are_not_held_to_the_limits():
    graph = s.Graph()
    scores = s.relu(graph.input("x", [WIDTH]) @ normal(WIDTH, 2000))
    graph.output("boxes", s.take(graph.constant(normal(2000)), s.argsort(scores), 0))
    graph.output("scores", scores)
    errors = s.quantize_graph(graph, "int4-weights").errors
    assert errors["boxes"].rms > 0.5 and not errors["boxes"].checked
    assert errors["scores"].checked and errors["scores"].kl is None


def test_a_regression_is_not_taken_for_logits():
    graph = s.Graph()
    graph.output("y", graph.input("x", [100, WIDTH]) @ (normal(WIDTH, 20) * 1000))
    result = s.quantize_graph(graph, "int4-weights")
    assert result.errors["y"].kl is None and result.kept_wider == []


def test_the_command(tmp_path):
    onnx.save(language_model(), tmp_path / "model.onnx")
    file = tmp_path / "int4.onnx"
    command = ["sartor", "quantize", tmp_path / "model.onnx", "--to", "int4-weights", "-o", file]
    refused = run_tool(*command, "--no-widen")
    assert refused.returncode == 1 and "too far off" in refused.stderr and not file.exists()
    assert run_tool(*command, "--no-widen", "--max-kl", "inf", "--max-rms", "9").returncode == 0

    result = run_tool(*command, "--keep-float", "up0", "--keep-int8", "up1")
    assert result.stderr == ""
    for text in 'float (named): "block0.up"', "left in float: 100%", "top-1", "KL divergence":
        assert text in result.stdout
    report = json.loads(run_tool(*command, "--json").stdout)
    assert {"name": "head", "precision": "int8-weights", "reason": "output layer"} in report[
        "kept_wider"
    ]
    (error,) = report["errors"]
    assert report["float_multiplies"] == 1 and error["kl"] < 0.15 and error["cosine"] > 0.95


def test_a_terminal_shows_progress(tmp_path):
    onnx.save(language_model(), tmp_path / "model.onnx")
    command = [BIN / "sartor", "quantize", "model.onnx", "--to", "int8-weights"]
    reader, terminal = pty.openpty()
    with os.fdopen(reader, "rb", 0) as screen, os.fdopen(terminal, "wb") as stderr:
        subprocess.run([*command, "-o", "q.onnx"], cwd=tmp_path, stderr=stderr, check=True)
        assert b"compiling the float model" in screen.read(4096)
