"""`load` on GGUF files and Hugging Face folders. tests/models compares them with transformers."""

import json
import os
import struct

import gguf
import ml_dtypes
import numpy as np
import onnx
import pytest
from decoder_files import FAMILIES, Decoder, write_folder
from decoder_reference import reference_logits
from gpu_checks import compile_whole
from support import assert_close, run_onnxruntime

import sartor

TOKENS = np.random.default_rng(0).integers(96, size=(2, 9))
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0f\nsize 16\n"
Type = gguf.GGMLQuantizationType
# All that the gguf package decodes.
BLOCK_NAMES = """Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S
    IQ3_XXS IQ3_S IQ4_NL IQ4_XS TQ1_0 TQ2_0 MXFP4 NVFP4"""
BLOCK_TYPES = [Type[name] for name in BLOCK_NAMES.split()]


def check_logits(logits, model):
    assert_close(logits, np.stack([reference_logits(model, row) for row in TOKENS]), 0, atol=1e-4)


def check_program(program, model):
    check_logits(program.run({"input_ids": TOKENS})["logits"], model)


def check(source, model):
    check_program(sartor.compile(sartor.load(source)), model)


def error_of(source):
    with pytest.raises(sartor.Error) as caught:
        sartor.load(source)
    return str(caught.value)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder(family, tmp_path):
    model = Decoder(family)
    check(model.write_folder(tmp_path, shards=1 + len(family) % 2), model)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_gguf_file(family, tmp_path):
    model = Decoder(family)
    check(model.write_gguf(tmp_path / "a.gguf", {"general.alignment": 128}), model)


def saved(source, folder):
    """The graph's text and weights, which are quicker to compare than its logits."""
    files = sartor.export_graph(sartor.load(source), "mlir", folder / "saved.mlir")
    return [file.read_bytes() for file in files]


def test_any_part_of_a_split_file_and_the_bytes_of_a_whole_one(tmp_path):
    whole = Decoder().write_gguf(tmp_path / "whole.gguf")
    Decoder().write_gguf(tmp_path / "a.gguf", parts=3)
    first, second, third = sorted(tmp_path.glob("a-*"))
    for source in first, second, third, whole.read_bytes():
        assert saved(source, tmp_path) == saved(whole, tmp_path)
    assert 'named like "model-00001-of-00003.gguf"' in error_of(first.read_bytes())
    third.write_bytes(second.read_bytes())
    assert 'part 3 of 3, "a-00003-of-00003.gguf": "split.no" must be 2, got 1' in error_of(first)
    second.unlink()
    assert 'part 2 of 3, "a-00002-of-00003.gguf"' in error_of(first)


def test_linked_weights_old_buffers_and_a_head_in_place_of_its_tied_embedding(tmp_path):
    model = Decoder(tie_word_embeddings=True)
    tensors = model.folder_tensors()
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")
    tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = np.ones(4, np.float32)
    folder = write_folder(tmp_path / "a", model.folder_config(), tensors)
    (folder / "model.safetensors").rename(tmp_path / "blob")
    (folder / "model.safetensors").symlink_to(tmp_path / "blob")
    check(folder, model)


def test_rope_scaling_that_is_added_to_a_new_config_takes_effect(tmp_path):
    added = Decoder(
        rope_parameters={"rope_type": "default", "rope_theta": 7.0},
        rope_scaling={"type": "linear", "factor": 2.0},
    )
    new = Decoder(rope_parameters={"rope_type": "linear", "rope_theta": 7.0, "factor": 2.0})
    assert saved(added.write_folder(tmp_path), tmp_path) == saved(
        new.write_folder(tmp_path), tmp_path
    )


@pytest.mark.parametrize("family", ["llama", "phi3"])
def test_frequencies_that_a_gguf_file_divides(family, tmp_path):
    divisors = np.float32([1, 2, 3, 4] if family == "llama" else [2, 5])
    scaling = {"short_factor": divisors, "long_factor": divisors, "attention_factor": 1.0}
    metadata, tensors = {}, {"rope_freqs.weight": divisors}
    if family == "phi3":
        scaling |= {"short_factor": divisors / 2, "attention_factor": 1.25}
        tensors = {f"rope_factors_{n}.weight": scaling[f"{n}_factor"] for n in ["short", "long"]}
        metadata["phi3.rope.scaling.attn_factor"] = 1.25
        metadata["phi3.rope.scaling.original_context_length"] = 8
    model = Decoder(family, rope_scaling=scaling, original_max_position_embeddings=8)
    check(model.write_gguf(tmp_path / "a.gguf", metadata, tensors), model)


def random_blocks(ggml_type, shape):
    """Random bytes, from the blocks whose weights are of a useful size."""
    elements, size = gguf.GGML_QUANT_SIZES[ggml_type]
    random = np.random.default_rng(ggml_type)
    blocks = random.integers(256, size=(2**20 // size, size), dtype=np.uint8)
    with np.errstate(all="ignore"):
        largest = np.abs(gguf.dequantize(blocks, ggml_type)).max(-1)
    blocks = blocks[(largest > 0.01) & (largest < 0.3)]
    assert len(blocks) >= 4
    return random.choice(blocks, (shape[0], shape[1] // elements)).reshape(shape[0], -1)


def test_each_block_format_and_float_type(tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 256, "head_dim": 64, "num_hidden_layers": 4}
    model, tensors = Decoder("qwen3", **sizes), {}
    names = [name for name, array in model.weights.items() if array.ndim == 2]
    for name, ggml_type in zip(names, BLOCK_TYPES, strict=False):
        tensors[name] = random_blocks(ggml_type, model.weights[name].shape), ggml_type
    for name, ggml_type, dtype in [
        (names[-1], Type.F16, np.float16),
        (names[-2], Type.BF16, ml_dtypes.bfloat16),
    ]:
        tensors[name] = model.weights[name].astype(dtype).view(np.uint8), ggml_type
    assert len(tensors) == len(BLOCK_TYPES) + 2
    model.weights |= {name: gguf.dequantize(*tensor) for name, tensor in tensors.items()}

    graph = sartor.load(model.write_gguf(tmp_path / "a.gguf", tensors=tensors))
    for name in tensors:
        graph.output(name, sartor.astype(graph.tensor(name), "float32"))
    outputs = sartor.compile(graph).run({"input_ids": TOKENS})
    for name in tensors:
        assert_close(outputs[name], model.weights[name], 1e-6, cancels=True)
    check_logits(outputs["logits"], model)


def test_the_graph_saves_exports_and_packages(tmp_path):
    model = Decoder("gemma2")
    name = "blk.0.ffn_up.weight"
    tensors = {name: (gguf.quantize(model.weights[name], Type.Q4_0), Type.Q4_0)}
    model.weights[name] = gguf.dequantize(*tensors[name])
    graph = sartor.load(model.write_gguf(tmp_path / "a.gguf", tensors=tensors))
    sartor.export_graph(graph, "onnx", tmp_path / "a.onnx")
    check_logits(run_onnxruntime(onnx.load(tmp_path / "a.onnx"), {"input_ids": TOKENS})[0], model)
    sartor.export_graph(graph, "mlir", tmp_path / "a.mlir")
    sartor.compile(sartor.load(tmp_path / "a.mlir")).save(tmp_path / "a.sartor")
    check_program(sartor.load_program(tmp_path / "a.sartor"), model)


@pytest.mark.usefixtures("silent_validation")
def test_the_graph_runs_on_the_gpu(tmp_path):
    model = Decoder("gemma2")
    check_program(compile_whole(sartor.load(model.write_folder(tmp_path))), model)


def test_gradients_of_all_weights_match_a_finite_difference(tmp_path):
    model = Decoder("qwen2", num_hidden_layers=1, tie_word_embeddings=True)
    graph = sartor.load(model.write_gguf(tmp_path / "a.gguf"))
    assert set(graph.weights) == set(model.weights)
    variables = [graph.make_variable(name) for name in model.weights]
    train = graph.function("train")
    loss = sartor.mean(sartor.sin(graph.tensor("logits")))
    for name, gradient in zip(model.weights, sartor.gradients(loss, variables), strict=True):
        train.output(f"d {name}", gradient)
    gradients = sartor.compile(train).run({"input_ids": TOKENS}, "train")
    for name, weight in list(model.weights.items()):
        gradient, losses = gradients[f"d {name}"], []
        norm = np.linalg.norm(gradient)
        for step in -0.01, 0.01:
            model.weights[name] = weight + step * gradient / norm
            losses.append(
                np.sin([reference_logits(model, row) for row in TOKENS], dtype="f8").mean()
            )
        model.weights[name] = weight
        assert (losses[1] - losses[0]) / 0.02 == pytest.approx(norm, rel=1e-2), name


def test_the_compile_cache_misses_when_any_file_changes(tmp_path, monkeypatch):
    monkeypatch.delenv("SARTOR_CACHE_MB")
    monkeypatch.setenv("SARTOR_CACHE_DIR", str(tmp_path / "cache"))
    model = Decoder(num_hidden_layers=1)
    folder = model.write_folder(tmp_path / "a", shards=2)
    first = model.write_gguf(tmp_path / "a.gguf", parts=2)
    for source in folder, folder, first, first:
        check(source, model)
    assert any((tmp_path / "cache").iterdir())

    times = {file: file.stat().st_mtime_ns for file in [*folder.iterdir(), *tmp_path.glob("a-*")]}
    for weight in model.weights["output_norm.weight"], model.weights["output.weight"]:
        weight *= -1.5
        model.write_folder(folder, shards=2)
        model.write_gguf(tmp_path / "a.gguf", parts=2)
        for file, time in times.items():
            os.utime(file, ns=(time, time))
        check(folder, model)
    check(first, model)
    model.config["rope_theta"] = 300.0
    (folder / "config.json").write_text(json.dumps(model.folder_config()))
    check(folder, model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_type": "lfm2"}, 'gpt2, got "lfm2"; export this Hugging Face model with `optimum'),
        ({"model_type": None}, '"model_type" must be a string, got null; export this'),
        ({"quantization_config": {"bits": 4}}, '"quantization_config" must be absent'),
        ({"per_layer_config": {"0": {"head_dim": 4}}}, '"per_layer_config" must be absent'),
        ({"is_causal": False}, '"is_causal" must be true, got false'),
        ({"use_bidirectional_attention": True}, '"use_bidirectional_attention" must be false'),
        ({"hidden_act": "xielu"}, 'or relu, got "xielu"'),
        ({"layer_types": ["conv", "conv"]}, '"sliding_attention", got "conv"'),
        ({"layer_types": ["full_attention"]}, '"layer_types" must be a list of 2 entries'),
        ({"rope_scaling": {"rope_type": "axial"}}, 'longrope or yarn, got "axial"'),
        ({"rope_scaling": {"mrope_section": [1]}}, 'got "mrope_section"'),
        ({"rope_scaling": 2}, '"rope_scaling" must be an object, got 2'),
        ({"rope_scaling": {"type": "linear", "factor": 1e-300}}, "finite frequencies"),
        ({"num_key_value_heads": 3}, "a divisor of the 4 heads, got 3"),
        ({"num_hidden_layers": 10**9}, '"num_hidden_layers" must be at most'),
        ({"num_hidden_layers": 3}, 'a tensor "model.layers.2.input_layernorm.weight", got none'),
        ({"num_hidden_layers": 1}, 'of this family, got "model.layers.1.'),
        ({"vocab_size": 2**31 - 1}, "expected the shape [2147483647, 32], got [96, 32]"),
        ({"hidden_size": "32"}, '"hidden_size" must be a whole number'),
        ({"rms_norm_eps": -1}, '"rms_norm_eps" must be a positive number, got -1'),
        ({"eos_token_id": ["a"]}, '"eos_token_id" must be a token id'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_config(options, message, tmp_path):
    model = Decoder("mistral")
    folder = write_folder(tmp_path, model.folder_config() | options, model.folder_tensors())
    assert message in error_of(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"general.architecture": "mamba"}, 'gpt2, got "mamba"'),
        ({"llama.expert_count": 8}, 'got "llama.expert_count"'),
        ({"llama.attention.causal": False}, '"attention.causal" must be true'),
        ({"llama.attention.head_count": [4, 2]}, '"attention.head_count" must be a whole number'),
        ({"llama.attention.layer_norm_rms_epsilon": None}, 'rms_epsilon" must be a positive'),
        ({"llama.context_length": None}, '"context_length" must be a whole number'),
        ({"llama.rope.dimension_count": 10}, "a head's 8 elements, got 10"),
        ({"token_embd.weight": None}, 'a tensor "token_embd.weight", got none'),
        ({"blk.0.ffn_gate_inp.weight": np.ones(4, "f4")}, 'got "blk.0.ffn_gate_inp.weight"'),
        ({"output_norm.weight": np.ones(32, "i4")}, "got type 26"),
        ({"rope_freqs.weight": np.zeros(4, "f4")}, '"rope_freqs.weight" must be positive numbers'),
        ({"rope_freqs.weight": np.ones(3, "f4")}, "a list of 4 entries"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_gguf_file(changes, message, tmp_path):
    metadata, tensors = ({}, changes) if next(iter(changes)).endswith("weight") else (changes, {})
    assert message in error_of(Decoder().write_gguf(tmp_path / "a.gguf", metadata, tensors))


def test_a_cut_or_damaged_gguf_file_is_refused_or_read(tmp_path):
    model = Decoder(num_hidden_layers=1)
    tensors = {
        "output.weight": (gguf.quantize(model.weights["output.weight"], Type.Q8_0), Type.Q8_0)
    }
    path = model.write_gguf(tmp_path / "a.gguf", {"tokenizer.ggml.tokens": ["a", "b"]}, tensors)
    content, header = path.read_bytes(), gguf.GGUFReader(path).data_offset
    for size in [*range(4, header, 7), header, len(content) - 1]:
        assert "cut short" in error_of(content[:size])
    assert "got version 1" in error_of(b"GGUF\1\0\0\0" + content[8:])
    assert "got a big-endian one" in error_of(b"GGUF\0\0\0\3" + content[8:])
    for i, at in enumerate(range(4, header - 8)):
        word = struct.pack("<Q", [2**64 - 1, 2**63 - 1, 2**31, 0, 2**40][i % 5])
        try:
            sartor.load(content[:at] + word + content[at + 8 :])
        except sartor.Error as error:
            assert "memory" not in str(error) and len(str(error)) < 5000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", b'{"model_type": "ll', "config.json: expected JSON"),
        ("config.json", b"[" * 10**5, "at most 64 levels"),
        ("config.json", b"[]", "expected a JSON object, got array"),
        ("config.json", LFS_POINTER, "config.json: expected the file's contents, got a Git LFS"),
        ("tokenizer.json", LFS_POINTER, "tokenizer.json: expected the file's contents, got a Git"),
        ("model.safetensors", LFS_POINTER, "got a Git LFS pointer"),
        ("model-00002-of-00002.safetensors", LFS_POINTER, "got a Git LFS pointer"),
        ("model-00002-of-00002.safetensors", None, '"model-00002-of-00002.safetensors": '),
        ("model.safetensors.index.json", b"{}", '"weight_map" must be an object that names'),
        ("model.safetensors.index.json", b'{"weight_map": {"a": "../a"}}', "got one outside"),
        ("model.safetensors.index.json", None, "expected model.safetensors or"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_folder(name, content, message, tmp_path):
    file = Decoder().write_folder(tmp_path, shards=2) / name
    file.unlink(missing_ok=True)
    if content:
        file.write_bytes(content)
    with pytest.raises(sartor.Error) as caught:
        sartor.LanguageModel(tmp_path)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("model_type", "name", "advice"),
    [
        ("bert", "onnx/model.onnx", "; name a model in it, such as {}"),
        ("bert", "model.safetensors", "; export this Hugging Face model with `optimum-cli export"),
        ("llama", "model-q4_0.gguf", "; name a model in it, such as {}"),
        ("llama", "pytorch_model.bin", "; transformers' save_pretrained converts"),
        (None, "model-q4_0.gguf", "; name a model in it, such as {}"),
    ],
)
def test_advice_on_a_folder_that_holds_something_else(model_type, name, advice, tmp_path):
    (tmp_path / "onnx").mkdir()
    (tmp_path / name).touch()
    if model_type:
        (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    assert advice.format(tmp_path / name) in error_of(tmp_path)
