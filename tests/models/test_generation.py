"""GPT-2's exported decoder as a `LanguageModel`."""

import numpy as np
from support import ROOT

import sartor

FOLDER = ROOT / ".cache/models"


def test_float32_gives_the_64_tokens_of_pytorch():
    tokens, model = np.load(FOLDER / "gpt2-tokens.npz"), sartor.LanguageModel(FOLDER / "gpt2.onnx")
    assert list(model.generate(tokens["prompt"], max_tokens=64)) == tokens["generated"].tolist()


def test_int4_decodes_close_to_float32_from_compressed_weights(tmp_path):
    tokens = np.load(FOLDER / "gpt2-tokens.npz")
    sequence = [*tokens["prompt"], *tokens["generated"][:-1]]
    losses = {}
    for weights in None, "int4":
        model = sartor.LanguageModel(FOLDER / "gpt2.onnx", weights=weights, threads=2)
        logits = np.float64(model.logits(sequence)[len(tokens["prompt"]) - 1 :])
        losses[weights] = np.logaddexp.reduce(logits, -1, keepdims=True) - logits
    kl = (np.exp(-losses[None]) * (losses["int4"] - losses[None])).sum(-1)
    assert kl.mean() < 0.2
    assert np.mean(losses["int4"].argmin(-1) == tokens["generated"]) > 0.7
    model.save(tmp_path / "int4.sartor")
    assert (tmp_path / "int4.sartor").stat().st_size < 140e6
