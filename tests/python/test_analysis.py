"""`sartor.inspect` and `sartor.compare`. The tests of the commands cover the logic behind them."""

import numpy as np
import onnx
import pytest
from support import make_model, node, normal

import sartor

W = normal(8, 64)


@pytest.fixture
def graph(tmp_path):
    nodes = [
        node("MatMul", "x w", "product", name="first"),
        node("Exp", "product", "positive", name="grow"),
        node("MatMul", "positive v", "mixed", name="second"),
        node("Mod", "mixed three", "y", name="wrap", fmod=1),
    ]
    weights = {"w": W, "v": normal(64, 4), "three": np.float32(3)}
    onnx.save(make_model(nodes, {"x": ["rows", 8]}, weights=weights), tmp_path / "model.onnx")
    return sartor.load(tmp_path / "model.onnx")


def verdicts(report):
    return [(finding.kind, finding.tensor) for finding in report.findings]


def test_inspect(graph):
    report = sartor.inspect(graph, {"x": normal(10, 8)})
    assert (report.inputs, report.outputs) == (graph.inputs, graph.outputs)
    assert report.ops == {"MatMul": 2, "Exp": 1, "Mod": 1}
    assert (report.parameters, report.parameter_bytes) == (768, 3072)
    assert (report.sizes, report.multiply_adds, report.arena_bytes) == ({"rows": 10}, 7680, 2560)
    names = [entry.node for entry in report.nodes]
    assert [kernel.nodes for kernel in report.kernels] == [names[1:3], names[3:5]]
    assert (report.nodes[1].sources, report.nodes[1].multiply_adds) == ([0], 5120)
    assert report.nodes[1].results[0][0] == "product"
    assert (report.target, report.ir) == (None, None)


def test_inspect_takes_the_options_of_compile(graph):
    report = sartor.inspect(graph, dims={"rows": 2}, optimize=0)
    assert (report.multiply_adds, len(report.kernels)) == (1536, 4)
    assert sartor.inspect(graph, constants={"x": normal(3, 8)}).inputs == {}
    with pytest.raises(TypeError, match='did you mean "optimize"'):
        sartor.inspect(graph, optimise=0)


def test_stages_and_targets(graph):
    assert "stitched" not in sartor.inspect(graph, stage="import").ir
    assert "stitched" in sartor.inspect(graph, stage="stitch").ir
    with pytest.raises(sartor.Error, match='did you mean "stitch"'):
        sartor.inspect(graph, stage="stich")
    target = sartor.inspect(graph, target="tosa").target
    assert target.violations == sartor.check_graph(graph, dims={"rows": 1}).violations != []
    assert [len(nodes) for nodes in target.regions.values()] == [3]


def test_another_function():
    graph = sartor.Graph()
    other = graph.function("root")
    other.output("y", sartor.sqrt(other.input("x", [])))
    assert list(sartor.inspect(graph, function="root").outputs) == ["y"]
    assert [f.kind for f in sartor.compare(graph, {"x": -1.0}, function="root").findings] == ["nan"]
    with pytest.raises(sartor.Error, match="rot"):
        sartor.compare(graph, function="rot")
    assert "rot" not in graph.functions


def test_compare_with_the_reference(graph):
    x = normal(3, 8) / 10
    assert sartor.compare(graph, {"x": x}) == sartor.CompareReport(5, [])
    assert verdicts(sartor.compare(graph, {"x": x * 1e4}))[0] == ("infinite", "positive")
    x[1, 2] = np.nan
    assert verdicts(sartor.compare(graph, {"x": x}))[0] == ("nan", "x")


def test_compare_with_arrays(graph):
    inputs = {"x": normal(3, 8) / 10}
    expected = {"product": inputs["x"] @ W, "positive": np.exp(inputs["x"] @ W)}
    assert sartor.compare(graph, inputs, expected=expected) == sartor.CompareReport(2, [])
    expected["positive"][2, 5] += 0.1
    report = sartor.compare(graph, inputs, expected=expected)
    assert verdicts(report) == [("differs", "positive")]
    assert '"grow"' in report.findings[0].node
    assert report.findings[0].detail.startswith("at [2, 5] expected")
    assert sartor.compare(graph, inputs, expected=expected, tolerance=0.2).findings == []


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"expected": {"prodct": W}}, 'did you mean "product"'),
        ({"expected": {}}, "got none"),
        ({"inputs": {"x": normal(3, 7)}}, 'input "x"'),
        ({"inputs": {"z": normal(3, 8)}}, '"z"'),
        ({"tolerance": -1}, "tolerance from 0, got -1"),
    ],
)
def test_bad_arguments(graph, arguments, problem):
    with pytest.raises(sartor.Error, match=problem):
        sartor.compare(graph, **arguments)
