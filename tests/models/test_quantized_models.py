"""`quantize_graph` with its defaults, on real models."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from support import ROOT
from tokenizers import Tokenizer

import sartor

FOLDER = ROOT / ".cache/models"
REPOSITORIES = {"gpt2": "openai-community/gpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
MAX_PERPLEXITY_RATIO = {"int8-weights": 1.15, "int8": 1.15, "int4-weights": 1.35}
MAX_SIZE_RATIO = 1.35


def load(name):
    return sartor.load(FOLDER / f"{name}.onnx")


def tokens_of(name, file):
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORIES[name], "tokenizer.json")).compile()
    return np.array([list(tokenizer.encode((Path(__file__).parent / file).read_text()).ids)])


def with_empty_cache(graph, tokens):
    _, *cache = graph.inputs.items()
    empty = {
        name: np.zeros((*port.shape[:2], 0, port.shape[3]), np.float32) for name, port in cache
    }
    return {"input_ids": tokens} | empty


def perplexity(name, graph, precision="exact"):
    """On the held-out text, in two runs that share a bound cache."""
    tokens = tokens_of(name, "held_out.txt")
    states = dict(zip(list(graph.inputs)[1:], list(graph.outputs)[1:], strict=True))
    program = sartor.compile(sartor.bind_state(graph, states, capacity=512), precision=precision)
    parts = [program.run({"input_ids": part}).values() for part in np.array_split(tokens, 2, 1)]
    logits = np.concatenate([part[0] for (part,) in parts])[:-1]
    logits -= logits.max(-1, keepdims=True)
    chosen = logits[np.arange(len(logits)), tokens[0, 1:]]
    return np.exp(np.mean(np.log(np.exp(logits).sum(-1)) - chosen))


@cache
def float_perplexity(name):
    return perplexity(name, load(name))


@pytest.mark.parametrize("name", REPOSITORIES)
def test_fast_precision_keeps_the_perplexity(name):
    """Both models have outlier channels, a thousand times the size of the others."""
    ratio = perplexity(name, load(name), "fast") / float_perplexity(name)
    print(f"{name}: {ratio:.6f}x the perplexity")
    assert abs(ratio - 1) < 1e-3


# The bytes of the ONNX files with every layer at the asked precision, and no table shared.
UNIFORM_BYTES = {
    "gpt2": {"int8-weights": 164_243_815, "int8": 164_598_849, "int4-weights": 102_412_603},
    "smollm2": {"int8-weights": 164_256_808, "int8": 164_337_838, "int4-weights": 102_195_456},
}


@pytest.mark.parametrize(
    ("to", "calibrated"),
    [("int8-weights", False), ("int8", True), ("int4-weights", False), ("int4-weights", True)],
)
@pytest.mark.parametrize("name", REPOSITORIES)
def test_perplexity_and_size(name, to, calibrated, tmp_path):
    graph = load(name)
    runs = [with_empty_cache(graph, tokens_of(name, "calibration.txt"))] if calibrated else []
    result = sartor.quantize_graph(graph, to, calibrate=runs)
    files = sartor.export_graph(result.graph, "onnx", tmp_path / "model.onnx")
    size = sum(file.stat().st_size for file in files)
    ratio = perplexity(name, sartor.load(tmp_path / "model.onnx")) / float_perplexity(name)
    logits = next(iter(result.errors.values()))
    print(f"{name} {to}: {ratio:.3f}x the perplexity, {size} bytes, {logits}")
    assert ratio <= MAX_PERPLEXITY_RATIO[to]
    assert size <= MAX_SIZE_RATIO * UNIFORM_BYTES[name][to]
    assert logits.checked and logits.kl < 0.35 and logits.cosine > 0.9
    assert result.float_multiplies < 0.5 if to == "int8" else result.float_multiplies == 1


def test_gpt2_in_static_int8_throughout_is_refused():
    graph = load("gpt2")
    run = with_empty_cache(graph, tokens_of("gpt2", "calibration.txt"))
    with pytest.raises(sartor.Error, match="too far off"):
        sartor.quantize_graph(graph, "int8", calibrate=run, widen=False)


@pytest.mark.parametrize("name", ["resnet18-dynamo", "resnet50-dynamo", "mobilenetv2-dynamo"])
def test_a_cnn_becomes_fully_int8(name):
    runs = [dict(np.load(FOLDER / f"{name}.inputs.npz"))]
    result = sartor.quantize_graph(load(name), "int8", calibrate=runs)
    assert (result.kept_wider, result.float_multiplies) == ([], 0)
