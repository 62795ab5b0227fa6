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


def test_the_example_prints_text_and_its_speed():
    command = [sys.executable, "examples/generate_text.py", "The capital of", "--weights", "int4"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert output.startswith("The capital of ") and output.endswith(" tokens per second\n")
