"""Code that is equal, or differs only in sizes, compiles once, on any number of threads."""

import os

import numpy as np
import onnx
import pytest
from kernel_checks import check_on_every_target, methods
from small_models import convolutional
from support import make_model, node, normal, run_onnxruntime, run_tool

import sartor


def listing(model, folder, cpu="x86-64-v3"):
    onnx.save(model, folder / "model.onnx")
    flags = ["--stage", "kernels", "--cpu", cpu]
    return run_tool("sartor", "inspect", folder / "model.onnx", *flags).stdout


def kernel_count(model, folder, cpu="x86-64-v3"):
    return listing(model, folder, cpu).count("llvm.func @kernel")


def assert_same_bits(model, inputs):
    outputs = sartor.compile(sartor.load(model.SerializeToString())).run(inputs)
    for port, expected in zip(model.graph.output, run_onnxruntime(model, inputs), strict=True):
        np.testing.assert_array_equal(outputs[port.name], expected)


@pytest.mark.parametrize("rows", [5, "rows"])
def test_pieces_of_one_shape_share_a_kernel(rows, tmp_path):
    names = ["a", "b", "c", "d", "e"]
    nodes = [node("Concat", " ".join(names[:count]), f"y{count}", axis=1) for count in range(2, 6)]
    model = make_model(nodes, {name: [rows, 40] for name in names}, ["y2", "y3", "y4", "y5"])
    assert kernel_count(model, tmp_path) == 1
    assert_same_bits(model, {name: normal(5, 40) + i for i, name in enumerate(names)})


def test_kernels_that_differ_in_one_detail_stay_apart(tmp_path):
    nodes = [
        node("LeakyRelu", "a", "half", alpha=0.5),
        node("LeakyRelu", "b", "quarter", alpha=0.25),
        node("LeakyRelu", "c", "half_again", alpha=0.5),
        node("Less", "a b", "less"),
        node("LessOrEqual", "b c", "at_most"),
    ]
    model = make_model(nodes, {name: [64] for name in "abc"}, [each.output[0] for each in nodes])
    assert kernel_count(model, tmp_path) == 4
    assert_same_bits(model, {name: np.round(normal(64) + i / 2) for i, name in enumerate("abc")})


def matmuls(depths):
    """Independent layers that differ only in K."""
    nodes, weights = [], {}
    for k in depths:
        nodes += [node("MatMul", f"x{k} w{k}", f"h{k}"), node("Relu", f"h{k}", f"y{k}")]
        weights[f"w{k}"] = np.random.default_rng(k).standard_normal((k, 128), np.float32)
    inputs = {f"x{k}": [49, k] for k in depths}
    return make_model(nodes, inputs, [f"y{k}" for k in depths], weights=weights)


@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64-v4", "aarch64"])
def test_matmuls_that_differ_in_k_share_a_kernel(cpu, tmp_path):
    assert kernel_count(matmuls([160, 192, 224, 256]), tmp_path, cpu) == 1


def test_sharing_a_kernel_changes_no_bit(tmp_path):
    depths = [192, 160, 256, 224]
    inputs = {f"x{k}": normal(49, k) for k in depths}
    check_on_every_target(matmuls(depths), [inputs], tmp_path)
    together = sartor.compile(sartor.load(matmuls(depths).SerializeToString())).run(inputs)
    for k in depths:
        alone = sartor.compile(sartor.load(matmuls([k]).SerializeToString()))
        expected = alone.run({f"x{k}": inputs[f"x{k}"]})[f"y{k}"]
        assert together[f"y{k}"].tobytes() == expected.tobytes()


def test_a_shared_kernel_divides_by_its_own_sizes(tmp_path):
    """Each finds its position from the number of its work item."""
    shapes = [(3, a, b, 5, 32) for a, b in [(7, 2), (2, 7), (64, 3), (3, 65), (255, 4), (6, 6)]]
    nodes = [node("Transpose", f"x{i}", f"y{i}", perm=[2, 1, 0, 3, 4]) for i in range(len(shapes))]
    inputs = {f"x{i}": normal(*shape) for i, shape in enumerate(shapes)}
    ports = {name: list(x.shape) for name, x in inputs.items()}
    model = make_model(nodes, ports, [each.output[0] for each in nodes])
    text = listing(model, tmp_path)
    assert text.count("llvm.func @kernel") < len(shapes) and "i128" in text
    assert_same_bits(model, inputs)
    check_on_every_target(model, [inputs], tmp_path)


def test_strides_in_an_innermost_loop_stay_constants(tmp_path):
    """As variables, the distances between a window's pixels would each take a register."""

    def pools(shapes):
        nodes = [node("MaxPool", f"x{i}", f"y{i}", kernel_shape=[3, 3]) for i in range(2)]
        nodes[:0] = [node("Transpose", f"a{i}", f"x{i}", perm=[0, 3, 1, 2]) for i in range(2)]
        nodes += [node("Transpose", f"y{i}", f"z{i}", perm=[0, 2, 3, 1]) for i in range(2)]
        return make_model(nodes, dict(zip(["a0", "a1"], shapes, strict=True)), ["z0", "z1"])

    assert kernel_count(pools([[1, 20, 34, 32], [1, 30, 34, 32]]), tmp_path) == 1
    assert kernel_count(pools([[1, 20, 34, 32], [1, 20, 34, 48]]), tmp_path) == 2


def projections(activations):
    """Matmuls of one operand, which run as one kernel."""
    nodes, weights = [], {}
    for i, activation in enumerate(activations):
        nodes += [node("Gemm", f"x w{i} b{i}", f"h{i}"), node(activation, f"h{i}", f"y{i}")]
        weights |= {f"w{i}": normal(64, 128) + i, f"b{i}": normal(128) - i}
    outputs = [f"y{i}" for i in range(len(activations))]
    return make_model(nodes, {"x": ["n", 64]}, outputs, weights=weights)


@pytest.mark.parametrize(
    "activations", ["Abs Abs Abs", "Abs Neg Abs", "Neg Abs Abs", "Abs Neg Relu"]
)
def test_equal_stages_of_a_joined_matmul_share_their_code(activations, tmp_path):
    def multiplies(model):
        return listing(model, tmp_path).count("vector.fma")

    model = projections(activations.split())
    copies = len(set(activations.split()))
    assert multiplies(model) == copies * multiplies(projections(["Abs"]))
    runs = [{"x": normal(rows, 64)} for rows in (1, 50)]
    assert len(methods(model, runs[1], tmp_path)) == 1
    check_on_every_target(model, runs, tmp_path)


def test_tile_heights_share_their_epilogue(tmp_path):
    def epilogues(rows):
        nodes = [node("MatMul", "x w", "h"), node("Abs", "h")]
        model = make_model(nodes, {"x": [rows, 64]}, weights={"w": normal(64, 16)})
        check_on_every_target(model, [{"x": normal(rows, 64)}], tmp_path)
        return listing(model, tmp_path).count("math.absf")

    # Tiles of 6 and 5 rows, and of 6 and 6.
    assert epilogues(11) == epilogues(12) > 0


def test_a_package_does_not_depend_on_how_many_cpus_compile_it(tmp_path):
    onnx.save(convolutional(), tmp_path / "model.onnx")

    def package():
        arguments = [tmp_path / "model.onnx", "--no-cache", "-o", tmp_path / "model.sartor"]
        assert run_tool("sartor", "compile", *arguments).returncode == 0
        return (tmp_path / "model.sartor").read_bytes()

    cpus = os.sched_getaffinity(0)
    on_all = package()
    try:
        os.sched_setaffinity(0, {min(cpus)})
        assert package() == on_all
    finally:
        os.sched_setaffinity(0, cpus)
