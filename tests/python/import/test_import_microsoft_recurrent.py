"""ONNX Runtime's LSTMs, linear attention and causal convolutions, against ONNX Runtime."""

import numpy as np
import pytest
from microsoft_nodes import check, model_of
from single_nodes import Given, run_sartor
from support import normal

import sartor

STEPS, BATCH, INPUTS, UNITS = 4, 3, 5, 4
LENGTHS = np.int32([3, 1, 2])
OFFSETS = np.int32([0, 4, 5, 7])
CELLS = [
    {},
    {"direction": "reverse", "clip": 0.7, "input_forget": 1},
    {
        "direction": "bidirectional",
        "activations": ["Sigmoid", "Tanh", "Tanh", "Sigmoid", "Softsign", "Relu"],
    },
]


def lstm_options(directions, is_complete):
    """The bias, the lengths, the initial states and the peepholes."""
    if not is_complete:
        return [None] * 5
    states = [Given(normal(directions, BATCH, UNITS)) for _ in "hc"]
    return [
        normal(directions, 8 * UNITS) / 2,
        Given(LENGTHS),
        *states,
        normal(directions, 3 * UNITS),
    ]


@pytest.mark.parametrize("attributes", CELLS, ids=str)
@pytest.mark.parametrize(("dtype", "is_complete"), [("int8", False), ("uint8", True)])
def test_dynamic_quantize_lstm(attributes, dtype, is_complete):
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    zero = 128 if dtype == "uint8" else 0
    weights = [
        (np.clip(normal(directions, size, 4 * UNITS) * 20, -63, 63) + zero).astype(dtype)
        for size in (INPUTS, UNITS)
    ]
    shape = (directions, 4 * UNITS) if is_complete else (directions,)
    parameters = [
        x for _ in "wr" for x in (0.02 + np.abs(normal(*shape)) / 99, np.full(shape, zero, dtype))
    ]
    x = normal(STEPS, BATCH, INPUTS)
    x[-1] *= 3  # With lengths, no sequence reaches this step.
    operands = [x, *weights, *lstm_options(directions, is_complete), *parameters]
    check("DynamicQuantizeLSTM", operands, 3, hidden_size=UNITS, **attributes)


@pytest.mark.parametrize("attributes", CELLS, ids=str)
@pytest.mark.parametrize("is_complete", [False, True])
def test_attention_lstm(attributes, is_complete):
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    depth, scored = 6, 7
    attended = 2 if is_complete else depth
    weights = [normal(directions, 4 * UNITS, size) / 2 for size in (INPUTS + attended, UNITS)]
    attention = [
        normal(directions, UNITS, scored),
        normal(directions, depth, scored),
        normal(directions, scored),
        Given(normal(BATCH, 5, depth)),
    ]
    if is_complete:
        attention += [Given(LENGTHS + 2), normal(directions, depth + UNITS, attended)]
    operands = [
        normal(STEPS, BATCH, INPUTS),
        *weights,
        *lstm_options(directions, is_complete),
        *attention,
    ]
    check("AttnLSTM", operands, 3, hidden_size=UNITS, **attributes)


@pytest.mark.parametrize("length", [1, 6])
@pytest.mark.parametrize("has_past", [False, True])
def test_causal_conv(length, has_past):
    weights = [normal(6, 1, 3), normal(6)]
    past = Given(normal(2, 6, 4)) if has_past else None
    check(
        "CausalConvWithState",
        [normal(2, 6, length), *weights, past],
        2,
        dilation=2,
        activation="silu",
    )
    past = Given(normal(2, 2, 2, 3)) if has_past else None
    check("CausalConvWithState", [normal(2, length, 2, 3), *weights, past], 2, channels_last=1)


@pytest.mark.parametrize("dilation", [1, 2])
def test_ragged_causal_conv(dilation):
    operands = [
        normal(7, 6),
        normal(6, 1, 3),
        Given(OFFSETS),
        normal(6),
        Given(normal(3, 6, 2 * dilation)),
    ]
    check("VarlenCausalConvWithState", operands, 2, dilation=dilation, activation="swish")


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([0, 4, 5, 6], "must end at 7, got 6"),
        ([1, 4, 5, 7], "must start at 0, got 1"),
        ([0, 5, 4, 7], "must be 0 or more, got -1"),
    ],
)
def test_wrong_offsets(offsets, message):
    operands = [normal(7, 6), normal(6, 1, 3), Given(np.int32(offsets)), None, normal(3, 6, 2)]
    with pytest.raises(sartor.Error, match=message):
        run_sartor(*model_of("VarlenCausalConvWithState", operands, 2))


@pytest.mark.parametrize(
    ("rule", "query_heads", "key_heads", "decays"),
    [
        ("linear", 8, 4, 0),
        ("gated", 2, 2, 16),
        ("delta", 2, 4, 0),
        ("gated_delta", 4, 4, 4),
        ("gated_delta", 8, 2, 16),
    ],
)
def test_linear_attention(rule, query_heads, key_heads, decays):
    operands = [
        normal(2, 5, query_heads * 4),
        Given(normal(2, 5, key_heads * 4) / 2),
        Given(normal(2, 5, 12)),
        Given(normal(2, 4, 4, 3)),
    ]
    operands.append(Given(-np.abs(normal(2, 5, decays))) if decays else None)
    operands.append(
        Given(np.abs(normal(2, 5, 4 if decays else 1)) / 2) if "delta" in rule else None
    )
    check("LinearAttention", operands, 2, q_num_heads=query_heads, kv_num_heads=4, update_rule=rule)


def test_linear_attention_gate():
    operands = [normal(2, 5, 4) * 9, normal(4), normal(4)]
    check("LinearAttentionGate", operands)
    check("LinearAttentionGate", [*operands, Given(normal(2, 5, 4))], 2)


@pytest.mark.parametrize("layout", ["batched", "uniform", "ragged", "packed"])
@pytest.mark.parametrize(
    ("attributes", "is_per_key"),
    [
        ({"update_rule": "linear", "scale": 0.3}, False),
        ({"qk_l2_norm": 1, "gate_activation": "softplus", "beta_activation": "sigmoid"}, False),
        ({"qk_l2_norm": 1, "gate_activation": "kda", "gate_lower_bound": -2.0}, True),
    ],
)
def test_gated_delta_net(layout, attributes, is_per_key):
    tokens = {"batched": (3, 2), "uniform": (6,)}.get(layout, (7,))
    operands = [normal(*tokens, 2, 4), Given(normal(*tokens, 2, 4)), Given(normal(*tokens, 4, 3))]
    if layout == "packed":
        operands = [normal(*tokens, 28), None, None]
    heads = (4, 4) if is_per_key else (4,)
    gates = [Given(normal(*tokens, *heads)), Given(np.abs(normal(*tokens, 4)) / 2)]
    has_gates = "update_rule" not in attributes
    operands += [
        Given(OFFSETS) if tokens == (7,) else None,
        *(gates if has_gates else [None] * 2),
        Given(normal(3, 4, 3, 4)),
    ]
    if has_gates:
        operands += [normal(4), normal(*heads)]
    check("GatedDeltaNet", operands, 2, **attributes)
