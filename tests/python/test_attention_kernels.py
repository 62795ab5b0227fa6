"""The tiled and the split-key attention kernels, against NumPy in float64."""

import platform

import numpy as np
import pytest
from support import NARROW_CPU, WIDE_CPU, compile_guarded, normal

import sartor

LOWEST = np.finfo(np.float32).min
# Queries and keys: decode steps, blocks with and without a remainder, and several tiles of keys.
LENGTHS = [(1, 1), (1, 700), (2, 257), (5, 3), (64, 96), (83, 301), (200, 200), (3, 0), (20, 0)]


def reference(q, k, v, mask=None, offset=0, key_lengths=None, causal=False, **options):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(-1, -2) * options.get("scale", q.shape[-1] ** -0.5)
    if cap := options.get("softcap"):
        scores = np.tanh(scores / cap) * cap
    keys = np.arange(k.shape[2])
    ahead = keys - np.arange(q.shape[2])[:, None] - np.reshape(offset, (-1, 1, 1, 1))
    seen = ahead <= (0 if causal else options.get("right_window", np.inf))
    seen = seen & (ahead >= -options.get("left_window", np.inf))
    if key_lengths is not None:
        seen = seen & (keys < key_lengths.reshape(-1, 1, 1, 1))
    if mask is not None and mask.dtype == bool:
        seen = seen & mask
    elif mask is not None:
        scores = scores + mask
    scores = np.where(seen, scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=LOWEST))
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


def programs_for(inputs, symbolic=True, precision="exact", **options):
    def declared(name, x):
        shape = list(x.shape)
        if symbolic and name in "qkv":
            shape[2] = "queries" if name == "q" else "keys"
        if symbolic and name == "mask":
            shape[2:] = ["queries" if x.shape[2] > 1 else 1, "keys"]
        return graph.input(name, shape, x.dtype.name)

    graph = sartor.Graph()
    tensors = {name: declared(name, x) for name, x in inputs.items()}
    q, k, v = (tensors.pop(name) for name in "qkv")
    graph.output("y", sartor.attention(q, k, v, **tensors, **options))
    settings = [{"threads": 1}, {"threads": 3}, {"cpu": NARROW_CPU}, {"cpu": WIDE_CPU}]
    return [
        compile_guarded(graph, "start" if i == 1 else "end", precision=precision, **each)
        for i, each in enumerate(settings)
    ]


def check(programs, inputs, tolerance=5e-6, **options):
    results = [program.run(inputs)["y"] for program in programs]
    assert results[0].tobytes() == results[1].tobytes()
    for result in results[1:]:
        np.testing.assert_allclose(result, reference(**inputs, **options), 0, tolerance)


def operands(queries, keys, heads=4, key_heads=2, size=32, value_size=48):
    return {
        "q": normal(2, heads, queries, size),
        "k": normal(2, key_heads, keys, size),
        "v": normal(2, key_heads, keys, value_size),
    }


def with_positions(queries, keys):
    return {"offset": np.array([keys - queries, -2]), "key_lengths": np.int32([keys, keys // 2])}


def block_mask(queries, keys):
    """Hides whole tiles in the middle, and all keys from the last query."""
    mask = normal(2, 1, queries, keys) > -1
    mask[..., 10:290] = False
    mask[:, :, -1] = False
    return mask


def biases(hidden):
    def make(queries, keys):
        bias = normal(2, 4, queries, keys)
        return {"mask": np.where(block_mask(queries, keys), bias, np.float32(hidden))}

    return make


def padding(queries, keys):
    kept = np.arange(keys) < np.reshape([keys, keys // 3], (2, 1, 1, 1))
    return {"mask": np.where(kept, np.float32(0), LOWEST)}


CASES = {
    "plain": ({}, None),
    "causal": ({"causal": True}, None),
    "causal with positions": ({"causal": True}, with_positions),
    "windows": ({"left_window": 70, "right_window": 3}, with_positions),
    "capped": ({"softcap": 2.0, "scale": -0.4}, None),
    "bool mask": ({}, lambda *lengths: {"mask": block_mask(*lengths)}),
    "infinite bias": ({}, biases(-np.inf)),
    "lowest bias": ({}, biases(LOWEST)),
    "lowest bias and causal": ({"causal": True}, biases(LOWEST)),
    "padding": ({}, padding),
}


@pytest.mark.parametrize("case", CASES)
def test_any_lengths_from_one_compile(case):
    options, extra = CASES[case]
    runs = [operands(*pair) | (extra(*pair) if extra else {}) for pair in LENGTHS]
    programs = programs_for(runs[-3], **options)
    for inputs in runs:
        check(programs, inputs, **options)


@pytest.mark.parametrize("case", ["plain", "windows", "capped", "lowest bias and causal"])
def test_fast_precision(case):
    options, extra = CASES[case]
    runs = [operands(*pair, size=64) | (extra(*pair) if extra else {}) for pair in LENGTHS]
    programs = programs_for(runs[-3], precision="fast", **options)
    if platform.machine() == "x86_64":
        assert all(program.placement()[0].arithmetic == "int16" for program in programs)
    for inputs in runs:
        check(programs, inputs, 1e-3, **options)


@pytest.mark.parametrize(("keys", "query"), [(slice(None), 300), (slice(100, 150), 0)])
def test_fast_precision_keeps_the_scores_of_large_queries_and_keys(keys, query):
    inputs = operands(70, 200, size=64)
    inputs["k"][..., 5:7] = 0
    inputs["k"][:, :, keys, 5] = 3000
    inputs["q"][..., 5:7] = 0, query
    check(programs_for(inputs, precision="fast"), inputs, 1e-3)


def test_fast_precision_keeps_many_small_weights_beside_a_large_one():
    inputs = operands(32, 4000, size=64) | {"mask": np.zeros((1, 1, 1, 4000), np.float32)}
    inputs["q"] *= 0.01
    inputs["v"] += 1
    inputs["v"][:, :, 0] = 0
    inputs["mask"][..., 0] = 10
    check(programs_for(inputs, precision="fast"), inputs, 5e-3)


@pytest.mark.parametrize(
    "sizes",
    [(1, 300, 8, 1, 64, 64), (128, 128, 1, 1, 64, 64), (17, 99, 3, 3, 5, 7), (1, 9, 2, 1, 1, 1)],
)
def test_static_sizes(sizes):
    inputs = operands(*sizes)
    check(programs_for(inputs, symbolic=False), inputs)


@pytest.mark.parametrize("queries", [1, 40])
def test_a_hidden_key_may_hold_anything(queries):
    inputs = operands(queries, 50) | {"mask": np.arange(50).reshape(1, 1, 1, 50) != 7}
    expected = reference(**inputs)
    inputs["k"][:, :, 7] = np.nan
    for program in programs_for(inputs):
        np.testing.assert_allclose(program.run(inputs)["y"], expected, 0, 5e-6)


@pytest.mark.parametrize("queries", [1, 40])
def test_a_nan_bias_in_a_hidden_tile_spoils_its_row(queries):
    inputs = operands(queries, 600) | {"mask": np.zeros((1, 1, queries, 600), np.float32)}
    inputs["mask"][..., 100:] = -np.inf
    inputs["mask"][0, 0, 0, 400] = np.nan
    for program in programs_for(inputs):
        is_nan = np.isnan(program.run(inputs)["y"])
        assert is_nan[:, :, 0].all()
        assert not is_nan[:, :, 1:].any()
