"""A key/value cache costs only the memory that it uses, and attention reads it as it is stored."""

import platform
import re
from pathlib import Path

import numpy as np
import pytest
from decoder_files import Decoder
from package_files import resealed
from support import NARROW_CPU, WIDE_CPU, compile_guarded, normal
from test_attention_kernels import reference

import sartor as s

MIB = 1 << 20
ROW = 1024
# 64 GiB of float32.
ROWS = 16 * MIB


def resident():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def table_program(rows):
    """Writes `x` to the row `write` of a state that starts as zeros, and gives the row `read`."""
    graph = s.Graph()
    table = graph.state_variable("table", np.zeros((rows, ROW), np.float32))
    (place,) = s.bind_sizes(graph.input("write", [1], "int64"))
    written = s.slice_update(table, graph.input("x", [1, ROW]), [place], [place + 1], [0])
    graph.assign(table, written)
    graph.output("y", s.take(written, graph.input("read", [], "int64"), 0))
    return s.compile(graph, threads=1)


def step(program, write, value, read):
    x = np.full((1, ROW), value, np.float32)
    return set(program.run({"write": np.int64([write]), "x": x, "read": read})["y"].tolist())


def test_a_state_takes_only_the_pages_that_are_written(tmp_path):
    rows = 64 << 10
    table_program(32)
    before = resident()
    program = table_program(rows)
    assert step(program, 5, 1, 5) == {1}
    assert step(program, rows - 1, 2, 6) == {0}
    twin = program.clone()
    assert step(twin, 5, 3, rows - 1) == {2}
    assert step(program, 7, 4, 5) == {1}
    assert step(twin, 8, 5, 7) == {0}
    with pytest.raises(s.Error, match="out of range"):
        step(program, 5, 6, rows)

    snapshot = program.variables
    program.save(tmp_path / "a.sartor")
    assert (tmp_path / "a.sartor").stat().st_size < MIB / 4
    program.reset_state()
    assert step(program, 0, 7, 5) == {0}
    program.set_variables(snapshot)
    loaded = [s.load_program(tmp_path / "a.sartor", map_file=each) for each in (False, True)]
    for each in [program, *loaded]:
        assert [step(each, 1, 9, row) for row in (0, 5, 6, 7, rows - 1)] == [
            {0},
            {1},
            {0},
            {4},
            {2},
        ]
    assert resident() - before < rows * ROW * 4 / 8


def test_a_reset_gives_the_pages_back():
    graph = s.Graph()
    table = graph.state_variable("table", np.zeros((64, MIB), np.int8))
    graph.assign(table, s.slice_update(table, graph.input("x", [1, 1], "int8"), [0], [48], [0]))
    graph.output("y", table[0, 0])
    program = s.compile(graph, threads=1)
    program.run({"x": np.int8([[1]])})
    filled = resident()
    program.reset_state()
    assert filled - resident() > 40 * MIB
    assert not program.variables["table"].any()


@pytest.mark.parametrize(
    ("offset", "size", "message"),
    [(1 << 40, 1, "a stored range within"), (0, 1 << 17, "a stored range"), (0, 8, "bytes more")],
)
def test_a_package_with_a_bad_range_is_refused(tmp_path, offset, size, message):
    program = table_program(256)
    step(program, 208, 1, 0)
    program.save(tmp_path / "a.sartor")
    content = (tmp_path / "a.sartor").read_bytes()
    start = content.rindex(np.int64(208 * ROW * 4).tobytes())
    damaged = content[:start] + np.int64([offset, size]).tobytes() + content[start + 16 :]
    with pytest.raises(s.Error, match=f"damaged: expected.*{message}"):
        s.load_program(resealed(damaged))


def test_bound_state_may_have_more_room_than_the_machine():
    graph = s.Graph()
    parts = [graph.input("past", [1, "n", ROW]), graph.input("x", [1, "m", ROW])]
    present = s.concatenate(parts, 1)
    graph.output("present", present)
    graph.output("y", s.sum(present, (0, 1)))
    program = s.compile(s.bind_state(graph, {"past": "present"}, capacity=ROWS), threads=1)
    for total in (2, 4):
        assert set(program.run({"x": np.ones((1, 2, ROW), np.float32)})["y"].tolist()) == {total}


def narrow_attention(dtype, size, scale_shape):
    """Attention on the first `keys` positions of a cache that has room for more."""
    graph = s.Graph()
    mask = graph.input("mask", [2, 1, 1, "keys"], "bool")
    keys = mask.shape[3]

    def cached(name):
        x = s.astype(graph.input(name, [2, 2, 400, size], dtype), "float32")
        if scale_shape is not None:
            x = x * graph.input(f"{name}_scale", scale_shape)
        return s.crop(x, [0] * 4, [0, 0, 400 - keys, 0])

    query = graph.input("q", [2, 4, "queries", size])
    offset = graph.input("offset", [1], "int64")
    graph.output("y", s.attention(query, cached("k"), cached("v"), mask, offset, causal=True))
    return graph


@pytest.mark.parametrize(
    ("dtype", "size", "scale_shape", "precision"),
    [
        ("float16", 32, None, "exact"),
        ("float16", 20, None, "exact"),
        ("int8", 32, [2, 2, 400, 1], "exact"),
        ("int8", 20, [2, 2, 400, 1], "exact"),
        ("int8", 32, [2, 1, 1], "exact"),
        ("int8", 32, [], "exact"),
        ("int8", 32, [32], "exact"),
        ("int8", 64, [2, 2, 400, 1], "fast"),
    ],
)
def test_attention_on_a_narrow_cache(dtype, size, scale_shape, precision):
    graph = narrow_attention(dtype, size, scale_shape)
    stored, wide = {}, {}
    for name in "kv":
        x = normal(2, 2, 400, size)
        stored[name] = (x if dtype == "float16" else np.clip(x * 40, -128, 127)).astype(dtype)
        wide[name] = stored[name].astype(np.float64)
        if scale_shape is not None:
            stored[f"{name}_scale"] = np.float32(np.tanh(normal(*scale_shape)) / 30)
            wide[name] = wide[name] * stored[f"{name}_scale"]
    for cpu in (NARROW_CPU, WIDE_CPU):
        program = compile_guarded(graph, "end", cpu=cpu, threads=2, precision=precision)
        # A scale that varies within a key is the one form that needs a float32 copy.
        kernels = {kernel.method for kernel in program.placement()}
        assert (kernels == {"attention"}) == (scale_shape != [32])
        for queries, keys in [(1, 1), (1, 400), (3, 259), (70, 70), (41, 301)]:
            q, mask = normal(2, 4, queries, size), normal(2, 1, 1, keys) > -1
            offset = np.int64([keys - queries])
            y = program.run(stored | {"q": q, "mask": mask, "offset": offset})["y"]
            k, v = (wide[name][:, :, :keys] for name in "kv")
            expected = reference(q, k, v, mask, offset, causal=True)
            np.testing.assert_allclose(y, expected, 0, 1e-5 if precision == "exact" else 2e-3)


@pytest.mark.parametrize("has_quantised_weights", [False, True])
def test_attention_takes_int16_only_beside_int8_activations(has_quantised_weights):
    graph = narrow_attention("float16", 64, None)
    weights = graph.constant(np.int8(normal(256, 256) * 20))
    if has_quantised_weights:
        weights = s.dequantize(weights, np.abs(normal(8, 256)), axis=0, block_size=32)
    graph.output("z", graph.input("x", [1, 256]) @ s.astype(weights, "float32"))
    program = compile_guarded(graph, "end", threads=2, quantize_activations=True)
    is_rounded = has_quantised_weights and platform.machine() == "x86_64"
    assert ("int16" in {kernel.arithmetic for kernel in program.placement()}) == is_rounded
    k, v = normal(2, 2, 2, 400, 64, dtype="float16")
    k[:, 0, 200, 0] = 2000  # Its tile's scores stay in float32.
    q, mask, offset = normal(2, 4, 150, 64), normal(2, 1, 1, 333) > -1, np.int64([183])
    q[..., 0] = 0
    inputs = {"q": q, "k": k, "v": v, "mask": mask, "offset": offset, "x": normal(1, 256)}
    expected = reference(q, k[:, :, :333], v[:, :, :333], mask, offset, causal=True)
    np.testing.assert_allclose(program.run(inputs)["y"], expected, 0, 5e-4 if is_rounded else 1e-5)


@pytest.mark.parametrize(
    ("cache_dtype", "tolerance"), [("float32", 2e-5), ("float16", 5e-3), ("int8", 0.1)]
)
def test_a_language_model_takes_only_the_cache_that_it_uses(tmp_path, cache_dtype, tolerance):
    folder = Decoder(head_dim=32).write_folder(tmp_path / "model")
    tokens = np.arange(40) * 7 % 96
    expected = s.compile(s.load(folder)).run({"input_ids": tokens[None]})["logits"][0]
    before = resident()
    model = s.LanguageModel(folder, context=4 * MIB, max_batch=2, cache_dtype=cache_dtype)
    np.testing.assert_allclose(model.logits(tokens), expected, 0, tolerance)
    reply = list(model.generate(tokens[:9].tolist(), max_tokens=6))
    assert model.logits([*tokens[:9], *reply])[8:-1].argmax(-1).tolist() == reply

    model.save(tmp_path / "a.sartor")
    assert (tmp_path / "a.sartor").stat().st_size < MIB
    loaded = s.LanguageModel(tmp_path / "a.sartor")
    assert loaded.generate_batch([[1, 2], tokens[:9].tolist()], max_tokens=6)[1] == reply
    assert resident() - before < 100 * MIB


@pytest.mark.parametrize("group", [3, 4, 7, 8])
@pytest.mark.parametrize("mask_heads", ["one", "all"])
def test_the_heads_of_a_decode_step_that_share_keys(group, mask_heads):
    graph = s.Graph()
    inputs = {
        "q": normal(2, 2 * group, 8 // group, 32),
        "k": normal(2, 2, 531, 32, dtype="float16"),
        "v": normal(2, 2, 531, 48, dtype="float16"),
        "mask": normal(2, 1 if mask_heads == "one" else 2 * group, 8 // group, 531) > 0,
    }
    inputs["mask"][:, 0, 0, :256] = False
    q, k, v, mask = (graph.input(name, x.shape, x.dtype.name) for name, x in inputs.items())
    graph.output("y", s.attention(q, s.astype(k, "float32"), s.astype(v, "float32"), mask))
    for cpu in (NARROW_CPU, WIDE_CPU):
        y = compile_guarded(graph, "end", cpu=cpu, threads=2).run(inputs)["y"]
        np.testing.assert_allclose(y, reference(**inputs), 0, 5e-6)
