"""`LanguageModel` on ONNX decoders, against ONNX Runtime on whole sequences without a cache."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from exported_decoders import VOCABULARY, Exported
from support import assert_close, assert_close_in_norm, make_model, node
from text_files import tokenizer_json

import sartor

PLAIN, GROUPED = Exported(), Exported(grouped=True, inputs=("attention_mask",))
FORMS = {
    "optimum": PLAIN,
    "no positions": Exported(inputs=("attention_mask",)),
    "only tokens, batch of 1": Exported(inputs=(), batch=1),
    "merged": Exported(merged=True),
    "square mask": Exported(square_mask=True),
    "transposed keys": Exported(transposed_keys=True),
    "genai": GROUPED,
    "seqlens_k": replace(GROUPED, inputs=("seqlens_k", "total_sequence_length")),
    "sliding cache, pruned head": replace(GROUPED, window=5, sliding_cache=True, pruned=True),
    "longrope": replace(GROUPED, long_rope=True),
}


def tokens(count):
    return np.random.default_rng(count).integers(VOCABULARY, size=count).tolist()


def greedy(form, prompt, count):
    sequence = list(prompt)
    for _ in range(count):
        logits = form.logits(sequence)[-1]
        assert np.diff(np.sort(logits)[-2:]) > 1e-3, "a tie would decide the test"
        sequence.append(int(logits.argmax()))
    return sequence[len(prompt) :]


@pytest.mark.parametrize("name", FORMS)
def test_logits_batches_prefixes_and_packages(name, tmp_path):
    form = FORMS[name]
    (tmp_path / "config.json").write_text('{"max_position_embeddings": 24}')
    model = sartor.LanguageModel(form.write(tmp_path / "decoder.onnx"))
    for prompt in tokens(1), tokens(8), tokens(24):
        assert_close(model.logits(prompt), form.logits(prompt), 0, atol=1e-4)
    prompts = [tokens(length) for length in (6, 1, 13, 3)]
    expected = [greedy(form, prompt, 5) for prompt in prompts]
    assert model.generate_batch(prompts, max_tokens=5) == expected

    assert list(model.generate(prompts[2], max_tokens=5)) == expected[2]
    before, longer = model.tokens_read, [*prompts[2], *expected[2], 7, 8]
    assert list(model.generate(longer, max_tokens=1)) == greedy(form, longer, 1)
    assert model.tokens_read - before == 3
    with pytest.raises(sartor.Error, match="the context is full: expected at most 24 tokens"):
        list(model.generate(longer))

    model.save(tmp_path / "model.sartor")
    package = sartor.LanguageModel(tmp_path / "model.sartor")
    assert package.generate_batch(prompts, max_tokens=5) == expected


@pytest.mark.parametrize("name", ["optimum", "merged", "genai", "longrope"])
def test_a_prompt_of_several_chunks(name, tmp_path):
    form, prompt = replace(FORMS[name], positions=600), tokens(590)
    model = sartor.LanguageModel(form.write(tmp_path / "a.onnx"), context=600, max_batch=1)
    assert_close(model.logits(prompt), form.logits(prompt), 0, atol=2e-4)
    prompt[100:] = tokens(490)
    assert list(model.generate(prompt, max_tokens=2)) == greedy(form, prompt, 2)


@pytest.mark.parametrize(
    ("form", "options", "tolerance"),
    [
        (replace(PLAIN, dtype="float16"), {}, 1e-2),
        (replace(GROUPED, dtype="float16"), {"cache_dtype": "float32"}, 1e-2),
        (replace(GROUPED, quantized=True), {}, 1e-2),
        (PLAIN, {"cache_dtype": "int8"}, 5e-2),
        (Exported(merged=True), {"weights": "int8"}, 1e-1),
    ],
)
def test_narrow_types(form, options, tolerance, tmp_path):
    model = sartor.LanguageModel(form.write(tmp_path / "a.onnx"), **options)
    logits, expected = model.logits(tokens(12)), form.logits(tokens(12))
    assert_close_in_norm(logits, expected, tolerance)
    assert abs(logits - expected).max() > 2e-4


def test_the_folders_of_the_hub_and_of_genai(tmp_path):
    prompt = tokens(4)
    expected = greedy(PLAIN, prompt, 2)
    hub = tmp_path / "hub"
    PLAIN.write(hub / "onnx/model.onnx")
    GROUPED.write(hub / "onnx/model_q4.onnx")
    (hub / "config.json").write_text('{"model_type": "any", "n_positions": 20}')
    (hub / "generation_config.json").write_text(f'{{"eos_token_id": {expected[1]}}}')
    (hub / "tokenizer.json").write_text(json.dumps(tokenizer_json()))
    for path in hub, hub / "onnx/model.onnx":
        model = sartor.LanguageModel(path)
        assert (model.context, list(model.generate(prompt))) == (20, expected[:1])
        assert model.encode("ab")

    genai = GROUPED.write(tmp_path / "genai/own.onnx").parent
    PLAIN.write(genai / "model.onnx")
    config = {"context_length": 16, "eos_token_id": [1, 2], "decoder": {"filename": "own.onnx"}}
    (genai / "genai_config.json").write_text(json.dumps({"model": config}))
    model = sartor.LanguageModel(genai)
    assert (model.context, model.end_tokens) == (16, [1, 2])
    assert_close(model.logits(prompt), GROUPED.logits(prompt), 0, atol=1e-4)

    config["decoder"]["filename"] = "../hub/onnx/model.onnx"
    (genai / "genai_config.json").write_text(json.dumps({"model": config}))
    with pytest.raises(sartor.Error, match='"filename" must be a file in the model\'s folder'):
        sartor.LanguageModel(genai)
    (hub / "onnx/model.onnx").rename(hub / "onnx/model_fp32.onnx")
    with pytest.raises(sartor.Error, match=r"name one of .*model_fp32\.onnx, .*model_q4\.onnx"):
        sartor.LanguageModel(hub)


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        (PLAIN, {"context": 25}, "context must be from 1 to 24, got 25"),
        (FORMS["no positions"], {"max_batch": 2}, 'max_batch must be 1 .* "position_ids", got 2'),
        (Exported(batch=1), {"max_batch": 2}, "max_batch must be 1 .* no symbolic batch axis"),
        (Exported(quantized=True), {"weights": "int4"}, "expected float weights to quantise"),
        (Exported(inputs=("pixel_values",)), {}, 'input "pixel_values": expected token ids, a'),
        (Exported(batch=2), {}, 'input "input_ids": expected .* batch that is symbolic or 1'),
    ],
)
def test_a_refused_option_or_input(form, options, message, tmp_path):
    with pytest.raises(sartor.Error, match=message):
        sartor.LanguageModel(form.write(tmp_path / "a.onnx"), **options)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pixels", 'expected a decoder, with the input "input_ids", got a model with "pixels"'),
        ("input_ids", "expected a decoder with a key/value cache"),
    ],
)
def test_a_model_that_is_no_decoder(name, message, tmp_path):
    nodes, weights = [node("Gather", f"table {name}")], {"table": np.zeros((4, 4), np.float32)}
    inputs = {name: (["batch", "length"], "int64")}
    onnx.save(make_model(nodes, inputs, weights=weights), tmp_path / "a.onnx")
    with pytest.raises(sartor.Error, match=message):
        sartor.LanguageModel(tmp_path / "a.onnx")
