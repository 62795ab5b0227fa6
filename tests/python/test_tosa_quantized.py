"""Quantised models become graphs of integers."""

import os

import numpy as np
import pytest
from harness import build_graph
from onnxruntime.quantization import QuantFormat
from quantized_models import SMALL_MODELS, small_quantized, steps_by_layer
from support import normal
from tosa_cases import operators_of, run_exported

import sartor

LAYERS = int(os.environ.get("SARTOR_RANDOM_GRAPHS", 100))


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


class RandomLayer:
    """Float ops between dequantised inputs and a quantised output."""

    def __init__(self, seed):
        self.rng, self.graph, self.inputs = np.random.default_rng(seed), sartor.Graph(), {}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def codes(self, shape, dtype):
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)

    def scales(self, *shape):
        return np.asarray(self.rng.uniform(0.002, 0.05, shape), np.float32)

    def activation(self, shape):
        name, dtype = f"x{len(self.inputs)}", self.pick("int8", "uint8")
        self.inputs[name] = self.codes(shape, dtype)
        codes = self.graph.input(name, shape, dtype)
        return sartor.dequantize(codes, self.scales(), self.codes((), dtype))

    def weights(self, shape, axis):
        dtype, each = self.pick("int8", "uint8"), self.pick((), (shape[axis],))
        codes = self.graph.constant(self.codes(shape, dtype) // self.pick(1, 4))
        zero = self.pick(self.codes(each, dtype) // 4, np.full(each, 3, dtype))
        return sartor.dequantize(codes, self.scales(*each), zero, axis)

    def floats(self, shape):
        return self.rng.standard_normal([self.pick(1, size) for size in shape], np.float32)

    def grow(self, x):
        shape, axis = list(x.shape), int(self.rng.integers(4))
        steps = {"strides": [self.pick(1, 2)] * 2, "pads": [1, 1, self.pick(0, 1), 1]}
        return self.pick(
            lambda: sartor.conv(
                x, self.weights([4, shape[1], 2, 2], 0), self.floats([1]).repeat(4), **steps
            ),
            lambda: sartor.conv_transpose(x, self.weights([shape[1], 3, 3, 3], 1), **steps),
            lambda: x @ self.weights([shape[3], 5], self.pick(0, 1)),
            lambda: x @ sartor.transpose(self.weights([5, shape[3]], 0)),
            lambda: x @ self.activation([*shape[:2], shape[3], 2]),
            lambda: self.pick(sartor.add, sartor.subtract, sartor.multiply, sartor.maximum)(
                *self.pick(list, reversed)([x, self.pick(self.activation, self.floats)(shape)])
            ),
            lambda: x / (abs(self.floats(shape)) + 0.5),
            lambda: self.pick(
                sartor.relu, sartor.relu6, sartor.tanh, sartor.leaky_relu, sartor.negative
            )(x),
            lambda: self.pick(sartor.mean, sartor.sum, sartor.max)(x, axis, keepdims=True),
            lambda: self.pick(sartor.max_pool, sartor.average_pool)(x, [2, 2], **steps),
            lambda: sartor.transpose(x, self.rng.permutation(4).tolist()),
            lambda: sartor.reshape(x, self.pick(shape[::-1], [1, shape[0] * shape[1], *shape[2:]])),
            lambda: sartor.concatenate([x, self.activation(shape)], axis),
            lambda: sartor.pad(
                x, [(0, 0), (1, 0), (0, 1), (1, 1)], constant_values=self.pick(0, 0.7)
            ),
            lambda: sartor.flip(x, axis)[:, :, ::2],
            lambda: sartor.softmax(x, axis),
        )()


@pytest.mark.parametrize("seeds", range(4))
def test_random_layers_are_within_a_step(seeds, tmp_path):
    on_integers = 0
    for seed in range(seeds * LAYERS, (seeds + 1) * LAYERS):
        layer = RandomLayer(seed)
        x = layer.activation([2, 3, 4, 5])
        for _ in range(layer.pick(1, 2, 3)):
            x = layer.grow(x)
        layer.graph.function("floats").output("x", x)
        values = sartor.compile(layer.graph, device="reference").run(layer.inputs, "floats")["x"]
        scale = np.float32(max(abs(values).max(), 1e-2) / layer.pick(100, 300))
        layer.graph.output(
            "y", sartor.quantize(x, scale, int(layer.codes((), "int8")) // 4, "int8")
        )
        expected = sartor.compile(layer.graph, device="reference").run(layer.inputs)["y"]
        actual = run_exported(layer.graph, layer.inputs, tmp_path, device="reference")["y"]
        assert abs(actual.astype(int) - expected).max() <= 1, seed
        on_integers += sartor.check_graph(layer.graph, profiles="pro_int").ok
    assert on_integers > LAYERS / 2
