"""Attention is one kernel, however an exporter spells it."""

import numpy as np
import pytest
from kernel_checks import check_on_every_target, methods
from support import make_model, node, normal

HEADS, DEPTH = 4, 24
CONSTANTS = {
    "root": np.float32(DEPTH**0.5),
    "half_scale": np.float32(DEPTH**-0.25),
    "lowest": np.finfo(np.float32).min,
    "minus_infinity": np.float32(-np.inf),
    "zero": np.float32(0),
    "cap": np.float32(3),
    "axis2": [2],
}
TURN_KEYS = node("Transpose", "k", "keys", perm=[0, 1, 3, 2])
SCORES = [TURN_KEYS, node("MatMul", "q keys", "raw"), node("Div", "raw root", "scores")]


def mixing(scores, values="v", result="y"):
    return [node("Softmax", scores, "weights"), node("MatMul", f"weights {values}", result)]


def regrouping(source, result, *sizes):
    """Reshapes to `sizes`, followed by the source's last two."""
    leading = node("Constant", "", f"{result}0", value_ints=sizes)
    return [
        leading,
        node("Shape", source, f"{result}1", start=-2),
        node("Concat", f"{result}0 {result}1", f"{result}2", axis=0),
        node("Reshape", f"{source} {result}2", result),
    ]


def repeating(source, result):
    """The first two heads, each twice."""
    return [
        node("Split", source, f"{result}_few {result}_unused", axis=1, num_outputs=2),
        node("Unsqueeze", f"{result}_few axis2", f"{result}_spaced"),
        node("Constant", "", f"{result}_times", value_ints=[1, 1, 2, 1, 1]),
        node("Expand", f"{result}_spaced {result}_times", f"{result}_repeated"),
        *regrouping(f"{result}_repeated", result, -1, HEADS),
    ]


SPELLINGS = {
    "plain": [*SCORES, *mixing("scores")],
    "added mask": [
        *SCORES,
        node("Where", "mask zero lowest", "bias"),
        node("Add", "scores bias", "masked"),
        *mixing("masked"),
    ],
    "causal mask": [
        *SCORES,
        node("Trilu", "mask", "causal", upper=0),
        node("Where", "causal scores lowest", "masked"),
        *mixing("masked"),
    ],
    "capped scores": [
        *SCORES,
        node("Div", "scores cap", "small"),
        node("Tanh", "small", "bounded"),
        node("Mul", "bounded cap", "capped"),
        *mixing("capped"),
    ],
    "scaled operands and a guard": [
        *regrouping("k", "merged", -1),
        node("Transpose", "merged", "turned", perm=[0, 2, 1]),
        *regrouping("turned", "keys", -1, HEADS),
        node("Mul", "q half_scale", "left"),
        node("Mul", "keys half_scale", "right"),
        node("MatMul", "left right", "scores"),
        node("Where", "mask zero minus_infinity", "bias"),
        node("Add", "scores bias", "masked"),
        node("Softmax", "masked", "weights"),
        node("IsNaN", "weights", "is_empty"),
        node("Where", "is_empty zero weights", "guarded"),
        node("MatMul", "guarded v"),
    ],
    "heads in the batch": [
        *(step for name in "qkv" for step in regrouping(name, f"all_{name}", -1)),
        node("Transpose", "all_k", "keys", perm=[0, 2, 1]),
        node("MatMul", "all_q keys", "scores"),
        *regrouping("scores", "by_head", -1, HEADS),
        node("Where", "mask by_head lowest", "masked"),
        *regrouping("masked", "merged", -1),
        *mixing("merged", "all_v"),
    ],
    "einsum": [
        node("Einsum", "q k", "scores", equation="bhqd,bhkd->bhqk"),
        node("Softmax", "scores", "weights"),
        node("Einsum", "weights v", equation="bhqk,bhkd->bhqd"),
    ],
    "grouped heads": [
        *repeating("k", "all_keys"),
        *repeating("v", "values"),
        node("Transpose", "all_keys", "keys", perm=[0, 1, 3, 2]),
        node("MatMul", "q keys", "scores"),
        node("Where", "mask scores lowest", "masked"),
        *mixing("masked", "values"),
    ],
    "the op": [node("Attention", "q k v", is_causal=1)],
    "the op, with grouped heads": [
        node("Split", "k", "few_keys other_keys", axis=1, num_outputs=2),
        node("Split", "v", "few_values other_values", axis=1, num_outputs=2),
        node("Attention", "q few_keys few_values", softcap=3.0),
    ],
}


def shapes_of(batch, queries, keys):
    return {
        "q": [batch, HEADS, queries, DEPTH],
        "k": [batch, HEADS, keys, DEPTH],
        "v": [batch, HEADS, keys, DEPTH],
        "mask": [batch, 1, queries, keys],
    }


def inputs_of(*sizes):
    """The mask leaves the last query nothing."""
    inputs = {name: normal(*shape) for name, shape in shapes_of(*sizes).items()}
    inputs["mask"] = inputs["mask"] > -0.5
    inputs["mask"][:, :, -1] = False
    return inputs


@pytest.mark.parametrize("sizes", [(2, 53, 37), ("batch", "queries", "keys")])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling(spelling, sizes, tmp_path):
    shapes = shapes_of(*sizes)
    shapes["mask"] = (shapes["mask"], "bool")
    model = make_model(SPELLINGS[spelling], shapes, weights=CONSTANTS, opset=23)
    others = [(1, 1, 1), (1, 1, 130), (3, 100, 100), (1, 7, 600)] if sizes[0] == "batch" else []
    runs = [inputs_of(*run) for run in [*others, (2, 53, 37)]]
    kernels = methods(model, runs[-1], tmp_path)
    assert [name for name in kernels if name != "loop"] == ["attention"]
    check_on_every_target(model, runs, tmp_path)


def test_scores_that_another_op_reads_stay_whole(tmp_path):
    model = make_model(SPELLINGS["plain"], shapes_of(1, 9, 20), ["y", "weights"], CONSTANTS)
    inputs = {name: normal(*shape) for name, shape in shapes_of(1, 9, 20).items()}
    assert "attention" not in methods(model, inputs, tmp_path)
    check_on_every_target(model, [inputs], tmp_path)


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_bad_query_spoils_only_its_own_row(special, tmp_path):
    model = make_model(SPELLINGS["plain"], shapes_of(1, 9, 20), weights=CONSTANTS)
    inputs = {name: normal(*shape) for name, shape in shapes_of(1, 9, 20).items()}
    inputs["q"][0, 1, 4, 0] = special
    check_on_every_target(model, [inputs], tmp_path)


def test_a_mask_with_symbols_of_its_own_leaves_attention_one_kernel(tmp_path):
    inputs = {name: [1, 2, "length", 8] for name in "qkv"} | {"mask": [1, 1, "rows", "columns"]}
    model = make_model([node("Attention", "q k v mask")], inputs, opset=23)
    runs = [{name: normal(1, 2, 5, 8) for name in "qkv"} | {"mask": normal(1, 1, 5, 5)}]
    assert "attention" in methods(model, runs[0], tmp_path)
    check_on_every_target(model, runs, tmp_path)


@pytest.mark.parametrize("depth", [16, 40, 160])
def test_a_query_or_two_read_the_cache_where_it_lies(depth, tmp_path):
    inputs = {"q": [2, 6, "queries", depth], "k": [2, 3, "keys", depth], "v": [2, 3, "keys", depth]}
    model = make_model([node("Attention", "q k v")], inputs, opset=23)
    runs = [
        {
            "q": normal(2, 6, n, depth),
            "k": normal(2, 3, keys, depth),
            "v": normal(2, 3, keys, depth),
        }
        for n, keys in [(1, 1), (2, 16), (3, 9), (1, 333)]
    ]
    check_on_every_target(model, runs, tmp_path)
