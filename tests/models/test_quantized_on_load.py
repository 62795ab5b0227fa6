"""`LanguageModel(weights=...)` on SmolLM2, against llama.cpp's formats of the same size."""

import json
from pathlib import Path

import gguf
import numpy as np
import pytest
from array_formats import read_safetensors
from decoder_files import SIZES, Decoder
from huggingface_hub import snapshot_download

import sartor

TEXTS = [(Path(__file__).parent / name).read_text() for name in ["held_out.txt", "calibration.txt"]]
Q4_0, Q8_0 = gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q8_0


def write_block_file(folder, path, layer_type):
    """What llama-quantize writes for this model, whose tied embedding is Q8_0 in both types."""
    config = json.loads((folder / "config.json").read_text())
    decoder = Decoder(num_hidden_layers=config["num_hidden_layers"], tie_word_embeddings=True)
    stored = read_safetensors(folder / "model.safetensors")
    names = zip(decoder.weights, decoder.folder_tensors(), strict=True)
    decoder.weights = {name: stored[key].astype(np.float32) for name, key in names}
    config["head_dim"] = config["hidden_size"] // config["num_attention_heads"]
    decoder.config = {key: type(default)(config[key]) for key, default in SIZES.items()}
    blocks = {}
    for name, array in decoder.gguf_tensors().items():
        if array.ndim == 2:
            ggml_type = Q8_0 if name == "token_embd.weight" else layer_type
            blocks[name] = gguf.quantize(array, ggml_type), ggml_type
    return decoder.write_gguf(path, tensors=blocks)


def log_probabilities(path, texts, **options):
    model = sartor.LanguageModel(path, context=512, max_batch=1, **options)
    logits = np.concatenate([model.logits(tokens) for tokens in texts])
    logits -= logits.max(-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


@pytest.fixture(scope="module")
def folder():
    patterns = ["*.json", "*.safetensors"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns))


@pytest.fixture(scope="module")
def divergence(folder):
    """Gives a model's mean KL divergence from the float model."""
    encode = sartor.LanguageModel(folder, context=16).encode
    texts = [encode(text) for text in TEXTS]
    expected = log_probabilities(folder, texts)

    def measure(path, **options):
        actual = log_probabilities(path, texts, **options)
        return (np.exp(expected) * (expected - actual)).sum(-1).mean()

    return measure


@pytest.mark.parametrize(("weights", "peer", "limit"), [("int4", Q4_0, 0.4), ("int8", Q8_0, 0.01)])
def test_no_worse_than_the_block_format(weights, peer, limit, folder, divergence, tmp_path):
    ours = divergence(folder, weights=weights)
    theirs = divergence(write_block_file(folder, tmp_path / "model.gguf", peer))
    print(f"KL divergence: {weights} {ours:.5f}, {peer.name} {theirs:.5f}")
    assert 0 < ours <= theirs < limit
