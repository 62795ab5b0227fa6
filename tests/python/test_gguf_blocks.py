"""GGUF's block formats keep their size in memory, and their values in every kernel."""

import math

import gguf
import numpy as np
import onnx
import pytest
from decoder_files import Decoder
from gpu_checks import compile_whole
from support import (
    NARROW_CPU,
    assert_close,
    assert_close_in_norm,
    compile_guarded,
    normal,
    run_emulated,
    run_onnxruntime,
)

import sartor as s

# The offsets of a block's float16 factors, and the weights that share a scale.
FORMATS = {
    "Q4_0": ([0], 32),
    "Q4_1": ([0, 2], 32),
    "Q5_0": ([0], 32),
    "Q5_1": ([0, 2], 32),
    "Q8_0": ([0], 32),
    "Q2_K": ([80, 82], 16),
    "Q3_K": ([108], 16),
    "Q4_K": ([0, 2], 32),
    "Q5_K": ([0, 2], 32),
    "Q6_K": ([208], 16),
    "IQ4_NL": ([0], 32),
    "IQ4_XS": ([0], 32),
}
TABLE = "token_embd.weight"
ONE_TOKEN = {"batch": 1, "length": 1}
IDS = np.array([138, 0, -70])


def random_blocks(name, shape, unit=1.1e-3):
    """Gives the bytes with their type, and their values. Some factors are 0."""
    kind, random = gguf.GGMLQuantizationType[name], np.random.default_rng(0)
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (math.prod(shape) // length, size), np.uint8)
    for offset in FORMATS[name][0]:
        factors = np.float16(random.integers(-8, 9, (len(blocks), 1)) * unit)
        blocks[:, offset : offset + 2] = factors.view(np.uint8)
    blocks = blocks.reshape(shape[0], -1)
    return (blocks, kind), gguf.dequantize(blocks, kind)


def write_model(path, tensors, shape):
    """The smallest layer there can be, with a head that is tied unless `tensors` has one."""
    sizes = {"vocab_size": shape[0], "hidden_size": shape[1], "num_hidden_layers": 1}
    sizes |= {"intermediate_size": 8, "num_attention_heads": 1, "num_key_value_heads": 1}
    is_tied = "output.weight" not in tensors
    return Decoder(tie_word_embeddings=is_tied, **sizes).write_gguf(path, tensors=tensors)


def with_table_function(name, shape, folder):
    """A model whose function "table" looks up rows, and multiplies by its tied head."""
    packed, dense = random_blocks(name, shape)
    graph = s.load(write_model(folder / "a.gguf", {TABLE: packed}, shape))
    function, table = graph.function("table"), graph.tensor(TABLE)
    function.output("y", function.input("x", ["count", shape[1]]) @ s.transpose(table))
    function.output("rows", s.take(table, function.input("ids", [3], "int64"), 0))
    return graph, dense


def rounded(x, block):
    blocks = x.reshape(-1, block)
    units = np.abs(blocks).max(1, keepdims=True) / np.float32(127)
    return (np.rint(blocks / units) * np.float64(units)).reshape(x.shape)


@pytest.mark.parametrize("name", FORMATS)
def test_every_kernel_takes_the_exact_weights(name, tmp_path):
    (graph, dense), x = with_table_function(name, [139, 768], tmp_path), normal(7, 768)

    def check(expected, **options):
        program = compile_guarded(graph, "end", dims=ONE_TOKEN, **options)
        for count in 1, 7:
            results = program.run({"ids": IDS, "x": x[:count]}, "table")
            assert_close(results["rows"], dense[IDS], 1e-7, cancels=True)
            assert_close(results["y"], expected[:count], 3e-6, cancels=True)
        return program

    check(np.float32(np.float64(x) @ dense.T), cpu=NARROW_CPU)
    expected = np.float32(rounded(x, FORMATS[name][1]) @ dense.T)
    check(expected, quantize_activations=True)
    program = check(expected, cpu=[NARROW_CPU, "aarch64+dotprod"], quantize_activations=True)
    program.save(tmp_path / "model.sartor")
    on_arm = run_emulated(tmp_path, {"x": x, "ids": IDS}, "--function", "table")
    assert_close(on_arm, expected, 3e-6, cancels=True)


@pytest.mark.parametrize(
    ("name", "tables"), [(name, 1) for name in FORMATS] + [("Q5_K", 2), ("IQ4_NL", 2)]
)
def test_a_weight_takes_as_many_bits_as_in_the_file(name, tables, tmp_path):
    """With two tables, the head is not tied."""
    rows, columns, sizes = 1024, 2048, []
    for count in rows, 2 * rows:
        packed, _ = random_blocks(name, [count, columns])
        tensors = dict.fromkeys([TABLE, "output.weight"][:tables], packed)
        graph = s.load(write_model(tmp_path / f"{count}.gguf", tensors, [count, columns]))
        program = s.compile(graph, dims=ONE_TOKEN, cpu=NARROW_CPU, quantize_activations=True)
        program.save(tmp_path / "a.sartor")
        sizes.append((tmp_path / "a.sartor").stat().st_size)
    length, size = gguf.GGML_QUANT_SIZES[packed[1]]
    bits = (sizes[1] - sizes[0]) * 8 / (tables * rows * columns)
    assert bits == pytest.approx(size * 8 / length, abs=0.04)


@pytest.mark.usefixtures("silent_validation")
@pytest.mark.parametrize("name", ["Q4_1", "Q4_K", "IQ4_XS"])
def test_on_the_gpu(name, tmp_path):
    graph, dense = with_table_function(name, [139, 768], tmp_path)
    program = compile_whole(graph, dims=ONE_TOKEN)
    for x in normal(1, 768), normal(40, 768):
        results = program.run({"ids": IDS, "x": x}, "table")
        assert_close(results["rows"], dense[IDS], 1e-6, cancels=True)
        assert_close(results["y"], np.float32(np.float64(x) @ dense.T), 1e-5, cancels=True)


@pytest.mark.parametrize("name", ["Q2_K", "Q4_K"])
def test_two_levels_of_scales_export_to_onnx(name, tmp_path):
    packed, dense = random_blocks(name, [96, 256])
    graph = s.load(write_model(tmp_path / "a.gguf", {TABLE: packed}, dense.shape))
    graph.output("table", graph.tensor(TABLE))
    s.export_graph(graph, "onnx", tmp_path / "a.onnx")
    _, table = run_onnxruntime(onnx.load(tmp_path / "a.onnx"), {"input_ids": np.array([[1]])})
    assert_close(table, dense, 1e-6, cancels=True)


def test_a_language_model_whose_projections_differ_in_format(tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "head_dim": 128, "num_hidden_layers": 1}
    model = Decoder(vocab_size=512, num_attention_heads=2, num_key_value_heads=2, **sizes)
    names = [name for name, array in model.weights.items() if array.ndim == 2]
    formats = ["Q4_K", "Q4_K", "Q4_1", "IQ4_XS", "Q2_K", "Q5_K", "Q5_1", "Q6_K", "Q3_K"]
    packed, dense = {}, {}
    for name, block_format in zip(names, formats, strict=False):
        packed[name], dense[name] = random_blocks(block_format, model.weights[name].shape, 1e-5)
    ids = np.arange(0, 512, 41)
    floats = s.load(model.write_gguf(tmp_path / "floats.gguf", tensors=dense))
    expected = s.compile(floats).run({"input_ids": ids[None]})["logits"][0]
    path = model.write_gguf(tmp_path / "packed.gguf", tensors=packed)
    exact = s.compile(s.load(path)).run({"input_ids": ids[None]})["logits"][0]
    assert_close_in_norm(exact, expected, 1e-5)
    assert_close_in_norm(s.LanguageModel(path, cpu=NARROW_CPU).logits(ids), expected, 0.02)
