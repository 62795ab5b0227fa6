"""A `MatMulNBits` with an `accuracy_level` of 4 rounds its activations to int8."""

import numpy as np
import pytest
from onnx import helper
from support import NARROW_CPU, assert_close, make_model, node, normal, run_onnxruntime

import sartor


def two_levels(k, columns, block):
    """The same product as "exact", and as "rounded"."""
    sizes = {"K": k, "N": columns, "block_size": block, "domain": "com.microsoft"}
    nodes = [
        node("MatMulNBits", "x codes scales", name, accuracy_level=level, **sizes)
        for name, level in [("exact", 1), ("rounded", 4)]
    ]
    codes = np.random.default_rng(0).integers(256, size=(columns, k // block, block // 2))
    weights = {"codes": np.uint8(codes), "scales": normal(columns * k // block)}
    model = make_model(nodes, {"x": [2, "rows", k]}, ["exact", "rounded"], weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def rounded(x, block):
    blocks = x.reshape(-1, block)
    steps = np.abs(blocks).max(1, keepdims=True) / np.float32(127)
    return (np.rint(blocks / np.where(steps > 0, steps, 1)) * steps).reshape(x.shape)


@pytest.mark.parametrize(("k", "columns", "block"), [(384, 200, 128), (384, 200, 16), (64, 8, 32)])
def test_only_the_node_that_asks_is_rounded(k, columns, block):
    model, x = two_levels(k, columns, block), normal(2, 5, k)
    x[0, 0, :32] = 0
    graph = sartor.load(model.SerializeToString())
    results = sartor.compile(graph, cpu=NARROW_CPU).run({"x": x})
    for name, data in ("exact", x), ("rounded", rounded(x, min(block, 32))):
        assert_close(results[name], run_onnxruntime(model, {"x": data})[0], 1e-5, cancels=True)


def test_it_takes_the_kernel_of_quantize_activations():
    """Float32 sums of the same rounded values would differ in their last bits."""
    graph, x = sartor.load(two_levels(384, 200, 32).SerializeToString()), normal(2, 5, 384)
    asked = sartor.compile(graph, cpu=NARROW_CPU).run({"x": x})["rounded"]
    forced = sartor.compile(graph, cpu=NARROW_CPU, quantize_activations=True).run({"x": x})["exact"]
    np.testing.assert_array_equal(asked, forced)


def test_the_gradient_passes_straight_through_the_rounding():
    graph = sartor.load(two_levels(64, 8, 32).SerializeToString())
    for name in "exact", "rounded":
        total = sartor.sum(graph.tensor(name))
        graph.output(f"by {name}", sartor.gradients(total, [graph.tensor("x")])[0])
    results = sartor.compile(graph).run({"x": normal(2, 3, 64)})
    assert_close(results["by rounded"], results["by exact"], 1e-5, cancels=True)
