"""Arm's BFMMLA under qemu, and AMX as plain loops, against NumPy on the rounded operands."""

import platform
import re
import struct
import subprocess

import ml_dtypes
import numpy as np
import pytest
from mil.layers import windows
from package_files import disassembled, first_image, innermost_loops
from support import (
    BUILD,
    assert_close,
    assert_close_in_norm,
    compile_guarded,
    integers,
    make_model,
    node,
    normal,
    run_emulated,
    run_onnxruntime,
    without_preload,
)

import sartor

ARM, AMX, EMULATED_AMX = "aarch64+dotprod+bf16", "x86-64-v4+vnni+amx", "test:amx-tiles"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="runs AVX2 code")
on_both = pytest.mark.parametrize("cpu", [ARM, pytest.param(EMULATED_AMX, marks=on_x86)])


def rounded(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float64)


def convolved(x, w, strides=(1, 1), pads=(0,) * 4, dilations=(1, 1)):
    patches = windows(
        x, w.shape[2:], strides, list(zip(pads[:2], pads[2:], strict=True)), dilations
    )
    return np.tensordot(patches, w, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2)


def graph_of(model):
    return model if isinstance(model, sartor.Graph) else sartor.load(model.SerializeToString())


def save(model, cpu, folder, **options):
    program = sartor.compile(graph_of(model), cpu=cpu, **options)
    program.save(folder / "model.sartor")
    return program


def arithmetic(program):
    return {kernel.arithmetic for kernel in program.placement()} - {""}


def results(model, runs, cpu, folder, dtype="bfloat16", **options):
    """The output for each of `runs`, from kernels that multiply in `dtype`."""
    options = {"precision": "fast"} | options
    if cpu == ARM:
        assert arithmetic(save(model, cpu, folder, **options)) == {dtype}
        return [run_emulated(folder, inputs) for inputs in runs]
    graph = graph_of(model)
    alone = compile_guarded(graph, "end", cpu=cpu, threads=1, **options)
    shared = compile_guarded(graph, "start", cpu=cpu, threads=3, **options)
    outputs = [alone.run(inputs)["y"] for inputs in runs]
    assert [shared.run(inputs)["y"].tobytes() for inputs in runs] == [y.tobytes() for y in outputs]
    assert arithmetic(alone) == {dtype}
    return outputs


def check(model, runs, expected, cpu, folder, **options):
    """The tolerance is for float32's sums. One operand that is rounded wrongly exceeds it."""
    for inputs, actual in zip(runs, results(model, runs, cpu, folder, **options), strict=True):
        assert_close(actual, np.float32(expected(**inputs)), 1e-5, cancels=True)


@on_both
@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 32, 32), (37, 75, 45), (7, 1100, 33), (70, 5003, 50)]
)
def test_matmul_with_an_epilogue(m, k, n, cpu, tmp_path):
    w, bias = normal(k, n), normal(n)
    nodes = [node("MatMul", "x w", "product"), node("Add", "product bias")]
    model = make_model(nodes, {"x": [m, k]}, weights={"w": w, "bias": bias})
    check(model, [{"x": normal(m, k)}], lambda x: rounded(x) @ rounded(w) + bias, cpu, tmp_path)


@on_both
@pytest.mark.parametrize("k", [70, 3100])
def test_symbolic_rows(k, cpu, tmp_path):
    w = normal(67, k)
    model = make_model([node("Gemm", "x w", transB=1)], {"x": ["m", k]}, weights={"w": w})
    runs = [{"x": normal(m, k)} for m in (0, 1, 4, 17, 33, 151)]
    check(model, runs, lambda x: rounded(x) @ rounded(w.T), cpu, tmp_path)


@on_both
@pytest.mark.parametrize("is_transposed", [False, True])
def test_run_time_weights_of_symbolic_sizes(is_transposed, cpu, tmp_path):
    order = (0, 2, 1) if is_transposed else (0, 1, 2)
    nodes = [node("Transpose", "w", "turned", perm=order), node("MatMul", "x turned")]
    model = make_model(nodes, {"x": [2, "m", "k"], "w": [(2, "k", "n")[i] for i in order]})
    runs = [
        {"x": normal(2, m, k), "w": normal(2, k, n).transpose(order).copy()}
        for m, k, n in [(50, 1061, 35), (49, 64, 32), (13, 3, 1), (5, 0, 4)]
    ]
    check(model, runs, lambda x, w: rounded(x) @ rounded(w).transpose(order), cpu, tmp_path)


CONVOLUTIONS = {
    "pointwise": ((40, 68, 1, 1), {"pads": [1, 0, 0, 1]}),
    "padded": ((33, 20, 3, 3), {"pads": [1] * 4}),
    "strided": ((64, 72, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 0]}),
    "dilated": ((70, 12, 3, 2), {"dilations": [2, 1], "pads": [2, 0, 1, 1]}),
}


@on_both
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name, is_constant, cpu, tmp_path):
    shape, options = CONVOLUTIONS[name]
    w = normal(*shape)
    constants, given = ({"w": w}, {}) if is_constant else ({}, {"w": w})
    types = {"x": ["batch", shape[1], "height", 11]} | {name: list(shape) for name in given}
    model = make_model([node("Conv", "x w", **options)], types, weights=constants)
    runs = [
        {"x": normal(batch, shape[1], height, 11)} | given for batch, height in [(2, 9), (1, 5)]
    ]

    def expected(x, **_):
        return convolved(rounded(x), rounded(w), **options)

    check(model, runs, expected, cpu, tmp_path, winograd=False)


@on_both
@pytest.mark.parametrize("is_constant", [True, False])
def test_operands_round_to_even_and_keep_nan(is_constant, cpu, tmp_path):
    """A product with half the identity shows each rounded element, and spreads each NaN."""
    ties = np.float32([1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8, 1 + 2**-8 + 2**-23, 2 - 2**-8, 1e-30])
    values = np.resize(ties, (50, 50))
    # Adding half a place would turn the first of these NaNs to zero, and the second to infinity.
    values.view(np.uint32)[[3, 8], [49, 0]] = 0x7FFFFFFF, 0x7F800001
    values[20, 20] = np.inf
    half = np.eye(50, dtype=np.float32) / 2
    for x, w in [(values, half), (half, values)]:
        constants, given = ({"w": w}, {}) if is_constant else ({}, {"w": w})
        types = {name: [50, 50] for name in ["x", *given]}
        model = make_model([node("MatMul", "x w")], types, weights=constants)
        [actual] = results(model, [{"x": x} | given], cpu, tmp_path)
        with np.errstate(invalid="ignore"):
            expected = (rounded(x)[:, :, None] * rounded(w)).sum(1)
        assert np.isnan(expected).sum() == 149
        np.testing.assert_array_equal(actual, np.float32(expected))


@on_both
def test_gradients_take_the_mode(cpu, tmp_path):
    graph, inputs = sartor.Graph(), {"x": normal(70, 96)}
    first = graph.variable("first", normal(96, 80) / 10)
    second = graph.variable("second", normal(80, 50) / 10)
    loss = sartor.mean(sartor.square(sartor.tanh(graph.input("x", [70, 96]) @ first) @ second))
    graph.output("y", sartor.gradients(loss, [first])[0])
    [actual] = results(graph, [inputs], cpu, tmp_path)
    assert_close_in_norm(actual, sartor.compile(graph).run(inputs)["y"], 2**-7)


@on_both
def test_stages_of_a_fusion_group(cpu, tmp_path):
    shapes = {"expand": (192, 32, 1, 1), "filter": (192, 1, 3, 3), "project": (40, 192, 1, 1)}
    nodes = [
        node("Conv", "x expand", "wide"),
        node("Conv", "wide filter", "filtered", group=192, pads=[1] * 4),
        node("Conv", "filtered project"),
    ]
    weights = {name: normal(*shape) for name, shape in shapes.items()}
    model = make_model(nodes, {"x": [1, 32, 40, 50]}, weights=weights)
    program = save(model, cpu, tmp_path, precision="fast")
    assert "depth_first" in [kernel.method for kernel in program.placement()]
    inputs = {"x": normal(1, 32, 40, 50)}
    [actual] = results(model, [inputs], cpu, tmp_path)
    assert_close_in_norm(actual, run_onnxruntime(model, inputs)[0], 2**-7)


@pytest.mark.parametrize(
    ("cpu", "precision", "channels", "side", "expected"),
    [
        (ARM, "exact", 128, 14, (True, "")),
        (ARM, "fast", 64, 56, (True, "")),
        (ARM, "fast", 256, 7, (False, "bfloat16")),
        (AMX, "exact", 64, 56, (True, "")),
        (AMX, "fast", 64, 56, (False, "bfloat16")),
    ],
)
def test_winograd_stays_in_float32(cpu, precision, channels, side, expected, tmp_path):
    """Its transforms would amplify bfloat16's rounding, so it competes with direct bfloat16."""
    model = make_model(
        [node("Conv", "x w", pads=[1] * 4)],
        {"x": [1, channels, side, side]},
        weights={"w": normal(channels, channels, 3, 3)},
    )
    placement = save(model, cpu, tmp_path, precision=precision).placement()
    kernels = {(kernel.method == "winograd", kernel.arithmetic) for kernel in placement}
    assert kernels - {(False, "")} == {expected}


@pytest.mark.parametrize("cpu", [ARM, AMX])
def test_the_exact_precision_keeps_float32(cpu, tmp_path):
    assert arithmetic(save(float_matmul(), cpu, tmp_path)) == set()
    assert not re.search("bfmmla|bfcvt|tile", disassembled(tmp_path / "model.sartor", cpu))


def bytes_model(op, w, shape, dtype="uint8", **options):
    constants = {"w": w, "zero": np.array(100, dtype)}
    return make_model([node(op, "x w zero", **options)], {"x": (shape, dtype)}, weights=constants)


def byte_weights(*shape):
    """Mostly small, since the emulating target takes int16 where AVX2's bytes would saturate."""
    w = integers("int8", *shape) // 3
    w.flat[[0, 1, -2, -1]] = -128, -128, 127, 127
    return w


@on_x86
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize(("k", "n"), [(64, 64), (68, 97), (5052, 70)])
def test_amx_multiplies_bytes_exactly(k, n, dtype, tmp_path):
    w = byte_weights(k, n)
    model = bytes_model("MatMulInteger", w, ["m", k], dtype)
    runs = [{"x": integers(dtype, m, k)} for m in (1, 16, 17, 33, 151)]
    outputs = results(model, runs, EMULATED_AMX, tmp_path, "uint8", precision="exact")
    for inputs, actual in zip(runs, outputs, strict=True):
        np.testing.assert_array_equal(actual, (inputs["x"] - 100.0) @ w)


@on_x86
@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_amx_convolves_bytes_exactly(name, groups, tmp_path):
    (filters, channels, *kernel), options = CONVOLUTIONS[name]
    w = byte_weights(2 * filters * groups, channels, *kernel)
    x = integers("uint8", 2, channels * groups, 9, 11)
    model = bytes_model("ConvInteger", w, ["batch", *x.shape[1:]], group=groups, **options)
    [actual] = results(model, [{"x": x}], EMULATED_AMX, tmp_path, "uint8", winograd=False)
    parts = zip(np.split(x - 100.0, groups, 1), np.split(w, groups), strict=True)
    expected = np.concatenate([convolved(a, b, **options) for a, b in parts], 1)
    np.testing.assert_array_equal(actual, expected)


def float_matmul():
    return make_model([node("MatMul", "x w")], {"x": ["m", 768]}, weights={"w": normal(768, 256)})


def test_the_bfmmla_loop_has_no_spills_or_shuffles(tmp_path):
    save(float_matmul(), ARM, tmp_path, precision="fast")
    counts = set()
    for loop in innermost_loops(tmp_path / "model.sartor", ARM):
        if count := sum(line.startswith("bfmmla") for line in loop):
            counts.add(count)
            others = [line for line in loop if re.search(r"\b[vq]\d", line)]
            assert [x for x in others if not re.match(r"bfmmla|ldu?[rp]\s.*\[x", x)] == []
    assert counts == {16, 32, 48}


def test_an_arm_cpu_without_bfloat16_refuses_the_package(tmp_path):
    save(float_matmul(), ARM, tmp_path, precision="fast")
    runner = ["qemu-aarch64", "-cpu", "neoverse-n1", BUILD / "aarch64/bin/sartor-run"]
    result = subprocess.run(
        [*runner, tmp_path / "model.sartor", "--random"],
        env=without_preload(),
        capture_output=True,
        text=True,
    )
    assert f"needs a CPU with what its code for {ARM} (bf16) uses" in result.stderr


@pytest.mark.parametrize("instruction", ["tdpbf16ps", "tdpbusd"])
def test_amx_code_configures_its_tiles(instruction, tmp_path):
    model = float_matmul()
    if instruction == "tdpbusd":
        model = bytes_model("MatMulInteger", integers("int8", 768, 256), ["m", 768])
    save(model, AMX, tmp_path, precision="fast")
    package = tmp_path / "model.sartor"
    text = disassembled(package, AMX)
    order = re.findall(rf"ldtilecfg|{instruction}|tilerelease", text)
    assert (order[0], order.count("ldtilecfg"), order.count("tilerelease")) == ("ldtilecfg", 1, 1)
    address = int(re.search(r"ldtilecfg.*# 0x(\w+)", text)[1], 16)
    palette, start_row, *sizes = struct.unpack_from(
        "<2B14B16H16B", first_image(package.read_bytes()), address
    )
    assert (palette, start_row) == (1, 0)
    assert sizes == [0] * 14 + [64] * 8 + [0] * 8 + [16] * 8 + [0] * 8
    # In this syntax the operands are the weights, the data and the sums.
    products = [
        re.findall(rf"{instruction}\s+%tmm(\d), %tmm(\d), %tmm(\d)", "\n".join(loop))
        for loop in innermost_loops(package, AMX)
    ]
    assert [tuple("640"), tuple("741"), tuple("652"), tuple("753")] in products


def test_amx_is_taken_only_by_name(tmp_path):
    save(float_matmul(), "native", tmp_path, precision="fast")
    assert "tdpbf16ps" not in disassembled(tmp_path / "model.sartor", platform.machine())
    save(model := float_matmul(), AMX, tmp_path, precision="fast")
    inputs = {"x": normal(40, 768)}
    if "amx" in sartor.devices()[0].features:
        actual = sartor.load_program(tmp_path / "model.sartor").run(inputs)["y"]
        assert_close_in_norm(actual, run_onnxruntime(model, inputs)[0], 2**-7)
    else:
        with pytest.raises(sartor.Error, match=r"needs a CPU with .*\(amx"):
            sartor.load_program(tmp_path / "model.sartor")
