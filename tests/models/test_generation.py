import subprocess
import sys

import numpy as np
from support import ROOT

sys.path.append(str(ROOT / "examples"))
from generate_text import compile_decoder, generate

FOLDER = ROOT / ".cache/models"


def test_float32_gives_the_64_tokens_of_pytorch():
    tokens = np.load(FOLDER / "gpt2-tokens.npz")
    stream = generate(compile_decoder(FOLDER / "gpt2.onnx", "float32", 2), list(tokens["prompt"]))
    assert [next(stream) for _ in range(64)] == tokens["generated"].tolist()


def test_int4_decodes_close_to_float32_from_compressed_weights(tmp_path):
    """Both programs get PyTorch's tokens one at a time, as in generation."""
    tokens = np.load(FOLDER / "gpt2-tokens.npz")
    steps = [tokens["prompt"], *tokens["generated"][:-1, None]]
    losses = {}
    for weights in "float32", "int4":
        program = compile_decoder(FOLDER / "gpt2.onnx", weights, 2)
        runs = [program.run({"input_ids": step[None]}).values() for step in steps]
        logits = np.float64([logits[0, -1] for (logits,) in runs])
        losses[weights] = np.logaddexp.reduce(logits, -1, keepdims=True) - logits
    kl = (np.exp(-losses["float32"]) * (losses["int4"] - losses["float32"])).sum(-1)
    assert kl.mean() < 0.2
    assert np.mean(losses["int4"].argmin(-1) == tokens["generated"]) > 0.7
    program.save(tmp_path / "int4.sartor")
    state_bytes = 24 * 1024 * 768 * 4
    assert (tmp_path / "int4.sartor").stat().st_size < 140e6 + state_bytes


def test_the_example_prints_text_and_its_speed():
    command = [sys.executable, "examples/generate_text.py", "The capital of", "--weights", "int4"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert output.startswith("The capital of ") and output.endswith(" tokens per second\n")
