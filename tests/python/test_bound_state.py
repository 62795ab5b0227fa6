"""Outputs that are bound to inputs, and variables of which runs change only parts."""

import json
import threading

import numpy as np
import onnx
import pytest
from support import (
    assert_close,
    compile_guarded,
    make_model,
    node,
    normal,
    run_onnxruntime,
    run_tool,
)

import sartor as s

HEADS, DEPTH = 3, 16
CACHE = ["batch", HEADS, "past", DEPTH]
PAIRS = {"past_*": "present_*"}


def concatenating_decoder():
    nodes = [node("Concat", f"past_{kind} {kind}", f"present_{kind}", axis=2) for kind in "kv"]
    nodes += [
        node("Attention", "q present_k present_v", "mixed"),
        node("Gather", "table index", "gain"),
        node("Mul", "mixed gain"),
    ]
    inputs = {name: ["batch", HEADS, "length", DEPTH] for name in "qkv"} | {"index": ([], "int64")}
    return make_model(
        nodes,
        inputs | {"past_k": CACHE, "past_v": CACHE},
        ["y", "present_k", "present_v"],
        {"table": normal(4)},
        23,
    )


def step_inputs(length, batch=1):
    return {name: normal(batch, HEADS, length, DEPTH) for name in "qkv"} | {"index": np.array(1)}


def bound(model, **options):
    return s.bind_state(s.load(model.SerializeToString()), PAIRS, **options)


def check_steps(model, program, steps, batch=1):
    """Against ONNX Runtime, which is handed its cache again."""
    cache = {name: np.zeros((batch, HEADS, 0, DEPTH), np.float32) for name in ["past_k", "past_v"]}
    for inputs in steps:
        y, cache["past_k"], cache["past_v"] = run_onnxruntime(model, inputs | cache)
        assert_close(program.run(inputs)["y"], y, 1e-5, cancels=True)
    length = program.variable(s.STATE_LENGTH)
    assert_close(program.variable("past_v")[:, :, :length], cache["past_v"], 1e-5, cancels=True)


def bytes_moved(model, inputs, folder):
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", **inputs)
    flags = [
        "--state",
        "past_*=present_*",
        "--state-capacity",
        100_000,
        "--seconds=0",
        "--profile",
        "--json",
    ]
    result = run_tool("sartor", "bench", folder / "model.onnx", "-i", folder / "inputs.npz", *flags)
    assert result.returncode == 0, result.stderr
    return sum(
        kernel["gigabytes_per_second"] * kernel["median_ms"] * 1e6
        for kernel in json.loads(result.stdout)["kernels"]
    )


@pytest.mark.parametrize("options", [{}, {"optimize": 0}, {"device": "reference"}])
@pytest.mark.parametrize("batch", [1, 2])
def test_one_program_serves_prefill_and_decode(options, batch):
    model = concatenating_decoder()
    program = compile_guarded(bound(model, capacity=64, dims={"batch": batch}), "end", **options)
    assert (list(program.inputs), list(program.outputs)) == (["q", "k", "v", "index"], ["y"])
    for _ in range(2):
        check_steps(
            model, program, [step_inputs(length, batch) for length in [5, 1, 1, 2, 50, 1]], batch
        )
        program.set_variable(s.STATE_LENGTH, np.int64(0))


def test_the_cache_is_not_copied(tmp_path):
    assert bytes_moved(concatenating_decoder(), step_inputs(1), tmp_path) < 100_000


@pytest.mark.parametrize("compile", [s.compile, lambda graph: compile_guarded(graph, "start")])
def test_a_run_that_fails_leaves_the_state(compile):
    program = compile(bound(concatenating_decoder(), capacity=8))
    program.run(step_inputs(3))
    program.run(step_inputs(4))
    program.set_variable(s.STATE_LENGTH, np.int64(5))
    before = program.variables
    for inputs, message in [
        (step_inputs(3) | {"index": np.array(9)}, "out of range"),
        (step_inputs(4), r"length \(9\) must be within its capacity \(8\)"),
    ]:
        with pytest.raises(s.Error, match=message):
            program.run(inputs)
        np.testing.assert_equal(program.variables, before)
    for length in -1, 9:
        program.set_variable(s.STATE_LENGTH, np.int64(length))
        with pytest.raises(s.Error, match=str(length)):
            program.run(step_inputs(1))


def test_clones_packages_and_saved_graphs_have_states_of_their_own(tmp_path):
    graph = bound(concatenating_decoder(), capacity=16)
    s.export_graph(graph, "mlir", tmp_path / "model.mlir")
    program = s.compile(s.load(tmp_path / "model.mlir"))
    for length in 3, 1:
        program.run(step_inputs(length))
    program.save(tmp_path / "model.sartor")
    others, inputs = [program.clone(), s.load_program(tmp_path / "model.sartor")], step_inputs(1)
    expected = program.run(inputs)["y"]
    for other in others:
        assert not other.variable("past_k")[:, :, 4:].any()
        assert_close(other.run(inputs)["y"], expected, 0)


def grouped_decoder():
    operands = "q k v past_k past_v lengths total cos sin"
    nodes = [
        node(
            "GroupQueryAttention",
            operands,
            "y present_k present_v",
            domain="com.microsoft",
            num_heads=2 * HEADS,
            kv_num_heads=HEADS,
            do_rotary=1,
        )
    ]
    inputs = {
        name: ["batch", "length", heads * HEADS * DEPTH]
        for name, heads in zip("qkv", [2, 1, 1], strict=True)
    }
    inputs |= {
        "past_k": CACHE,
        "past_v": CACHE,
        "lengths": (["batch"], "int32"),
        "total": ([], "int32"),
    }
    angles = normal(64, DEPTH // 2)
    model = make_model(
        nodes,
        inputs,
        ["y", "present_k", "present_v"],
        {"cos": np.cos(angles), "sin": np.sin(angles)},
    )
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def grouped_inputs(length, total, batch=1):
    inputs = {
        name: normal(batch, length, heads * HEADS * DEPTH)
        for name, heads in zip("qkv", [2, 1, 1], strict=True)
    }
    return inputs | {
        "lengths": np.full(batch, total - 1, np.int32),
        "total": np.array(total, np.int32),
    }


@pytest.mark.parametrize("batch", [1, 2])
def test_group_query_attention_writes_in_place(batch, tmp_path):
    model = grouped_decoder()
    program = compile_guarded(bound(model, capacity=32, dims={"batch": batch}), "end")
    check_steps(
        model, program, [grouped_inputs(*sizes, batch) for sizes in [(6, 6), (1, 7), (1, 8)]], batch
    )
    assert bytes_moved(model, grouped_inputs(1, 5), tmp_path) < 100_000


def test_any_output_may_become_state():
    """One of a fixed size, and a sliding window whose length another input shares."""
    graph = s.Graph()
    x, total, recent = (
        graph.input("x", ["n"]),
        graph.input("total", [1]),
        graph.input("recent", [1, "seen"]),
    )
    graph.output("next total", total + s.sum(x))
    graph.output("next recent", s.concatenate([recent, x[None]], 1)[:, -4:])
    graph.output("y", s.sum(recent * graph.input("gains", ["seen"])) + total)
    program = s.compile(
        s.bind_state(graph, {"total": "next total", "recent": "next recent"}, capacity=4)
    )
    for values, gains, expected in [
        ([1, 2, 3], [], 0),
        ([4, 5], [1, 10, 100], 327),
        ([], [1, 0, 0, 10], 67),
    ]:
        assert program.run({"x": np.float32(values), "gains": np.float32(gains)})["y"] == expected
    with pytest.raises(s.Error, match=r'"gains" \(1\) must be as long as the state \(4\)'):
        program.run({"x": normal(1), "gains": normal(1)})


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        ({}, {}, "got none"),
        ({"cache": "y"}, {}, 'unknown input "cache": expected "q"'),
        ({"past_*": "next_*"}, {}, 'unknown output "next_k" for the state "past_k"'),
        ({"index": "y"}, {}, "expected tensors of one element type and rank, got int64"),
        ({"past_k": "y", "past_*": "present_*"}, {}, "expected one output"),
        (PAIRS, {"capacity": 0}, "the capacity must be 1 or more, got 0"),
    ],
)
def test_refusals(pairs, options, message):
    with pytest.raises(s.Error, match=message):
        s.bind_state(s.load(concatenating_decoder().SerializeToString()), pairs, **options)


def updating_program(read_late):
    graph = s.Graph()
    v, part = (
        graph.variable("v", np.zeros((4, 50, 6), np.float32)),
        graph.input("part", [2, "n", 6]),
    )
    before = s.identity(v)
    graph.assign(v, s.slice_update(v, part, [1, 3], [3, 3 + part.shape[1]]))
    graph.assign(
        v,
        s.slice_update(v, v[1, :2] + 1, [0, 0], [1, 2])
        if read_late
        else s.slice_update(v, 7, [3, 0, 2], [4, 50, 3]),
    )
    graph.output("change", s.sum(s.abs(v - before)) if read_late else s.sum(v))
    graph.function("spread").output("spread", s.max(before[1:3, 3:9]) - s.min(before[1:3, 3:9]))
    return graph


@pytest.mark.parametrize("read_late", [False, True])
def test_a_variable_changes_in_place_only_where_nothing_reads_its_past(read_late):
    programs = [
        s.compile(updating_program(read_late), device=device) for device in ["cpu", "reference"]
    ]
    for length in 4, 0, 47, 2:
        inputs = {"part": normal(2, length, 6)}
        assert_close(*(program.run(inputs)["change"] for program in programs), 1e-5, cancels=True)
        np.testing.assert_equal(*(program.variables for program in programs))


def test_readers_see_all_of_an_update_or_none():
    program = s.compile(updating_program(False))

    def write():
        for value in range(2000):
            program.run({"part": np.full((2, 6, 6), value, np.float32)})

    writer = threading.Thread(target=write)
    writer.start()
    while writer.is_alive():
        assert program.run({}, "spread")["spread"] == 0
    assert program.variable("v")[1, 3, 0] == 1999
