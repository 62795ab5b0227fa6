"""What only a run decides: ranks, axes, overridden defaults, and what a list or optional holds."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, make_model, node, normal

import sartor as s


def compiled_images():
    """Each compile maps one image of kernels."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if line.split()[1:3] == ["r-xp", "0" * 8]]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def unranked_program():
    g = s.Graph()
    x = g.input("x", None)
    y = s.softmax(x @ g.constant(np.eye(3, dtype=np.float32)) * 2)
    assert str(y.type) == "float32[*]"
    g.output("y", y)
    g.output("best", s.argmax(y, -1))
    return s.compile(g)


def test_an_unranked_input_compiles_once_for_each_rank():
    program = unranked_program()
    assert program.outputs["best"].dtype == np.int64
    for shape in [(3,), (2, 3), (2, 1, 4, 3)]:
        x = normal(*shape)
        assert_close(
            program.run({"x": x})["y"], np.exp(2 * x) / np.exp(2 * x).sum(-1, keepdims=True)
        )
    before = compiled_images()
    for n in range(40):
        assert program.run({"x": normal(n, 3)})["best"].shape == (n,)
    assert compiled_images() <= before


def test_a_rank_that_does_not_suit_fails_that_run_alone():
    program = unranked_program()
    with pytest.raises(s.Error, match="must have rank 1 or more"):
        program.run({"x": normal()})
    with pytest.raises(s.Error, match=r"expected float32\[\*\], got float64\[3\]"):
        program.run({"x": np.ones(3)})
    assert program.run({"x": normal(3)})["y"].shape == (3,)


def test_unranked_operands_are_still_verified():
    g = s.Graph()
    x = g.input("x", None)
    with pytest.raises(s.Error, match=r"no rank suits.*approximate must be one of"):
        s.gelu(x, "fast")
    with pytest.raises(s.Error, match=r"known rank, got float32\[\*\]"):
        _ = x.shape
    assert s.reshape(x, [2, 3]).shape == (2, 3)


def test_branches_of_different_rank_that_a_shape_chooses():
    g = s.Graph()
    x = g.input("x", ["n", 2])
    is_single = g.constant(1) == x.shape[0]
    g.output("y", s.cond(is_single, lambda: s.squeeze(x, 0), lambda: x)[0] + 1)
    program = s.compile(g)
    assert [program.run({"x": normal(n, 2)})["y"].shape for n in [1, 3]] == [(2,), (3, 2)]
    before = compiled_images()
    assert [program.run({"x": normal(n, 2)})["y"].shape for n in [4, 0]] == [(4, 2), (0, 2)]
    assert compiled_images() <= before


def test_a_rank_that_depends_on_data_is_refused():
    g = s.Graph()
    x = g.input("x", [1000])
    g.output("y", s.cond(s.sum(x) > 0, lambda: s.sum(x), lambda: x)[0])
    with pytest.raises(s.Error, match="differ in rank: a rank or an axis must follow from shapes"):
        s.compile(g)


def sum_over_given_axes():
    nodes = [node("Add", "axes zero", "a"), node("ReduceSum", "x a", keepdims=0)]
    inputs = {"x": ["n", 3, 2, 2, 2], "axes": (["k"], "int64")}
    model = make_model(nodes, inputs, weights={"zero": np.int64(0)})
    return s.load(model.SerializeToString())


def test_more_variants_than_are_kept_from_several_threads():
    program = s.compile(sum_over_given_axes())
    x = normal(2, 3, 2, 2, 2)
    choices = [(a,) for a in range(-5, 5)] + [(a, b) for a in range(5) for b in range(a)]

    def check(axes):
        assert_close(
            program.run({"x": x, "axes": np.array(axes)})["y"], x.sum(axes), 1e-5, cancels=True
        )

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, choices * 2))


def test_pinning_an_axis_gives_the_rank_at_once():
    program = s.compile(sum_over_given_axes(), constants={"axes": np.array([1, 2, 3])})
    assert str(program.outputs["y"]) == "float32[n, 2]"


def test_a_program_keeps_the_graph_as_it_was():
    graph = sum_over_given_axes()
    graph.output("twice", graph.tensor("y") * 2)
    program = s.compile(graph)
    graph.output("later", graph.tensor("y") * 3)
    outputs = program.run({"x": normal(1, 3, 2, 2, 2), "axes": np.array([0])})
    assert list(outputs) == ["y", "twice"]
    assert_close(outputs["twice"], outputs["y"] * 2)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_defaults_and_overrides_take_turns(device):
    g = s.Graph()
    w, b, x = normal(4, 70), normal(70), normal(2, 4)
    g.output("y", g.input("x", ["n", 4]) @ g.default_input("w", w) + g.default_input("b", b))
    program = s.compile(g, device=device)
    assert (list(program.inputs), list(program.default_inputs)) == (["x"], ["w", "b"])
    for given in [{}, {"b": -b}, {"w": -w}, {}, {"w": 2 * w, "b": 3 * b}, {"b": 5 * b}]:
        expected = x @ given.get("w", w) + given.get("b", b)
        assert_close(program.run({"x": x} | given)["y"], expected, cancels=True)
    with pytest.raises(s.Error, match=r'"b": expected float32\[70\], got float32\[2\]'):
        program.run({"x": x, "b": normal(2)})


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_lists_and_optionals_as_inputs_and_outputs(device):
    g = s.Graph()
    rows = g.input("rows", [-1, 2], container="list")
    extra = g.input("extra", [1, 2], container="optional")
    (longer,) = s.cond(
        s.has_value(extra), lambda: s.list_push(rows, s.optional_value(extra)), lambda: rows
    )
    for name, value in {"longer": longer, "extra": extra, "none": g.empty_optional()}.items():
        g.output(name, value)
    program = s.compile(g, device=device)
    assert str(program.outputs["longer"]) == "list<float32[-1, 2]>"
    given = [normal(3, 2), normal(0, 2), normal(1, 2)]
    np.testing.assert_equal(
        program.run({"rows": given[:2], "extra": given[2]}),
        {"longer": given, "extra": given[2], "none": None},
    )
    assert program.run({"rows": []}) == {"longer": [], "extra": None, "none": None}
    assert not np.shares_memory(program.run({"rows": given})["longer"][0], given[0])
    with pytest.raises(s.Error, match=r"got a list that holds float32\[3\]"):
        program.run({"rows": [normal(3)]})
    with pytest.raises(s.Error, match=r"expected list<float32\[-1, 2\]>, got float32\[3, 2\]"):
        program.run({"rows": given[0]})


def test_faults_in_lists_fail_the_run():
    g = s.Graph()
    rows = g.input("rows", [-1], container="optional_list")
    g.output("y", s.list_stack(rows) + s.list_get(rows, g.input("i", [], "int64")))
    program = s.compile(g)
    for given, i, message in [
        (None, 0, "expected an optional that holds a value"),
        ([normal(2), normal(3)], 0, r"must agree in shape, got \[2\] and \[3\]"),
        ([normal(2)], -2, "position -2 is out of range for a list of length 1"),
    ]:
        with pytest.raises(s.Error, match=message):
            program.run({"rows": given, "i": i})
    assert program.run({"rows": [normal(2)] * 3, "i": 2})["y"].shape == (3, 2)


def test_a_signal_stops_a_loop_that_never_ends():
    g = s.Graph()
    g.output("y", s.while_loop(lambda v: v > 0, lambda v: v * 1.5, [g.input("x", [])])[0])
    program = s.compile(g)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            program.run({"x": np.float32(1)})
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert program.run({"x": np.float32(-1)})["y"] == -1
