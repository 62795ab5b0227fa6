"""Real models through a package, a saved graph, exported ONNX and exported C++."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from support import BUILD, assert_close_in_norm, build_project, run_tool
from test_architectures import EXPORTED, FOLDER, SILERO, TOLERANCE

import sartor


def same_bits(actual, expected):
    return [x.tobytes() for x in actual.values()] == [x.tobytes() for x in expected.values()]


def check_exports(model, inputs, folder):
    graph = sartor.load(model)
    program = sartor.compile(graph)
    expected = program.run(inputs)
    program.save(folder / "model.sartor")
    assert same_bits(sartor.load_program(folder / "model.sartor").run(inputs), expected)

    sartor.export_graph(graph, "mlir", folder / "model.mlir", inputs=inputs)
    saved = sartor.load(folder / "model.mlir")
    given = {name: inputs[name] for name in saved.inputs}
    assert same_bits(sartor.compile(saved).run(given), expected)

    sartor.export_graph(saved, "onnx", folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    results = onnxruntime.InferenceSession(folder / "model.onnx").run(None, given)
    for result, wanted in zip(results, expected.values(), strict=True):
        assert_close_in_norm(result, wanted, TOLERANCE)
    for file in folder.iterdir():
        file.unlink()


@pytest.mark.parametrize("name", ["resnet50-dynamo", "mobilenetv2-torchscript", *EXPORTED])
def test_each_form_gives_the_same_results(name, tmp_path):
    check_exports(FOLDER / f"{name}.onnx", dict(np.load(FOLDER / f"{name}.inputs.npz")), tmp_path)


@pytest.mark.skipif(not SILERO.exists(), reason="the shared cases are absent")
def test_silero_vad(tmp_path):
    audio = np.float32(np.sin(np.arange(576) * [[0.1], [0.2]]))
    inputs = {"input": audio, "state": np.zeros((2, 2, 128), np.float32), "sr": np.array(16000)}
    check_exports(SILERO, inputs, tmp_path)


@pytest.mark.parametrize("name", ["resnet18-dynamo", "bert-base", "lstm-tagger"])
def test_exported_cpp_gives_the_same_bits(name, tmp_path):
    model, inputs = FOLDER / f"{name}.onnx", FOLDER / f"{name}.inputs.npz"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path / "prefix"], check=True)
    run_tool("sartor", "export", model, "--to=cpp", "-o", tmp_path / "cpp").check_returncode()
    program = build_project(tmp_path / "cpp", tmp_path / "prefix") / "model"
    subprocess.run([program, inputs, tmp_path / "out.npz"], check=True)
    expected = sartor.compile(sartor.load(model)).run(dict(np.load(inputs)))
    assert same_bits(np.load(tmp_path / "out.npz"), expected)
