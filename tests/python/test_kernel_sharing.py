"""Equal kernels compile once, on any number of threads."""

import os

import numpy as np
import onnx
import pytest
from small_models import convolutional
from support import make_model, node, normal, run_onnxruntime, run_tool

import sartor


def kernel_count(model, folder):
    onnx.save(model, folder / "model.onnx")
    listing = run_tool("sartor", "inspect", folder / "model.onnx", "--stage", "kernels").stdout
    return listing.count("llvm.func @kernel")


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
