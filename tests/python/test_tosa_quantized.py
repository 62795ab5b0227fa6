"""Quantised models become graphs of integers."""

import numpy as np
import pytest
from harness import build_graph
from onnxruntime.quantization import QuantFormat
from quantized_models import SMALL_MODELS, small_quantized, steps_by_layer
from support import normal
from tosa_cases import operators_of, run_exported

import sartor


def assert_on_integers(graph):
    """Only the conversions at the two ends have floats."""
    partition = sartor.partition_graph(graph, profiles="pro_int", extensions="int16")
    kinds = [node.node.rsplit("(", 1)[1] for node in partition.cpu_nodes]
    assert (len(partition.regions), kinds) == (1, ["QuantizeLinear)", "DequantizeLinear)"])


@pytest.mark.parametrize("activations", ["QInt8", "QUInt8"])
@pytest.mark.parametrize("name", SMALL_MODELS)
def test_a_qdq_model_computes_on_integers(name, activations, tmp_path):
    options = {"activations": activations, "per_channel": activations == "QInt8"}
    model, inputs = small_quantized(name, tmp_path, **options)
    graph = sartor.load(model)
    assert_on_integers(graph)
    # Halves round up there, and to even here.
    assert max(steps_by_layer(model, inputs).values()) <= 1


def test_sixteen_bit_activations(tmp_path):
    options = {"activations": "QInt16", "extra_options": {"ActivationSymmetric": True}}
    model, inputs = small_quantized("grouped", tmp_path, **options)
    graph = sartor.load(model)
    assert_on_integers(graph)
    assert max(steps_by_layer(model, inputs).values()) <= 1


def test_qlinear_operators(tmp_path):
    options = {"activations": "QUInt8", "quant_format": QuantFormat.QOperator}
    model, inputs = small_quantized("grouped", tmp_path, **options)
    graph = sartor.load(model)
    assert_on_integers(graph)
    assert operators_of(graph, tmp_path).count("transpose") == 2
    graph.output("codes", graph.tensor("y_quantized"))
    expected = sartor.compile(graph).run(inputs)["codes"].astype(int)
    assert abs(run_exported(graph, inputs, tmp_path)["codes"].view(np.uint8) - expected).max() <= 1


@pytest.mark.parametrize("function", [sartor.sigmoid, sartor.gelu, sartor.silu, sartor.tanh])
def test_a_function_of_one_tensor_is_an_exact_table(function, tmp_path):
    def build(codes):
        return sartor.quantize(
            function(sartor.dequantize(codes, np.float32(0.03), -7)), 0.02, 5, "int8"
        )

    graph, inputs = (
        build_graph(build, [([256], "int8")]),
        {"x0": np.arange(-128, 128, dtype="int8")},
    )
    assert operators_of(graph, tmp_path) == ["table"]
    expected = sartor.compile(graph, device="reference").run(inputs)["y0"]
    assert np.array_equal(run_exported(graph, inputs, tmp_path)["y0"], expected)


def test_a_convolution_with_bias_and_relu6_is_three_operators(tmp_path):
    weights = np.random.default_rng(0).integers(-127, 128, (4, 2, 3, 3), np.int8)
    scales, bias = np.float32([0.01, 0.02, 0.005, 0.01]), normal(4)

    def build(codes):
        filters = sartor.dequantize(codes.graph.constant(weights), scales, axis=0)
        x = sartor.dequantize(codes, np.float32(0.02), 3)
        y = sartor.conv(x, filters, bias, pads=[1] * 4, layout="NHWC")
        return sartor.quantize(sartor.relu6(y), 0.05, -20, "int8")

    graph = build_graph(build, [([1, 6, 6, 2], "int8")])
    assert operators_of(graph, tmp_path, target="ethos-u55") == ["conv2d", "rescale", "clamp"]
    inputs = {"x0": np.random.default_rng(1).integers(-128, 128, (1, 6, 6, 2), np.int8)}
    expected = sartor.compile(graph).run(inputs)["y0"].astype(int)
    assert abs(run_exported(graph, inputs, tmp_path)["y0"] - expected).max() <= 1
