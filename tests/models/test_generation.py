"""GPT-2's exported decoder, with its cache bound as state."""

import numpy as np
from support import ROOT

import sartor

FOLDER = ROOT / ".cache/models"


def compile_decoder(weights):
    graph = sartor.load(FOLDER / "gpt2.onnx")
    if weights != "float32":
        graph = sartor.quantize_graph(graph, f"{weights}-weights", threads=2).graph
    # After the tokens and the logits, each input is a part of the cache, and has its output.
    cache = dict(zip(list(graph.inputs)[1:], list(graph.outputs)[1:], strict=True))
    return sartor.compile(sartor.bind_state(graph, cache, capacity=1024), threads=2)


def test_float32_gives_the_64_tokens_of_pytorch():
    tokens = np.load(FOLDER / "gpt2-tokens.npz")
    program, step = compile_decoder("float32"), tokens["prompt"][None]
    for expected in tokens["generated"]:
        (logits,) = program.run({"input_ids": step}).values()
        step = logits[:, -1:].argmax(-1)
        assert step.item() == expected


def test_int4_decodes_close_to_float32_from_compressed_weights(tmp_path):
    """Both programs get PyTorch's tokens one at a time, as in generation."""
    tokens = np.load(FOLDER / "gpt2-tokens.npz")
    steps = [tokens["prompt"], *tokens["generated"][:-1, None]]
    losses = {}
    for weights in "float32", "int4":
        program = compile_decoder(weights)
        runs = [program.run({"input_ids": step[None]}).values() for step in steps]
        logits = np.float64([logits[0, -1] for (logits,) in runs])
        losses[weights] = np.logaddexp.reduce(logits, -1, keepdims=True) - logits
    kl = (np.exp(-losses["float32"]) * (losses["int4"] - losses["float32"])).sum(-1)
    assert kl.mean() < 0.2
    assert np.mean(losses["int4"].argmin(-1) == tokens["generated"]) > 0.7
    program.save(tmp_path / "int4.sartor")
    state_bytes = 24 * 1024 * 768 * 4
    assert (tmp_path / "int4.sartor").stat().st_size < 140e6 + state_bytes
