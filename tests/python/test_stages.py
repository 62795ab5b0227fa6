"""Large ops stay whole, and every fusion group is an op that `inspect` prints."""

import numpy as np
import pytest
from support import NARROW_CPU, assert_close, normal

import sartor as s


def attention(g):
    q, k, v = (g.input(name, [1, 4, 20, 16]) for name in "qkv")
    return s.attention(q, k, v, causal=True)


def scores(g):
    q, k = (g.input(name, [2, 20, 16]) for name in "qk")
    return q @ s.transpose(k, [0, 2, 1])


def attention_as_primitives(g):
    return s.softmax(scores(g) / 4 + g.input("mask", [20, 20])) @ g.input("v", [2, 20, 16])


def attention_with_other_ops(g):
    return s.square(s.softmax(s.sin(scores(g)))) @ g.input("v", [2, 20, 16])


def rms_norm(g):
    return s.rms_norm(g.input("x", [3, 5, 70]), normal(5, 70), axis=1)


def rms_norm_as_primitives(g):
    x = g.input("x", [3, 70])
    return x * s.rsqrt(s.mean(x**2, -1, keepdims=True) + 1e-6) * normal(70)


def compressed_weights(g):
    weights = g.constant((normal(256, 256) * 30).astype(np.int8))
    return g.input("x", [3, 256]) @ s.dequantize(weights, normal(256), axis=1)


def integer_matmul(g):
    x = s.astype(s.abs(g.input("x", [3, 2048])) * 40, "uint8")
    return s.integer_matmul(x, g.constant((normal(2048, 32) * 20).astype(np.int8)))


def projections(g):
    x = g.input("x", [5, 32])
    return s.concatenate([x @ normal(32, 32) for _ in range(3)], 0)


def normed(g):
    return s.layer_norm(g.input("x", [800, 16]) @ normal(16, 32))


def pooled(g):
    return s.max_pool(s.conv(g.input("x", [1, 8, 64, 64]), normal(64, 8, 1, 1)), [2, 2])


@pytest.mark.parametrize(
    ("build", "op", "attribute"),
    [
        (attention, "attention_core", "causal = true"),
        (attention_as_primitives, "attention_core", "scale = 2.5"),
        (attention_with_other_ops, "fusion_group", 'kind = "attention"'),
        (rms_norm, "rms_norm_core", "epsilon"),
        (rms_norm_as_primitives, "rms_norm_core", "epsilon"),
        (compressed_weights, "quantized_matmul", 'dtype = "float32"'),
        (integer_matmul, "quantized_matmul", 'dtype = "int32"'),
        (projections, "fusion_group", 'kind = "joined_matmul"'),
        (normed, "fusion_group", 'kind = "normed_matmul"'),
        (pooled, "fusion_group", 'kind = "depth_first"'),
    ],
)
def test_the_last_stage_shows_the_op(build, op, attribute):
    g = s.Graph()
    g.output("y", build(g))
    ir = s.inspect(g, stage="fusion-groups", cpu=NARROW_CPU).ir
    assert ir.count(f'"sartor.{op}"') == 1
    assert attribute in ir
    inputs = {name: normal(*port.shape) for name, port in g.inputs.items()}
    expected = s.compile(g, device="reference").run(inputs)["y"]
    for device in ["cpu", "vulkan"]:
        assert_close(s.compile(g, device=device).run(inputs)["y"], expected, 1e-5, cancels=True)
