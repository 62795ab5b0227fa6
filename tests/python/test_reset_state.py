"""Starting a new sequence, cutting one back, and masks that must agree with a bound cache."""

import pickle

import numpy as np
import onnx
import pytest
from support import make_model, node, normal

import sartor as s

SIZE = 300  # Large enough to live on a GPU.


def hybrid():
    """A cache, a recurrent state, and a variable that is no state."""
    graph = s.Graph()
    x, past, total = (
        graph.input(*port) for port in [("x", [1, "n"]), ("past", [1, "seen"]), ("total", [SIZE])]
    )
    present, calls = s.concatenate([past, x], 1), graph.variable("calls", np.int64(0))
    graph.assign(calls, calls + 1)
    graph.output("present", present)
    graph.output("next", total + s.sum(x))
    graph.output("y", s.sum(present) * 100 + s.max(total))
    return s.bind_state(graph, {"past": "present", "total": "next"}, capacity=8)


def step(program, *values):
    return program.run({"x": np.float32([values])})["y"]


def reloaded(graph, folder):
    s.export_graph(graph, "mlir", folder / "model.mlir")
    return s.load(folder / "model.mlir")


PROGRAMS = {
    "cpu": lambda graph, folder: s.compile(graph),
    "reference": lambda graph, folder: s.compile(graph, device="reference"),
    "vulkan": lambda graph, folder: s.compile(graph, device="vulkan"),
    "clone": lambda graph, folder: s.compile(graph).clone(),
    "package": lambda graph, folder: pickle.loads(pickle.dumps(s.compile(graph))),
    "saved graph": lambda graph, folder: s.compile(reloaded(graph, folder)),
}
RESETS = [s.Program.reset_state, lambda program: program.set_variable(s.STATE_LENGTH, np.int64(0))]


@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_reset_clears_all_state_and_nothing_else(kind, tmp_path):
    program = PROGRAMS[kind](hybrid(), tmp_path)
    for reset in RESETS * 2:
        assert [step(program, 1, 2), step(program, 4)] == [300, 703]
        reset(program)
    assert program.variable("calls") == 8


@pytest.mark.parametrize("reset", RESETS)
def test_state_that_never_grows(reset, tmp_path):
    graph = s.Graph()
    total = graph.state_variable("total", np.float32(0))
    graph.assign(total, total + s.sum(graph.input("x", [1, 1])))
    graph.output("y", total)
    for variant in graph, s.partition_graph(graph).graph:
        program = s.compile(variant)
        assert [step(program, 1), step(program, 2)] == [1, 3]
        reset(program)
        assert step(program, 5) == 5
    s.export_graph(graph, "cpp", tmp_path)
    assert any('state_variable("total"' in file.read_text() for file in tmp_path.glob("*.cpp"))


def test_cutting_back_needs_the_fixed_state_of_that_length():
    program = s.compile(hybrid())
    step(program, 1, 2)
    earlier = {name: program.variable(name) for name in [s.STATE_LENGTH, "total"]}
    step(program, 4)
    with pytest.raises(s.Error, match=r'expected 0 or its value 3, got 2. The state "total"'):
        program.set_variable(s.STATE_LENGTH, np.int64(2))
    assert program.variable(s.STATE_LENGTH) == 3
    program.set_variables(earlier)
    assert step(program, 5) == 803
    program.set_variables({s.STATE_LENGTH: np.int64(0), "total": np.full(SIZE, 7, np.float32)})
    assert step(program, 1) == 107


def masked_decoder(form):
    """No name says which input is the mask. `places` reaches the scores along their other axis."""
    graph = s.Graph()
    x, past = graph.input("x", [1, 1, "n", 4]), graph.input("past", [1, 1, "seen", 4])
    kept, places = graph.input("kept", [1, "m"], "int64"), graph.input("places", [1, "p"], "int64")
    fresh = x @ graph.constant(normal(4, 4))
    # Transformers' cache class writes a concatenation of one tensor.
    keys = s.concatenate([s.concatenate([past], 2), fresh], 2)
    if form == "branch":
        (keys,) = s.cond(places[0, 0] > 0, lambda: keys, lambda: fresh)
    is_seen = s.iota(graph, keys.shape[2]) <= s.transpose(places)
    mask = (kept[:, : keys.shape[2]] if form == "sliced" else kept) > 0
    if form == "gathered":
        mask = s.take(kept[0], s.iota(graph, keys.shape[2]), 0) > 0
    if form == "whole":
        y = s.attention(x, keys, keys, mask)
    else:
        y = s.softmax(s.where(mask & is_seen, x @ s.transpose(keys, [0, 1, 3, 2]), -1e9)) @ keys
    graph.output("y", y)
    graph.output("present", keys)
    return s.compile(s.bind_state(graph, {"past": "present"}, capacity=16))


@pytest.mark.parametrize("form", ["broadcast", "sliced", "gathered", "whole", "branch"])
def test_a_mask_must_cover_the_cache_and_the_new_positions(form):
    program = masked_decoder(form)

    def run(first, count, mask_length):
        places, kept = np.arange(first, first + count)[None], np.ones((1, mask_length), np.int64)
        program.run({"x": normal(1, 1, count, 4), "kept": kept, "places": places})

    run(0, 3, 3)
    for length in [1] if form == "branch" else [1, 3, 9]:
        with pytest.raises(s.Error, match=rf'"kept".* mask.s length \({length}\) .* \(4\)'):
            run(3, 1, length)
    run(3, 1, 4)
    assert program.variable(s.STATE_LENGTH) == 4


def test_the_mask_from_which_group_query_attention_counts():
    nodes = [
        node("ReduceSum", "mask one", "count", keepdims=0),
        node("Sub", "count one", "last"),
        node("Cast", "last", "lengths", to=onnx.TensorProto.INT32),
        node("Shape", "mask", "size", start=1),
        node("Cast", "size", "total", to=onnx.TensorProto.INT32),
        node(
            "GroupQueryAttention",
            "x x x past_k past_v lengths total",
            "y present_k present_v",
            domain="com.microsoft",
            num_heads=1,
            kv_num_heads=1,
        ),
    ]
    cache = [1, 1, "past", 8]
    inputs = {"x": [1, "n", 8], "mask": ([1, "m"], "int64"), "past_k": cache, "past_v": cache}
    model = make_model(nodes, inputs, ["y", "present_k", "present_v"], {"one": np.int64([1])})
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    program = s.compile(s.bind_state(s.load(model.SerializeToString()), {"past_*": "present_*"}))

    def run(count, mask_length):
        program.run({"x": normal(1, count, 8), "mask": np.ones((1, mask_length), np.int64)})

    run(3, 3)
    for length in 1, 3, 5:
        with pytest.raises(s.Error, match=rf"mask.s length \({length}\) .* \(4\)"):
            run(1, length)
    run(1, 4)
