"""The models of `make models` against ONNX Runtime, from the command line, Python and C++."""

import sys

import numpy as np
import onnxruntime
import pytest
from support import NARROW_CPU, ROOT, assert_close_in_norm, compile_package, run_emulated, run_tool

import sartor

sys.path.append(str(ROOT / "bench"))
from suite import image_inputs, token_inputs

FOLDER = ROOT / ".cache/models"
VISION = [
    f"{m}-{e}" for m in ["resnet18", "resnet50", "mobilenetv2"] for e in ["torchscript", "dynamo"]
]
TOLERANCE = 1e-4


def only_array(arrays):
    (array,) = arrays.values()
    return array


@pytest.mark.parametrize("name", [*VISION, "minilm"])
def test_agrees_with_onnxruntime(name, tmp_path):
    model = FOLDER / f"{name}.onnx"
    inputs = token_inputs(1, 128) if name == "minilm" else image_inputs()
    (expected,) = onnxruntime.InferenceSession(model).run(None, inputs)
    np.savez(tmp_path / "in.npz", **inputs)
    run_tool("sartor", "run", model, "-i", tmp_path / "in.npz", "-o", tmp_path / "command.npz")
    run_tool("example_run_model", model, tmp_path / "in.npz", tmp_path / "library.npz")
    results = {
        file: only_array(np.load(tmp_path / f"{file}.npz")) for file in ["command", "library"]
    }
    for options in [{"threads": 1}, {"threads": 2}, {"optimize": 0}, {"cpu": NARROW_CPU}]:
        results[str(options)] = only_array(
            sartor.compile(sartor.load(model), **options).run(inputs)
        )
    for result in results.values():
        assert_close_in_norm(result, expected, TOLERANCE)
    assert results["{'threads': 1}"].tobytes() == results["{'threads': 2}"].tobytes()
    print(name, max(abs(r - expected).max() for r in results.values()) / abs(expected).max())


@pytest.mark.parametrize("name", ["resnet18-dynamo", "mobilenetv2-dynamo", "minilm"])
def test_neon_under_emulation(name, tmp_path):
    model = FOLDER / f"{name}.onnx"
    inputs = token_inputs(2, 19) if name == "minilm" else image_inputs()
    compile_package(model, "aarch64", tmp_path)
    assert_close_in_norm(
        run_emulated(tmp_path, inputs),
        onnxruntime.InferenceSession(model).run(None, inputs)[0],
        TOLERANCE,
    )


def test_one_minilm_serves_every_batch_and_every_length():
    model = FOLDER / "minilm.onnx"
    program = sartor.compile(sartor.load(model))
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, options)
    shapes = [(1, length) for length in range(1, 513)]
    shapes += [(batch, length) for batch in range(2, 9) for length in [1, 2, 17, 64, 129, 512]]
    for shape in shapes:
        inputs = token_inputs(*shape)
        assert_close_in_norm(
            only_array(program.run(inputs)), session.run(None, inputs)[0], TOLERANCE
        )
    with pytest.raises(sartor.Error, match="got 513 and 512"):
        program.run(token_inputs(1, 513))
