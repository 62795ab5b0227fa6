"""Real models, converted by coremltools, against PyTorch."""

import numpy as np
import pytest
from support import ROOT, assert_close_in_norm

import sartor

FOLDER = ROOT / ".cache/models/coreml"
each_model = pytest.mark.parametrize("name", ["resnet18", "mobilenetv2", "bert", "lstm", "decoder"])


def runs_of(name):
    runs = [dict(np.load(path)) for path in sorted((FOLDER / name).glob("run*.npz"))]
    assert runs
    return [(run, run.pop("output")) for run in runs]


def outputs_of(name, form, **options):
    program = sartor.compile(sartor.load(FOLDER / name / f"{form}.mlpackage", **options))
    return [program.run(inputs)["output"] for inputs, _ in runs_of(name)]


@each_model
@pytest.mark.parametrize(
    ("form", "rounds", "tolerance"),
    [("float32", False, 1e-4), ("float16", False, 2e-2), ("float16", True, 2e-2)],
)
def test_matches_pytorch(name, form, rounds, tolerance):
    outputs = outputs_of(name, form, round_float16=rounds)
    for actual, (_, expected) in zip(outputs, runs_of(name), strict=True):
        print(name, form, rounds, np.abs(actual - expected).max() / np.abs(expected).max())
        assert_close_in_norm(actual, expected, tolerance)


@each_model
@pytest.mark.parametrize("form", ["int8", "int4", "palettised", "pruned"])
def test_compressed_weights_match_decompressed_ones(name, form):
    specification = next((FOLDER / name / f"{form}.mlpackage").rglob("*.mlmodel"))
    assert b"constexpr_" in specification.read_bytes()
    expected = outputs_of(name, f"{form}-decompressed")
    for actual, plain in zip(outputs_of(name, form), expected, strict=True):
        print(name, form, np.abs(actual - plain).max() / np.abs(plain).max())
        assert_close_in_norm(actual, plain, 1e-5)


@pytest.mark.parametrize("name", ["resnet18", "bert", "lstm"])
def test_exports_to_onnx(name, tmp_path):
    import onnxruntime

    graph = sartor.load(FOLDER / name / "float32.mlpackage")
    session = onnxruntime.InferenceSession(
        sartor.export_graph(graph, "onnx", tmp_path / "m.onnx")[0]
    )
    for inputs, expected in runs_of(name):
        assert_close_in_norm(session.run(None, inputs)[0], expected, 1e-4)


@pytest.mark.parametrize("name", ["resnet18", "mobilenetv2", "bert"])
def test_tosa_accepts_it(name):
    graph = sartor.load(FOLDER / name / "float16.mlpackage")
    dims = {f"{input}_dim1": 16 for input in graph.inputs if name == "bert"}
    assert not sartor.check_graph(graph, "tosa", dims=dims).violations
