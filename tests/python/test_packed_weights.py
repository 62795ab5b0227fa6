"""Quantised weights go from the model's file to the kernels with no larger copy on the way."""

import os
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from array_formats import safetensors_bytes, weights_checksum
from mil_programs import mb, package, tensor, types
from onnx import helper
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from single_nodes import run_reference
from support import (
    NARROW_CPU,
    WIDE_CPU,
    assert_close,
    compile_guarded,
    make_model,
    node,
    normal,
    run_emulated,
)

import sartor as s

INT4, UINT4, INT2 = ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2


def codes(dtype, *shape):
    limits, random = ml_dtypes.iinfo(dtype), np.random.default_rng(shape)
    return random.integers(limits.min, limits.max, shape, np.int16, True).astype(dtype)


def package_size(graph, folder, **options):
    s.compile(graph, **options).save(folder / "model.sartor")
    return (folder / "model.sartor").stat().st_size


def load(model):
    return s.load(model.SerializeToString())


def saved_and_loaded(graph, folder):
    s.export_graph(graph, "mlir", folder / "out.mlir")
    return s.load(folder / "out.mlir")


# Weights are read in chunks of 2^20 elements. These span several, and a chunk ends within a byte.
@pytest.mark.parametrize("dtype", [INT4, UINT4, INT2, np.int8])
@pytest.mark.parametrize("by_columns", [False, True])
def test_a_matrix_of_several_chunks(dtype, by_columns):
    q, scale, x = codes(dtype, 1056, 2031), normal(33, 2031), normal(1, 1056)
    expected = np.float32(x @ (np.float64(q) * scale.repeat(32, 0)))
    nodes = [
        node("DequantizeLinear", "q s", "d", axis=int(by_columns), block_size=32),
        node("Gemm", "x d", transB=int(by_columns)),
    ]
    weights = {"q": q.T, "s": scale.T} if by_columns else {"q": q, "s": scale}
    graph = load(make_model(nodes, {"x": [1, 1056]}, weights=weights, opset=25))
    assert_close(s.compile(graph).run({"x": x})["y"], expected, 3e-6, cancels=True)


@pytest.mark.parametrize("bits", [1, 2, 3, 4, 6])
def test_core_ml_palettes_of_several_chunks(bits, tmp_path):
    picks = np.random.default_rng(bits).integers(2**bits, size=(1120, 1000), dtype=np.uint8)
    tables, x = normal(35, 1, 2**bits, 1), normal(2, 1000)
    dense = np.take_along_axis(tables[:, 0, :, 0].repeat(32, 0), picks, 1)
    indices = picks.astype(types.nptype_from_builtin(types.string_to_builtin(f"uint{bits}")))

    def build(x, ids):
        weights = mb.constexpr_lut_to_dense(indices=indices, lut=tables)
        return mb.linear(x=x, weight=weights), mb.gather(x=weights, indices=ids)

    inputs = {"x": tensor(2, 1000), "ids": tensor(3, dtype="int32")}
    graph, ids = s.load(package(tmp_path, build, inputs, 18)), np.int32([1119, 0, 40])
    product, rows = s.compile(graph).run({"x": x, "ids": ids}).values()
    assert_close(product, np.float32(np.float64(x) @ dense.T), 3e-6, cancels=True)
    assert_close(rows, dense[ids])
    assert package_size(graph, tmp_path) < 2.2 * picks.size
    saved = saved_and_loaded(graph, tmp_path)
    assert_close(s.compile(saved).run({"x": x, "ids": ids})[list(saved.outputs)[1]], dense[ids])
    assert (tmp_path / "out.safetensors").stat().st_size < picks.size * bits / 8 + 20_000


def test_a_sub_byte_weight_is_exported_and_interpreted_as_it_was_stored(tmp_path):
    q, x = codes(INT4, 99, 101), normal(1, 99)
    nodes = [node("DequantizeLinear", "q s", "d"), node("MatMul", "x d")]
    graph = load(make_model(nodes, {"x": [1, 99]}, weights={"q": q, "s": np.float32(2)}, opset=21))
    s.export_graph(graph, "onnx", tmp_path / "out.onnx")
    s.export_graph(graph, "mlir", tmp_path / "out.mlir")
    stored = {t.name: t for t in onnx.load(tmp_path / "out.onnx").graph.initializer}
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(stored["q"]), q)
    for source in graph, s.load(tmp_path / "out.mlir"):
        actual = s.compile(source, device="reference").run({"x": x})["y"]
        assert_close(actual, np.float32(x @ (2 * np.float64(q))), cancels=True)


@pytest.mark.parametrize("dtype", [INT4, UINT4, INT2, ml_dtypes.float4_e2m1fn])
@pytest.mark.parametrize("shape", [(5, 13), (1031, 1019)])
def test_a_saved_graph_keeps_sub_byte_weights_packed(dtype, shape, tmp_path):
    is_float = dtype == ml_dtypes.float4_e2m1fn
    q, graph = (normal(*shape) * 3).astype(dtype) if is_float else codes(dtype, *shape), s.Graph()
    graph.output("y", s.astype(graph.constant(q), "float32") + graph.input("x", []))
    program = s.compile(saved_and_loaded(graph, tmp_path))
    assert_close(program.run({"x": np.float32(0)})["y"], np.float32(q) + 0)
    bits = 2 if dtype == INT2 else 4
    assert (tmp_path / "out.safetensors").stat().st_size < q.size * bits / 8 + 300


@pytest.mark.parametrize(
    ("packing", "error"),
    [
        (np.int64([4, 10, 11]), r"expected a stream of \[55\] bytes .* got \[50\]"),
        (np.int64([5, 10, 8]), "expected from 1 to 4 bits for an element of int4, got 5"),
        (np.int64([4, 2**62, 4]), "overflow|too large|64 bits"),
        (np.int64([4, -10, -10]), "-10"),
        (np.int64([]), "expected the bits and the shape"),
    ],
)
def test_a_saved_graphs_packing_is_checked(packing, error, tmp_path):
    graph = s.Graph()
    graph.output("y", graph.constant(codes(INT4, 10, 10)))
    saved_and_loaded(graph, tmp_path)
    arrays = {"__packing.y": packing, "y": np.zeros(50, "uint8")}
    (tmp_path / "out.safetensors").write_bytes(safetensors_bytes(arrays))
    text = (tmp_path / "out.mlir").read_text()
    text = re.sub(r'(?<=weights_checksum = ")\w+', weights_checksum(arrays), text)
    (tmp_path / "out.mlir").write_text(text)
    with pytest.raises(s.Error, match=f'weight "y": .*({error})'):
        s.load(tmp_path / "out.mlir")


def test_weights_that_differ_only_in_their_packed_bytes_share_nothing(tmp_path):
    x, programs = normal(1, 256), []
    for q in codes(INT4, 256, 300), codes(INT4, 256, 300)[::-1]:
        nodes = [node("DequantizeLinear", "q s", "d"), node("MatMul", "x d")]
        model = make_model(nodes, {"x": [1, 256]}, weights={"q": q, "s": np.float32(1)}, opset=21)
        programs.append(s.compile(load(model)))
        assert_close(programs[-1].run({"x": x})["y"], np.float32(x @ np.float64(q)), cancels=True)


def test_a_changed_file_of_sub_byte_weights_is_an_error(tmp_path):
    weights = {"q": codes(INT4, 2048, 2048), "s": np.float32(1)}
    nodes = [node("DequantizeLinear", "q s", "d"), node("MatMul", "x d")]
    onnx.save(make_model(nodes, {"x": [1, 2048]}, weights=weights, opset=21), tmp_path / "m.onnx")
    graph = s.load(tmp_path / "m.onnx")
    os.truncate(tmp_path / "m.onnx", 0)
    with pytest.raises(s.Error, match="changed since"):
        s.compile(graph)


IDS = np.array([[3, -1, 3], [0, 1002, 64]])


@pytest.mark.parametrize("dtype", [INT4, UINT4, INT2, ml_dtypes.uint2, ml_dtypes.float4_e2m1fn])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_embedding_stays_packed(dtype, axis, tmp_path):
    is_float = dtype == ml_dtypes.float4_e2m1fn
    q = (normal(1003, 2200) * 3).astype(dtype) if is_float else codes(dtype, 1003, 2200)
    scale = normal(*[(8, 2200), (1003, 18)][axis])
    dense = np.float32(q) * scale.repeat(128, axis)[:1003, :2200]
    graph = s.Graph()
    table = s.dequantize(graph.constant(q), scale, None, axis, 128)
    graph.output("y", s.take(table, graph.input("ids", ["batch", 3], "int64"), 0))
    assert_close(compile_guarded(graph, "end").run({"ids": IDS})["y"], dense[IDS])
    bits = 4 if is_float else ml_dtypes.iinfo(dtype).bits
    assert package_size(graph, tmp_path) < q.size * bits / 8 + scale.nbytes + 50_000


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, INT4, UINT4, INT2, np.float16])
def test_a_tied_embedding_is_stored_once(dtype, tmp_path):
    graph, x = s.Graph(), normal(2, 512)
    if dtype == np.float16:
        dense, bits = np.float32(q := normal(1003, 512, dtype=dtype)), 16
        table = s.astype(graph.constant(q), "float32")
    else:
        q, bits = codes(dtype, 1003, 512), ml_dtypes.iinfo(dtype).bits
        scale, points = np.float32(normal(1003, 2, dtype="float16")), codes(dtype, 1003, 2)
        dense = (np.float32(q) - np.float32(points).repeat(256, 1)) * scale.repeat(256, 1)
        table = s.dequantize(graph.constant(q), scale, graph.constant(points), 1, 256)
    graph.output("rows", s.take(table, graph.input("ids", ["batch", 3], "int64"), 0))
    graph.output("y", graph.input("x", ["length", 512]) @ s.transpose(table))
    for cpu in NARROW_CPU, WIDE_CPU:
        program = compile_guarded(graph, "end", cpu=cpu)
        rows, y = program.run({"ids": IDS, "x": x}).values()
        assert_close(rows, dense[IDS])
        assert_close(y, np.float32(np.float64(x) @ dense.T), 3e-6, cancels=True)
        with pytest.raises(s.Error, match="index 1003 is out of range for an axis of size 1003"):
            program.run({"ids": IDS + 1, "x": x})
        assert package_size(graph, tmp_path, cpu=cpu) < 1.1 * q.size * bits / 8 + 70_000
    package_size(graph, tmp_path, cpu="aarch64")
    assert_close(run_emulated(tmp_path, {"ids": IDS, "x": x}), dense[IDS])


def test_gather_block_quantized_shares_the_weights_of_matmul_n_bits(tmp_path):
    packed, scale = codes(np.uint8, 1003, 4, 64), normal(1003, 4)
    nibbles = np.stack([packed & 15, packed >> 4], -1).reshape(1003, 512)
    dense, x = (np.float32(nibbles) - 8) * scale.repeat(128, 1), normal(1, 512)
    options = {"domain": "com.microsoft", "bits": 4, "block_size": 128}
    nodes = [
        node("Reshape", "q shape", "table"),
        node("GatherBlockQuantized", "table ids s", "rows", **options),
        node("MatMulNBits", "x q s", K=512, N=1003, **options),
    ]
    weights = {"q": packed, "s": scale, "shape": np.array([1003, 256])}
    model = make_model(nodes, {"x": [1, 512], "ids": ([2, 3], "int64")}, ["rows", "y"], weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    rows, y = s.compile(load(model)).run({"x": x, "ids": IDS}).values()
    assert_close(rows, dense[IDS])
    assert_close(y, np.float32(np.float64(x) @ dense.T), 3e-6, cancels=True)
    assert package_size(load(model), tmp_path) < 1.5 * packed.size


@pytest.mark.parametrize("points", [(), (301,), (1024, 301)], ids=["one", "columns", "each"])
def test_weights_that_need_nine_bits_once_centred(points, tmp_path):
    q, zero = codes(np.uint8, 1024, 301), codes(np.uint8, *points) if points else np.uint8(77)
    graph = s.Graph()
    x = graph.input("x", ["rows", 1024], "uint8")
    graph.output("y", s.integer_matmul(x, graph.constant(q), np.uint8(9), zero))
    programs = [compile_guarded(graph, "end", cpu=cpu) for cpu in ("native", NARROW_CPU)]
    size = package_size(graph, tmp_path, cpu="aarch64")
    assert len(points) == 2 or size < 1.25 * q.size
    for rows in 1, 50:
        inputs = {"x": codes(np.uint8, rows, 1024)}
        expected = (np.int32(inputs["x"]) - 9) @ (np.int32(q) - zero)
        for program in programs:
            assert_close(program.run(inputs)["y"], expected)
        assert_close(run_emulated(tmp_path, inputs), expected)


def test_a_grouped_integer_convolution_keeps_a_byte_for_each_weight(tmp_path):
    q, x = codes(np.uint8, 2 * 96, 128, 11), codes(np.uint8, 1, 2 * 128, 20)
    nodes = [node("ConvInteger", "x q xz qz", group=2, pads=[5, 5])]
    weights = {"q": q, "xz": np.uint8(3), "qz": np.uint8(150)}
    model = make_model(nodes, {"x": (list(x.shape), "uint8")}, weights=weights)
    actual = compile_guarded(load(model), "end").run({"x": x})["y"]
    assert_close(actual, run_reference(model, {"x": x})[0])
    assert package_size(load(model), tmp_path, cpu=NARROW_CPU) < 1.3 * q.size


def gguf_model(name, blocks, shape):
    nodes = [
        node("DequantizePacked", "q", "w", format=name, shape=shape),
        node("Gemm", "x w", transB=1),
    ]
    return make_model(nodes, {"x": [1, shape[1]]}, weights={"q": blocks}, opset=29)


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_constant_gguf_blocks_are_decoded_when_compiling(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    blocks = codes(np.uint8, 16 * 512 // elements * size)
    nodes = [node("DequantizePacked", "q", format=name, shape=[16, 512])]
    model = make_model(nodes, {}, weights={"q": blocks}, opset=29)
    program = s.compile(load(model))
    with np.errstate(all="ignore"):
        assert_close(program.run({})["y"], run_reference(model, {})[0])
    assert len(program.placement()) <= 1


@pytest.mark.parametrize(
    ("name", "bits"), [("gguf:q4_0", 4), ("gguf:q8_0", 8), ("gguf:q4_1", 5), ("gguf:q4_k", 5)]
)
def test_a_matmul_with_gguf_blocks_is_one_kernel(name, bits, tmp_path):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    blocks = codes(np.uint8, 256 * 512 // elements, size)
    blocks[:, :4] = normal(len(blocks), 2, dtype="float16").view(np.uint8)
    model, inputs = gguf_model(name, blocks.ravel(), [256, 512]), {"x": normal(1, 512)}
    program = s.compile(load(model))
    assert len(program.placement()) == 1
    assert_close(program.run(inputs)["y"], run_reference(model, inputs)[0], 3e-6, cancels=True)
    assert package_size(load(model), tmp_path) < 256 * 512 * (bits + 1) / 8 + 25_000


def test_weights_that_a_model_unpacks_with_shifts_are_decoded_when_compiling():
    words, x, shifts = codes(np.int16, 128, 96, 1), normal(3, 128), np.int16([0, 4, 8, 12])
    graph = s.Graph()
    fields = s.bitwise_and(s.right_shift(graph.constant(words), shifts), 15)
    graph.output("y", graph.input("x", x.shape) @ s.reshape(s.astype(fields, "float32"), [128, -1]))
    program = s.compile(graph)
    assert len(program.placement()) == 1
    expected = np.float64(x) @ (words >> shifts & 15).reshape(128, -1)
    assert_close(program.run({"x": x})["y"], np.float32(expected), cancels=True)


LAYERS, WIDTH = 128, 1024
PRINT_GROWTH = """
import re, sys, numpy as np, sartor

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

def run(graph):
    program = sartor.compile(graph, threads=2, cache=False)
    program.run({name: np.zeros(t.shape, t.dtype) for name, t in graph.inputs.items()})

trivial = sartor.Graph()
trivial.output("y", trivial.input("x", [4, 8]) @ np.ones((8, 8), "float32"))
run(trivial)
before = peak()
run(sartor.load(sys.argv[1]))
print(peak() - before)
"""


def layer(form, x, q, y):
    """The nodes of one layer, and the shape of its bytes."""
    if form == "MatMulNBits":
        options = {"domain": "com.microsoft", "K": WIDTH, "N": WIDTH, "block_size": 256}
        return [node(form, f"{x} {q} scales", y, **options)], (WIDTH, WIDTH // 256, 128)
    if form == "MatMulInteger":
        nodes = [node(form, f"{x} {q} zero zero", f"{y}s"), node("Cast", f"{y}s", y, to=2)]
        return nodes, (WIDTH, WIDTH)
    unpack = node(form, q, f"{y}w", format="gguf:q4_0", shape=[WIDTH, WIDTH])
    return [unpack, node("Gemm", f"{x} {y}w", y, transB=1)], (WIDTH * WIDTH // 32 * 18,)


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer keeps freed memory")
@pytest.mark.parametrize("form", ["MatMulNBits", "MatMulInteger", "DequantizePacked"])
def test_peak_memory_follows_the_file(form, tmp_path):
    nodes, random = [], np.random.default_rng(0)
    weights = {"scales": normal(WIDTH, WIDTH // 256), "zero": np.uint8(100)}
    for i in range(LAYERS):
        more, shape = layer(form, f"x{i}", f"q{i}", f"x{i + 1}")
        nodes += more
        weights[f"q{i}"] = random.integers(256, size=shape, dtype=np.uint8)
    first = ([1, WIDTH], "uint8" if form == "MatMulInteger" else "float32")
    model = make_model(nodes, {"x0": first}, [f"x{LAYERS}"], weights, 29)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path := tmp_path / "model.onnx")
    # The packer holds a few MB for each CPU, and compiling threads have heaps of their own.
    growth = subprocess.check_output(
        [
            "taskset",
            "-c",
            str(min(os.sched_getaffinity(0))),
            sys.executable,
            "-c",
            PRINT_GROWTH,
            path,
        ]
    )
    assert int(growth) < 1.3 * path.stat().st_size
