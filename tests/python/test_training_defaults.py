"""The documented training recipe is right as it stands."""

import numpy as np
import pytest
from support import make_model, node, normal

import sartor as s

ONES, ZEROS = np.ones(3, np.float32), np.zeros(3, np.float32)


def test_statistics_are_no_weights_whatever_their_names():
    nodes = [
        node("BatchNormalization", "x a b c d", "first"),
        node("Add", "e epsilon", "shifted"),
        node("Sqrt", "shifted", "deviation"),
        node("Div", "first deviation", "second"),
        node("Mul", "second f"),
    ]
    weights = dict.fromkeys("abcdef", ONES) | {"epsilon": np.float32(1e-5)}
    graph = s.load(make_model(nodes, {"x": [4, 3]}, weights=weights).SerializeToString())
    assert sorted(graph.weights) == ["a", "b", "f"]
    graph.make_variable("d")
    assert list(graph.variables) == ["d"]


@pytest.mark.parametrize("stored", [("scale", "bias"), ("variance", "mean")])
def test_a_statistic_does_not_follow_the_weight_that_it_is_stored_with(stored):
    copies = [name for name in ["scale", "variance", "bias", "mean"] if name not in stored]
    nodes = [node("Identity", *pair) for pair in zip(stored, copies, strict=True)]
    nodes.append(node("BatchNormalization", "x scale bias mean variance", epsilon=0.0))
    model = make_model(nodes, {"x": [4, 3]}, weights=dict(zip(stored, [ONES, ZEROS], strict=True)))
    graph = s.load(model.SerializeToString())
    assert sorted(graph.weights) == ["bias", "scale"]
    for name in graph.weights:
        graph.make_variable(name)
    program, x = s.compile(graph), normal(4, 3)
    program.set_variables({"scale": ONES * 4, "bias": ONES})
    np.testing.assert_allclose(program.run({"x": x})["y"], x * 4 + 1, rtol=1e-6, atol=1e-6)


def descending(optimizer, initial):
    graph = s.Graph()
    w = graph.variable("w", initial)
    optimizer(graph, [w], [graph.constant(np.ones_like(initial))], 2e-5)
    return s.compile(graph)


@pytest.mark.parametrize("optimizer", [s.sgd, s.adam, s.adamw])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_small_updates_of_half_floats_add_up(optimizer, dtype):
    initial = normal(500).astype(dtype)
    narrow, wide = descending(optimizer, initial), descending(optimizer, initial.astype("float32"))
    for _ in range(1000):
        narrow.run({})
        wide.run({})
    assert narrow.variable("w").tobytes() == wide.variable("w").astype(dtype).tobytes()


def test_a_checkpoint_without_residuals_loads(tmp_path):
    graph = s.Graph()
    graph.output("w", graph.variable("w", np.float16([1, 2])))
    s.save_checkpoint(s.compile(graph), tmp_path / "state.safetensors")
    program = descending(s.sgd, np.float16([5, 6]))
    program.run({})
    assert program.variable("sgd.residual.w").all()
    s.load_checkpoint(program, tmp_path / "state.safetensors")
    np.testing.assert_equal(program.variables, {"w": [1, 2], "sgd.residual.w": [0, 0]})


def in_a_loop(state, x):
    return s.for_loop(0, 2, lambda i, x, state: s.dropout(state, x, 0.3), [x, state])[0]


@pytest.mark.parametrize(
    "draw",
    [
        lambda state, x: s.dropout(state, x)[0],
        lambda state, x: s.random_normal(s.identity(state), [200])[0],
        in_a_loop,
    ],
)
def test_a_random_variable_advances_without_an_assignment(draw, tmp_path):
    graph = s.Graph()
    x = graph.input("x", [200])
    graph.output("y", draw(graph.random_variable("random", seed=1), x))
    graph.function("plain").output("negated", -x)
    inputs = {"x": np.ones(200, np.float32)}
    first, second = s.compile(graph), s.compile(graph)
    second.run(inputs, "plain")
    runs = [[program.run(inputs)["y"].tobytes() for _ in range(4)] for program in (first, second)]
    assert runs[0] == runs[1] and len(set(runs[0])) == 4
    with pytest.raises(s.Error, match='"random": a random state that each run advances'):
        s.export_graph(graph, "onnx", tmp_path / "model.onnx")
