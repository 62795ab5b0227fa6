"""The models of `make models` on a GPU, against the CPU."""

import sys

import numpy as np
import pytest
from conftest import silent_validation  # noqa: F401
from gpu_checks import compile_whole, validate
from support import ROOT, assert_close_in_norm

import sartor

sys.path.append(str(ROOT / "bench"))
from decoders import stateful_graph
from suite import SUITE

FOLDER = ROOT / ".cache/models"
pytestmark = pytest.mark.usefixtures("silent_validation")


@pytest.mark.parametrize("name", ["ResNet-18", "MobileNetV2", "MiniLM", "ViT-B/16", "GPT-2 step"])
def test_matches_the_cpu(name):
    graph, inputs = sartor.load(SUITE[name].path(FOLDER)), SUITE[name].inputs()
    program = compile_whole(graph)
    assert {entry.device for entry in program.placement()} == {"vulkan"}
    validate(program)
    actual = program.run(inputs)
    for output, expected in sartor.compile(graph).run(inputs).items():
        assert_close_in_norm(actual[output], expected, 1e-4)


def test_generates_the_tokens_of_pytorch():
    tokens = np.load(FOLDER / "gpt2-tokens.npz")
    program, latest = compile_whole(stateful_graph(FOLDER / "gpt2.onnx")), tokens["prompt"]
    for expected in tokens["generated"][:4]:
        (logits,) = program.run({"input_ids": latest[None]}).values()
        latest = logits[0, -1:].argmax(-1)
        assert latest == expected
