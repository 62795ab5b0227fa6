"""Matmuls of quantised weights and activations that are rounded to int8 by block."""

import math

import ml_dtypes
import numpy as np
import pytest
from support import (
    NARROW_CPU,
    WIDE_CPU,
    assert_close,
    compile_guarded,
    normal,
    run_emulated,
)

import sartor as s

INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4
COLUMNS = 203
# The type, the bits in use, K, the block length, and the zero points.
FORMS = {
    "int4": (INT4, 4, 384, 32, None),
    "uint4, a zero point for each long block": (UINT4, 4, 384, 128, "each"),
    "uint4, real zero points": (UINT4, 4, 384, 16, "real"),
    "uint4, one real zero point": (UINT4, 4, 360, 24, "one real"),
    "int2": (ml_dtypes.int2, 2, 384, 48, None),
    "5 bits": (np.uint8, 5, 384, 64, "one"),
    "6 bits": (np.uint8, 6, 384, 16, "one"),
    "6 bits in long blocks": (np.uint8, 6, 384, 96, "each"),
    "int8 by channel": (np.int8, 8, 384, 384, None),
    "uint8": (np.uint8, 8, 384, 32, "each"),
}


class Weights:
    """Stored as [N, K], as models do."""

    def __init__(self, form, columns=COLUMNS):
        dtype, self.bits, self.k, self.block, zero = FORMS[form]
        random, lowest = np.random.default_rng(self.k), ml_dtypes.iinfo(dtype).min

        def codes(*shape):
            return np.asarray(random.integers(lowest, lowest + 2**self.bits, shape)).astype(dtype)

        self.codes = codes(columns, self.k)
        self.codes[0], self.codes[1] = lowest, lowest + 2**self.bits - 1
        self.scale = np.float32(normal(columns, self.k // self.block, dtype="float16"))
        self.zero = {
            None: None,
            "one": codes(),
            "each": codes(*self.scale.shape),
            "real": normal(*self.scale.shape) + 8,
            "one real": np.float32(7.25),
        }[zero]
        zero = np.broadcast_to(np.float64(0 if zero is None else self.zero), self.scale.shape)
        centred = np.float64(self.codes) - zero.repeat(self.block, 1)
        self.dense = centred * self.scale.repeat(self.block, 1)

    def tensor(self, graph):
        zero = None if self.zero is None else graph.constant(self.zero)
        return s.dequantize(graph.constant(self.codes), self.scale, zero, 1, self.block)

    def graph(self, rows="rows"):
        graph = s.Graph()
        graph.output("y", graph.input("x", [rows, self.k]) @ s.transpose(self.tensor(graph)))
        return graph

    def times(self, x):
        blocks = x.reshape(-1, math.gcd(self.block, 32))
        units = np.abs(blocks).max(1, keepdims=True) / np.float32(127)
        rounded = np.rint(blocks / np.where(units > 0, units, 1)) * np.float64(units)
        return np.float32(rounded.reshape(x.shape) @ self.dense.T)


def activations(rows, k):
    """The first rows have the values that would saturate, and a block of zeros."""
    x = normal(rows, k)
    x[:1, :32], x[:1, 32:64], x[1:2, :32] = 3, -3, 0
    return x


def saved_size(program, folder):
    program.save(folder / "model.sartor")
    return (folder / "model.sartor").stat().st_size


@pytest.mark.parametrize("form", FORMS)
def test_only_the_activations_are_rounded(form, tmp_path):
    weights = Weights(form)
    graph, x = weights.graph(), activations(300, weights.k)
    options = {"quantize_activations": True}
    program = compile_guarded(graph, "end", cpu=NARROW_CPU, threads=3, **options)
    whole = program.run({"x": x})["y"]
    assert_close(whole, weights.times(x), 3e-6, cancels=True)
    for other in (
        program,
        compile_guarded(graph, "start", cpu=WIDE_CPU, threads=1, **options),
        compile_guarded(graph, "end", threads=2, **options),
    ):
        for rows in [*range(10), 17, 133, 300]:
            np.testing.assert_array_equal(other.run({"x": x[:rows]})["y"], whole[:rows])
    saved_size(s.compile(graph, cpu="aarch64+dotprod", **options), tmp_path)
    assert_close(run_emulated(tmp_path, {"x": x[:11]}), weights.times(x[:11]), 3e-6, cancels=True)


@pytest.mark.parametrize("rows", [1, 13, 150])
def test_a_static_number_of_rows_in_the_fast_precision(rows):
    weights = Weights("int4")
    graph, x = weights.graph(rows), activations(rows, weights.k)
    fast = compile_guarded(graph, "end", cpu=NARROW_CPU, precision="fast")
    assert_close(fast.run({"x": x})["y"], weights.times(x), 3e-6, cancels=True)
    exact = s.compile(graph).run({"x": x})["y"]
    assert_close(exact, np.float32(x @ weights.dense.T), 3e-6, cancels=True)


def test_nan_and_infinity_spoil_only_their_rows():
    weights = Weights("int4")
    x = activations(7, weights.k)
    x[4], x[5] = 0, x[5] * np.float32(1e30)
    expected = weights.times(x)
    x[1, 40], x[2, 0], x[3, -1], expected[1:4] = np.nan, np.inf, -np.inf, np.nan
    program = s.compile(weights.graph(), cpu=NARROW_CPU, quantize_activations=True)
    for actual, row in zip(program.run({"x": x})["y"], expected, strict=True):
        assert_close(actual, row, 3e-6, cancels=True)


def test_scales_keep_their_values_over_all_of_float16():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    scales = np.float32(halves[np.isfinite(halves)])
    for scale in scales, scales * np.float32(1 + 2**-12):
        graph = s.Graph()
        weights = s.dequantize(graph.constant(np.ones((8, len(scale)), np.int8)), scale, None, 1)
        graph.output("y", graph.input("x", [1, 8]) @ weights)
        program = s.compile(graph, cpu=NARROW_CPU, quantize_activations=True)
        x = np.eye(1, 8, dtype=np.float32) * 127
        assert_close(program.run({"x": x})["y"][0], scale * 127, 0)


def test_layers_of_one_type_keep_their_own_widths():
    layers = [Weights("5 bits") for _ in range(3)]
    for weights, value in zip(layers[1:], [32, 64], strict=True):
        weights.dense[-1, -1] += (value - int(weights.codes[-1, -1])) * float(weights.scale[-1, -1])
        weights.codes[-1, -1] = value
    graph, x = s.Graph(), activations(3, 384)
    for i, weights in enumerate(layers):
        graph.output(f"y{i}", graph.input(f"x{i}", x.shape) @ s.transpose(weights.tensor(graph)))
    program = s.compile(graph, cpu=NARROW_CPU, quantize_activations=True)
    results = program.run({f"x{i}": x for i in range(3)})
    for actual, weights in zip(results.values(), layers, strict=True):
        assert_close(actual, weights.times(x), 3e-6, cancels=True)


@pytest.mark.parametrize("form", ["5 bits", "6 bits", "int8 by channel"])
def test_weights_that_are_stored_by_rows(form):
    weights, graph = Weights(form), s.Graph()
    codes, scale = (np.ascontiguousarray(x.T) for x in (weights.codes, weights.scale))
    zero = None if weights.zero is None else graph.constant(weights.zero)
    matrix = s.dequantize(graph.constant(codes), scale, zero, 0, weights.block)
    x = activations(5, weights.k)
    graph.output("y", graph.input("x", x.shape) @ matrix)
    program = s.compile(graph, cpu=NARROW_CPU, quantize_activations=True)
    assert_close(program.run({"x": x})["y"], weights.times(x), 3e-6, cancels=True)


@pytest.mark.parametrize("form", ["int4", "5 bits", "6 bits", "int8 by channel", "uint8"])
def test_a_tied_embedding_is_in_memory_once(form, tmp_path):
    weights, graph, ids = Weights(form, 4099), s.Graph(), np.array([4098, 0, 1, 77, -2])
    table = weights.tensor(graph)
    rows = s.take(table, graph.input("ids", [5], "int64"), 0)
    graph.output("rows", rows)
    graph.output("y", graph.input("x", [1, weights.k]) @ s.transpose(table))
    inputs, expected = {"ids": ids, "x": normal(1, weights.k)}, np.float32(weights.dense[ids])
    program = s.compile(graph, cpu=NARROW_CPU, quantize_activations=True)
    assert_close(program.run(inputs)["rows"], expected)
    assert_close(program.run(inputs)["y"], weights.times(inputs["x"]), 3e-6, cancels=True)
    # A scale and a zero point take two bytes each, and the lookup has its own zero points.
    limit = weights.codes.size * weights.bits / 8 + weights.scale.size * 5 + 70_000
    assert saved_size(program, tmp_path) < limit
    saved_size(s.compile(graph, cpu="aarch64+dotprod", quantize_activations=True), tmp_path)
    assert_close(run_emulated(tmp_path, inputs), expected)
