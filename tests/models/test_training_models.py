"""Imported models against PyTorch's gradients and losses, and the example that fine-tunes one."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from support import NARROW_CPU, ROOT, WIDE_CPU, assert_close_in_norm

import sartor

sys.path += [str(ROOT / "bench"), str(ROOT / "examples")]
import finetune_minilm
from training_sartor import make_step, stored, with_gradients

FOLDER = ROOT / ".cache/models/training"
MODELS = ["mlp", "resnet18", "minilm", "lstm"]
TOLERANCE = 1e-3


@pytest.mark.parametrize("cpu", [NARROW_CPU, WIDE_CPU, "native"])
@pytest.mark.parametrize("name", MODELS)
def test_gradients(name, cpu):
    model = FOLDER / f"{name}.onnx"
    train, weights, gradients = with_gradients(model)
    for weight, gradient in zip(weights, gradients, strict=True):
        train.output(f"d {weight}", gradient)
    actual = sartor.compile(train, cpu=cpu).run(stored(model, "input"), "train")
    expected = stored(model, "gradient")
    largest = max(abs(gradient).max() for gradient in expected.values())
    for weight, wanted in expected.items():
        # A key's bias has no gradient but for rounding, since it moves all of a row's scores alike.
        scale = largest if weight.endswith("key.bias") else abs(wanted).max()
        assert abs(actual[f"d {weight}"] - wanted).max() <= TOLERANCE * scale, weight


@pytest.mark.parametrize("name", MODELS)
def test_loss_curve(name):
    expected = np.load(FOLDER / f"{name}.npz")["losses"]
    step = make_step(FOLDER / f"{name}.onnx", threads=2)
    assert_close_in_norm(np.array([step() for _ in expected]), expected, TOLERANCE)


def test_the_minilm_example(tmp_path):
    script = ROOT / "examples/finetune_minilm.py"
    lines = subprocess.check_output([sys.executable, script, tmp_path / "out.onnx"], text=True)
    first, *_, last, accuracy = (float(line.split()[-1]) for line in lines.splitlines())
    assert last < first / 5
    assert accuracy == 1
    inputs = finetune_minilm.encode(["lamp"])
    labels = inputs.pop("labels")
    (logits,) = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, inputs)
    assert list(logits.argmax(1)) == list(labels)
    assert (tmp_path / "out.onnx").stat().st_size < 100e6  # No state of the optimiser.
