"""`quantize_graph`, and the command."""

import json

import numpy as np
import onnx
import pytest
from quantized_models import SMALL_MODELS
from support import assert_close, make_model, node, normal, run_onnxruntime, run_tool

import sartor as s


def language_model():
    nodes = [
        node("Gather", "table ids", "x"),
        node("LayerNormalization", "x gain", "n"),
        node("MatMul", "n up", "h"),
    ]
    nodes += [
        node("Gelu", "h", "g"),
        node("Gemm", "g down bias", "out", transB=1),
        node("Add", "out x"),
    ]
    weights = {
        "table": normal(50, 96),
        "gain": normal(96),
        "up": normal(96, 200) / 10,
        "down": normal(96, 200) / 10,
        "bias": normal(96),
    }
    return make_model(nodes, {"ids": (["length"], "int64")}, weights=weights, opset=21)


def graph_of(model):
    return s.load(model.SerializeToString())


def rms_share(actual, expected):
    return np.linalg.norm(np.float64(actual) - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("to", "bits", "error"), [("int8-weights", 8, 0.007), ("int4-weights", 4, 0.086)]
)
def test_weights_alone(to, bits, error, tmp_path):
    """The error is that of even steps over normal values."""
    model, inputs = language_model(), {"ids": np.arange(50)}
    result = s.quantize_graph(graph_of(model), to, calibrate=inputs)
    assert (result.weights, result.bytes_before) == (3, 4 * 96 * 450)
    assert bits < result.bytes_after / (96 * 450) * 8 < bits + 1.2
    assert result.weight_error == pytest.approx(error, rel=0.15)

    actual, (expected,) = s.compile(result.graph).run(inputs)["y"], run_onnxruntime(model, inputs)
    assert result.errors["y"].rms == pytest.approx(rms_share(actual, expected), rel=1e-2)
    assert result.errors["y"].largest == pytest.approx(
        np.abs(actual - expected).max() / np.abs(expected).max(), rel=1e-2
    )
    assert 0 < result.errors["y"].rms < 3 * error
    (file,) = s.export_graph(result.graph, "onnx", tmp_path / "model.onnx")
    assert_close(run_onnxruntime(onnx.load(file), inputs)[0], actual, 1e-5, cancels=True)
    files = s.export_graph(result.graph, "mlir", tmp_path / "model.mlir")
    assert sum(file.stat().st_size for file in files) < result.bytes_before * 0.4


def wide_language_model():
    """Its weights are large enough to stay compressed. A last block of 64 or more is short."""
    nodes = [node("Gather", "table ids", "x"), node("MatMul", "x up", "h")]
    nodes.append(node("Gemm", "h down", transB=1))
    weights = {"table": normal(256, 288), "up": normal(288, 256), "down": normal(256, 256)}
    return make_model(nodes, {"ids": (["length"], "int64")}, weights=weights, opset=21)


@pytest.mark.parametrize(
    ("block_size", "zero_points"), [(16, False), (32, True), (128, True), (256, False)]
)
def test_int4_blocks_run_export_and_save(block_size, zero_points, tmp_path):
    graph = graph_of(wide_language_model())
    options = {"block_size": block_size, "zero_points": zero_points}
    result = s.quantize_graph(graph, "int4-weights", widen=False, **options)
    blocks = 256 * (2 * -(-288 // block_size) + 256 // block_size)
    assert result.bytes_after == result.bytes_before / 8 + blocks * (4 + zero_points / 2)
    (file,) = s.export_graph(result.graph, "onnx", tmp_path / "model.onnx")
    s.export_graph(result.graph, "mlir", tmp_path / "model.mlir")
    s.compile(s.load(tmp_path / "model.mlir")).save(tmp_path / "model.sartor")
    assert (tmp_path / "model.sartor").stat().st_size < result.bytes_before / 2
    program = s.load_program(tmp_path / "model.sartor")
    for ids in np.arange(1), np.arange(0, 256, 5):
        (expected,) = run_onnxruntime(onnx.load(file), {"ids": ids})
        assert rms_share(program.run({"ids": ids})["y"], expected) < 1e-5


def test_smaller_blocks_and_zero_points_lower_the_error():
    def error(weights, **options):
        graph = s.Graph()
        graph.output("y", s.matmul(graph.input("x", [256, 256]), weights))
        result = s.quantize_graph(graph, "int4-weights", **options)
        rounded = s.compile(result.graph).run({"x": np.eye(256, dtype="float32")})["y"]
        assert rms_share(rounded, weights) == pytest.approx(result.weight_error, rel=1e-3)
        return result.weight_error

    weights = normal(256, 64)
    assert error(weights, block_size=16) < error(weights) < error(weights, block_size=128)
    assert error(weights, zero_points=True) < error(weights)
    for one_sided in np.abs(weights), -np.abs(weights):
        assert error(one_sided, zero_points=True) < 0.6 * error(one_sided)


@pytest.mark.parametrize(
    ("to", "options", "message"),
    [
        ("int4-weights", {"block_size": 0}, "block_size must be 16, 32, 64, 128 or 256, got 0"),
        ("int8-weights", {"block_size": 32}, "block_size only with int4-weights"),
        ("int8-weights", {"zero_points": True}, "zero_points only with int4-weights"),
    ],
)
def test_bad_block_options(to, options, message):
    with pytest.raises(s.Error, match=message):
        s.quantize_graph(graph_of(language_model()), to, **options)


def test_the_command_takes_block_options(tmp_path):
    onnx.save(language_model(), tmp_path / "model.onnx")
    options = ["--to", "int4-weights", "--block-size", "64", "--zero-points"]
    result = run_tool(
        "sartor", "quantize", tmp_path / "model.onnx", *options, "-o", tmp_path / "q.onnx"
    )
    assert result.returncode == 0, result.stderr
    nodes = [
        n for n in onnx.load(tmp_path / "q.onnx").graph.node if n.op_type == "DequantizeLinear"
    ]
    forms = {(len(n.input), a.i) for n in nodes for a in n.attribute if a.name == "block_size"}
    assert (3, 64) in forms


@pytest.mark.parametrize("name", SMALL_MODELS)
def test_int8_becomes_integers_in_tosa(name, tmp_path):
    model, runs = SMALL_MODELS[name](), [{"image": normal(1, 3, 12, 12)} for _ in range(3)]
    result = s.quantize_graph(graph_of(model), "int8", calibrate=iter(runs))
    actual, expected = s.compile(result.graph).run(runs[0])["y"], run_onnxruntime(model, runs[0])[0]
    assert rms_share(actual, expected) < 0.06
    assert 0 < result.errors["y"].rms < 0.06
    if name == "attention":
        return  # Products of two activations stay in floats.
    text = s.export_graph(result.graph, "tosa-mlir", tmp_path / "model.tosa.mlir")[0].read_text()
    products = [
        line for line in text.splitlines() if "conv2d" in line and "transpose_conv" not in line
    ]
    assert products and all("xi8>" in line and "f32" not in line for line in products)
    assert (
        rms_share(s.compile(s.load(tmp_path / "model.tosa.mlir")).run(runs[0])["y"], actual) < 0.03
    )


def test_int8_leaves_a_transformers_other_ops_in_floats():
    result = s.quantize_graph(graph_of(language_model()), "int8", calibrate={"ids": np.arange(50)})
    assert result.errors["y"].rms < 0.03
    assert "quantize" not in "".join(
        line for line in str(result.graph).splitlines() if "gelu" in line.lower()
    )


def test_a_bias_beside_tiny_weights_survives():
    graph = s.Graph()
    graph.output(
        "y",
        s.gemm(
            graph.input("x", [4, 8]),
            normal(8, 3) * np.float32([1, 1e-12, 0]),
            np.float32([1, 2, -3]),
        ),
    )
    result = s.quantize_graph(graph, "int8", calibrate={"x": normal(4, 8)})
    assert result.errors["y"].largest < 0.02


def test_the_command(tmp_path):
    onnx.save(SMALL_MODELS["residual"](), tmp_path / "model.onnx")
    flags = []
    for i in range(2):
        np.savez(tmp_path / f"{i}.npz", image=normal(1, 3, 12, 12))
        flags += ["--calibrate", tmp_path / f"{i}.npz"]
    for file in "q.onnx", "q.mlir", "q.tosa":
        result = run_tool(
            "sartor",
            "quantize",
            tmp_path / "model.onnx",
            "--to",
            "int8",
            *flags,
            "-o",
            tmp_path / file,
            "--json",
        )
        assert result.returncode == 0, result.stderr
        report = json.loads(result.stdout)
        assert report["inputs"] == "calibration" and 0 < report["errors"][0]["rms"] < 0.06
        assert run_tool("sartor", "run", tmp_path / file, "-i", tmp_path / "0.npz").returncode == 0
    assert (
        run_tool(
            "sartor",
            "partition",
            tmp_path / "q.onnx",
            "--target",
            "ethos-u55",
            "-o",
            tmp_path / "parts",
        ).returncode
        == 0
    )
    result = run_tool(
        "sartor",
        "quantize",
        tmp_path / "model.onnx",
        "--to",
        "int4-weights",
        "-o",
        tmp_path / "w.onnx",
    )
    assert '"y" on random inputs: an RMS error of' in result.stdout


def with_weights(weights):
    graph = s.Graph()
    x = graph.input("x", [1, 2])
    graph.output("y", x @ np.float32(weights) if weights else x + 1)
    return graph


@pytest.mark.parametrize(
    ("weights", "to", "runs", "message"),
    [
        ([[1], [2]], "int3", [], "to must be one of"),
        ([[1], [2]], "int8", [], "expected calibration inputs for int8, got none"),
        ([[1], [2]], "int8", [{"x": normal(3)}], "calibration run 1: input"),
        (
            [[1], [2]],
            "int8",
            [{"x": np.float32([[1, np.nan]])}],
            "expected finite values in calibration run 1",
        ),
        ([[1], [np.inf]], "int8-weights", [], "expected finite weights to quantise, got inf"),
        ([], "int8-weights", [], "with constant float weights, got none"),
    ],
)
def test_refusals(weights, to, runs, message):
    with pytest.raises(s.Error, match=message):
        s.quantize_graph(with_weights(weights), to, calibrate=runs)
