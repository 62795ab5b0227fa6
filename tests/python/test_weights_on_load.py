"""`LanguageModel(weights=...)`, which quantises float weights while they load."""

import gguf
import ml_dtypes
import numpy as np
import pytest
from decoder_files import Decoder, write_folder

import sartor

TOKENS = list(range(3, 43, 2))


def logits(path, **options):
    return sartor.LanguageModel(path, max_batch=1, **options).logits(TOKENS)


def error_of(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def put_on_int4_grid(decoder):
    """Makes each block a power of two times integers that span int4, or in the head int8."""
    random = np.random.default_rng(0)
    for name, array in decoder.weights.items():
        if array.ndim < 2:
            continue
        is_tied = name == "token_embd.weight" and decoder.config["tie_word_embeddings"]
        lowest = -127 if is_tied or name == "output.weight" else -8
        levels = random.integers(lowest, -lowest, array.shape)
        levels[:, ::32] = lowest
        exponents = random.integers(3, 6, (len(array), -(-array.shape[1] // 32)))
        scales = np.repeat(2.0**-exponents, 32, 1)[:, : array.shape[1]] / (
            8 if lowest == -8 else 128
        )
        decoder.weights[name] = np.float32(levels * scales)


@pytest.mark.parametrize(
    ("family", "dtype"),
    [("llama", ml_dtypes.bfloat16), ("gpt2", np.float16), ("phi3", np.float32)],
)
def test_weights_that_int4_holds_are_unchanged(family, dtype, tmp_path):
    """The MLP's matrices span several chunks, and one has a short last block."""
    sizes = {"hidden_size": 96, "head_dim": 24, "intermediate_size": 11_000}
    decoder = Decoder(family, num_hidden_layers=1, **sizes)
    put_on_int4_grid(decoder)
    tensors = {name: array.astype(dtype) for name, array in decoder.folder_tensors().items()}
    folder = write_folder(tmp_path, decoder.folder_config(), tensors)
    # Rounding the activations to int8 accounts for this much. Rounding to int4 would add over 8%.
    assert error_of(logits(folder, weights="int4"), logits(folder)) < 0.03


@pytest.mark.parametrize("family", ["gemma2", "qwen2"])
def test_the_error_follows_the_bits(family, tmp_path):
    path = Decoder(family).write_gguf(tmp_path / "model.gguf")
    expected = logits(path)
    errors = {bits: error_of(logits(path, weights=f"int{bits}"), expected) for bits in (4, 8)}
    assert 0.002 < errors[8] < 0.03 and 5 * errors[8] < errors[4] < 0.4


def test_a_package_holds_the_quantised_weights(tmp_path):
    decoder = Decoder(hidden_size=256, intermediate_size=2048, num_hidden_layers=1)
    count = sum(array.size for array in decoder.weights.values())
    folder = decoder.write_folder(tmp_path / "model")
    for bits in 4, 8:
        model = sartor.LanguageModel(folder, weights=f"int{bits}", max_batch=1, context=32)
        model.save(path := tmp_path / f"int{bits}.sartor")
        assert bits < path.stat().st_size * 8 / count < bits + 3.5
        np.testing.assert_array_equal(
            sartor.LanguageModel(path).logits(TOKENS), model.logits(TOKENS)
        )


def test_the_cache_is_float16_by_default(tmp_path):
    folder = Decoder(num_hidden_layers=1).write_folder(tmp_path)
    default = logits(folder, weights="int8")
    np.testing.assert_array_equal(default, logits(folder, weights="int8", cache_dtype="float16"))
    assert not np.array_equal(default, logits(folder, weights="int8", cache_dtype="float32"))


def test_an_unknown_value_is_refused(tmp_path):
    with pytest.raises(sartor.Error, match=r"weights.*int8.*int4.*q4_0"):
        sartor.LanguageModel(Decoder().write_folder(tmp_path), weights="q4_0")


def test_quantised_weights_are_refused(tmp_path):
    decoder, name, ggml_type = Decoder(), "blk.1.ffn_up.weight", gguf.GGMLQuantizationType.Q8_0
    blocks = {name: (gguf.quantize(decoder.weights[name], ggml_type), ggml_type)}
    path = decoder.write_gguf(tmp_path / "model.gguf", tensors=blocks)
    with pytest.raises(sartor.Error, match=rf'expected float weights.*"{name}" in gguf:q8_0'):
        sartor.LanguageModel(path, weights="int4")


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (np.full((64, 32), np.inf, np.float32), "expected finite weights to quantise, got inf"),
        (np.ones((64, 16), np.float32), r"expected the shape \[64, 32\], got \[64, 16\]"),
    ],
)
def test_a_bad_matrix_is_named(tensor, message, tmp_path):
    path = Decoder().write_gguf(tmp_path / "model.gguf", tensors={"blk.1.ffn_up.weight": tensor})
    with pytest.raises(sartor.Error, match=f'"blk.1.ffn_up.weight": {message}'):
        sartor.LanguageModel(path, weights="int4")
