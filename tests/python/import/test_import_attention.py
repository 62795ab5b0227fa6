import numpy as np
import pytest
from onnx import helper
from single_nodes import run_reference
from support import assert_close, make_model, normal, run_onnxruntime

import sartor


def load(op, inputs, outputs="y", opset=23, **attributes):
    """An input without a name is left out."""
    layer = helper.make_node(op, [name.strip() for name in inputs], outputs.split(), **attributes)
    given = {name: spec for name, spec in inputs.items() if name.strip()}
    model = make_model([layer], given, outputs.split(), opset=opset)
    return model, sartor.compile(sartor.load(model.SerializeToString()))


def compare(loaded, inputs, oracle=run_reference):
    model, program = loaded
    for actual, wanted in zip(program.run(inputs).values(), oracle(model, inputs), strict=True):
        assert_close(actual, wanted, 1e-5, cancels=True)


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_decoding_with_a_growing_cache(stage):
    shapes = {
        "q": ["batch", "new", 32],
        "k": ["batch", "new", 16],
        "v": ["batch", "new", 6],
        "mask": (["batch", 1, "new", "reach"], "bool"),
        "past_k": ["batch", 2, "past", 8],
        "past_v": ["batch", 2, "past", 3],
    }
    options = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "softcap": 2.0}
    options |= {"qk_matmul_output_mode": stage, "left_window_size": 3}
    loaded = load("Attention", shapes, "y keys values scores", 25, **options)
    for past, new, reach in [(0, 5, 5), (5, 1, 6), (6, 3, 7)]:
        inputs = {name: normal(2, new, shapes[name][2]) for name in "qkv"}
        inputs["mask"] = normal(2, 1, new, reach) > -1
        inputs |= {"past_k": normal(2, 2, past, 8), "past_v": normal(2, 2, past, 3)}
        compare(loaded, inputs)


def test_cache_outside_the_op():
    shapes = {name: [f"{name}{axis}" for axis in range(4)] for name in "qkv"}
    shapes |= {
        "mask": (["rows", "columns"], "int32"),
        " ": None,
        "  ": None,
        "n": (["n0"], "int64"),
    }
    loaded = load("Attention", shapes, opset=24, is_causal=1, softmax_precision=11)
    inputs = {"q": normal(3, 6, 2, 8), "k": normal(3, 2, 9, 8), "v": normal(3, 2, 9, 5)}
    inputs |= {"mask": np.arange(18, dtype="int32").reshape(2, 9) % 4, "n": np.array([9, 1, 0])}
    compare(loaded, inputs, lambda m, x: run_reference(m, x | {"mask": np.float32(x["mask"])}))


def test_raw_scores_come_before_the_cap():
    shapes = {name: [1, 2, 3, 4] for name in "qkv"}
    _, program = load("Attention", shapes, "y a b scores", softcap=0.5, scale=-1.5)
    q, k, v = normal(3, 1, 2, 3, 4)
    assert_close(program.run({"q": q, "k": k, "v": v})["scores"], -1.5 * q @ k.mT, cancels=True)


def test_scale_of_zero():
    loaded = load("Attention", {name: [1, 2, 3, 4] for name in "qkv"}, scale=0.0)
    compare(loaded, {name: normal(1, 2, 3, 4) for name in "qkv"})


@pytest.mark.parametrize(("interleaved", "turned"), [(0, 0), (1, 4)])
def test_rotary_embedding_at_any_size(interleaved, turned):
    half = turned // 2 or 4
    shapes = {"x": ["b", "n", 24], "cos": [50, half], "sin": [50, half], "i": (["b", "n"], "int64")}
    options = {"num_heads": 3, "interleaved": interleaved, "rotary_embedding_dim": turned}
    loaded = load("RotaryEmbedding", shapes, **options)
    for length in [1, 7]:
        inputs = {"x": normal(2, length, 24), "cos": normal(50, half), "sin": normal(50, half)}
        compare(loaded, inputs | {"i": np.arange(2 * length).reshape(2, -1) * 3}, run_onnxruntime)


def test_linear_attention_at_any_length():
    widths = {"q": 8, "k": 8, "v": 18, "past": None, "decay": 24, "beta": 1}
    shapes = {name: ["b", "n", w] if w else ["b", 6, 4, 3] for name, w in widths.items()}
    options = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 6}
    loaded = load("LinearAttention", shapes, "y state states", 29, **options)
    for length in [0, 1, 5]:
        inputs = {name: normal(2, length, w) / 2 for name, w in widths.items() if w}
        compare(loaded, inputs | {"past": normal(2, 6, 4, 3)})


PACKED = {name: [1, 3, 8] for name in "qkv"}
HEADS = {"q_num_heads": 2, "kv_num_heads": 2}
ROTARY = {"x": [1, 2, 3, 8], "cos": [1, 3, 3], "sin": [1, 3, 3]}


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        ("Attention", PACKED, {}, 'expected the attribute "q_num_heads"'),
        ("Attention", PACKED, {"q_num_heads": 0}, "q_num_heads must be 1 or more, got 0"),
        ("Attention", PACKED, {"q_num_heads": 3}, r"a multiple of the heads \(3\)"),
        ("Attention", {name: [1, 1, 3, 8] for name in "qkv"}, HEADS, "must have 2 heads"),
        ("Attention", PACKED, HEADS | {"softmax_precision": 7}, "one of 1, 10, 11, 16, got 7"),
        ("Attention", PACKED, HEADS | {"qk_matmul_output_mode": 4}, "must be 0 to 3, got 4"),
        ("LinearAttention", PACKED, HEADS, 'the rule "gated_delta" needs decay, got none'),
        ("LinearAttention", PACKED, HEADS | {"v_num_heads": 3}, r"heads \(2 and 2\), got 3"),
        ("RotaryEmbedding", ROTARY, {}, "must hold 4 angles for each position"),
        ("RotaryEmbedding", ROTARY, {"rotary_embedding_dim": 7}, "must be even"),
    ],
)
def test_refusal(op, shapes, attributes, message):
    with pytest.raises(sartor.Error, match=message):
        load(op, shapes, opset=29, **attributes)
