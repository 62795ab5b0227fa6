"""ONNX Runtime's mixtures of experts and gates, against ONNX Runtime."""

import numpy as np
import pytest
from microsoft_nodes import check, model_of
from single_nodes import Given, run_sartor
from support import assert_close, normal, run_onnxruntime

import sartor

EXPERTS, HIDDEN, INNER = 4, 32, 64
X = normal(2, 3, HIDDEN)
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
LIMITED = SWIGLU | {"activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 0.8}


def random_bytes(*shape):
    return np.uint8(np.int64(normal(*shape) * 9999) % 256)


def float_experts(attributes, has_bias=True):
    rows = INNER * (2 if attributes.get("activation_type") == "swiglu" else 1)
    biases = [normal(EXPERTS, size) if has_bias else None for size in (rows, HIDDEN)]
    return [normal(EXPERTS, rows, HIDDEN) / 6, biases[0], normal(EXPERTS, HIDDEN, INNER), biases[1]]


def quantized_experts(bits=(4, 4), block=0, has_zero_points=False, hidden=HIDDEN, inner=INNER):
    """The inputs of a QMoE with SwiGLU, from FC1's weights to FC2's zero points."""
    layers, points = [], []
    for width, (rows, depth) in zip(bits, [(2 * inner, hidden), (hidden, inner)], strict=True):
        scales = normal(EXPERTS, rows, depth // block) if block else normal(EXPERTS, rows)
        layers += [
            random_bytes(EXPERTS, rows, depth * width // 8),
            scales / 2**width,
            normal(EXPERTS, rows),
        ]
        points.append(random_bytes(*scales.shape[:-1], -(-scales.shape[-1] * width // 8)))
    return [*layers, None, None, None, *(points if has_zero_points else [None, None])]


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"k": 2, "activation_type": "gelu", "normalize_routing_weights": 1},
        {"k": 3, "activation_type": "silu"},
        {"k": 4, "activation_type": "identity"},
        {"k": 2} | SWIGLU,
        {"k": 2} | LIMITED,
    ],
    ids=str,
)
def test_mixture_of_experts(attributes):
    check("MoE", [X, Given(normal(6, EXPERTS)), *float_experts(attributes)], **attributes)


def test_equal_scores_and_the_older_shape_of_weights():
    first, _, second, _ = float_experts({}, has_bias=False)
    weights = [first.reshape(EXPERTS, HIDDEN, INNER), None, second.reshape(EXPERTS, INNER, HIDDEN)]
    check("MoE", [X[0], Given(np.zeros((3, EXPERTS), np.float32)), *weights], k=2)


@pytest.mark.parametrize(
    ("bits", "block", "has_zero_points"),
    # ONNX Runtime rounds the activations of 8-bit blocks, and of larger 2-bit ones.
    [
        ((4, 4), 0, False),
        ((4, 4), 16, True),
        ((8, 8), 0, True),
        ((2, 2), 16, True),
        ((4, 4), 0, True),
        ((2, 2), 0, False),
    ],
)
def test_quantized_mixture_of_experts(bits, block, has_zero_points):
    operands = [X, Given(normal(6, EXPERTS)), *quantized_experts(bits, block, has_zero_points)]
    widths = {"expert_weight_bits": bits[0], "fc2_expert_weight_bits": bits[1]}
    check("QMoE", operands, k=2, block_size=block or None, **widths, **LIMITED)


def test_experts_of_two_widths():
    """ONNX Runtime has no kernel for them, so it gets FC2's 4-bit values in 8 bits."""
    scores, layers = Given(normal(6, EXPERTS)), quantized_experts((8, 4))
    widths = {"expert_weight_bits": 8, "fc2_expert_weight_bits": 4}
    (actual,) = run_sartor(*model_of("QMoE", [X, scores, *layers], **widths, **SWIGLU))
    layers[3] = np.stack([layers[3] & 15, layers[3] >> 4], -1).reshape(EXPERTS, HIDDEN, INNER) + 120
    model = model_of("QMoE", [X, scores, *layers], expert_weight_bits=8, **SWIGLU)
    assert_close(actual, run_onnxruntime(*model)[0], 1e-5, cancels=True)


@pytest.mark.parametrize("normalize", [0, 1])
def test_router_weights(normalize):
    weights = Given(np.abs(normal(6, EXPERTS)))
    operands = [X, Given(normal(6, EXPERTS)), *quantized_experts(), None, weights]
    check("QMoE", operands, k=2, normalize_routing_weights=normalize, **SWIGLU)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_experts_stay_compressed_and_only_the_chosen_run(device, tmp_path):
    size = 256
    layers = quantized_experts(block=32, hidden=size, inner=size)
    layers[1][0] = np.nan
    model, _ = model_of(
        "QMoE", [normal(1, size), Given(normal(1, EXPERTS)), *layers], k=2, block_size=32, **SWIGLU
    )
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "d0"
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = size
    program = sartor.compile(sartor.load(model.SerializeToString()), device=device)
    for tokens in [1, 21]:
        inputs = {
            "x0": normal(tokens, size),
            "x1": normal(tokens, EXPERTS) - np.float32([99, 0, 0, 0]),
        }
        (expected,) = run_onnxruntime(model, inputs)
        assert np.isfinite(expected).all()
        assert_close(program.run(inputs)["y0"], expected, 1e-5, cancels=True)
    assert program.run({"x0": normal(0, size), "x1": normal(0, EXPERTS)})["y0"].shape == (0, size)
    program.save(tmp_path / "model.sartor")
    assert (tmp_path / "model.sartor").stat().st_size < EXPERTS * 3 * size * size * 2


@pytest.mark.parametrize(
    ("tokens", "attributes", "message"),
    [
        (5, {}, "router_probs must have 6 rows, one for each token, got 5"),
        (6, {"use_sparse_mixer": 1}, "use_sparse_mixer must be 0, got 1"),
        (6, {"activation_type": "swiglu"}, "swiglu_fusion must be 1"),
    ],
)
def test_refusals(tokens, attributes, message):
    operands = [X, Given(normal(tokens, EXPERTS)), *float_experts(attributes)]
    with pytest.raises(sartor.Error, match=message):
        run_sartor(*model_of("MoE", operands, **attributes))


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"n_group": 4, "topk_group": 2},
        {"n_group": 2, "group_topk": 99, "router_sentinel": -9.0},
    ],
    ids=str,
)
def test_group_router(attributes):
    check("MoEGroupRouter", [normal(2, 3, 16), normal(16) / 3], top_k=3, **attributes)


def test_group_router_with_all_scores():
    operands = [normal(3, 256), normal(8), normal(8, 256) / 16]
    check("MoEGroupRouter", operands, 3, compared=[1, 2], top_k=2)


BRANCHES = normal(2, 5, 3, 8)
FLAT = BRANCHES.reshape(2, 5, 24)


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("GatedAdd", [X, Given(X * X), Given(normal(2, 3, 1))], {}),
        ("ScaledSiLU", [X], {"alpha": 0.3}),
        ("ScaledSiLU", [X, np.float16(0.7)], {"alpha": 0.3}),
        ("GatedRMSNorm", [X, normal(8), Given(X[::-1])], {"epsilon": 0.1}),
        ("GatedRMSNorm", [X, normal(32), Given(X[::-1])], {"activation": "sigmoid"}),
        (
            "GatedRMSNorm",
            [np.float16(X * 300), np.float16(normal(8)), Given(np.float16(X))],
            {"tolerance": 2e-3},
        ),
        (
            "EngramGate",
            [BRANCHES, Given(BRANCHES[::-1]), Given(normal(2, 5, 8)), *normal(2, 3, 8)],
            {},
        ),
        (
            "EngramGate",
            [BRANCHES, Given(BRANCHES[::-1]), Given(normal(2, 5, 8)), *normal(3, 3, 8)],
            {"outputs": 2, "epsilon": 0.1},
        ),
        ("BranchwiseRMSNorm", [BRANCHES], {}),
        ("BranchwiseRMSNorm", [BRANCHES, normal(8)], {}),
        ("BranchwiseRMSNorm", [FLAT, normal(24)], {"num_branches": 3, "epsilon": 0.1}),
        ("HyperConnectionPreMix", [BRANCHES, Given(normal(2, 5, 3))], {"reduction_scale": 0.5}),
        ("HyperConnectionPreMix", [BRANCHES, Given(normal(2, 5, 3, 1))], {}),
        ("HyperConnectionPreMix", [FLAT, Given(normal(2, 5, 24))], {"num_branches": 3}),
        ("HyperConnectionPostMix", [BRANCHES, Given(normal(2, 5, 8)), Given(BRANCHES * 2)], {}),
        (
            "HyperConnectionPostMix",
            [FLAT, Given(normal(2, 5, 8)), Given(normal(2, 5, 3)), Given(normal(2, 5, 3, 3))],
            {"num_branches": 3},
        ),
    ],
)
def test_gate(op, operands, attributes):
    check(op, operands, **attributes)
