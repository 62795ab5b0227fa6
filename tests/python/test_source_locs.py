"""Node names are data: no character in one changes what is reported, exported or quantised."""

import json
from pathlib import Path

import onnx
import pytest
from support import make_model, node, normal, run_tool

import sartor as s

NAMES = [
    'say "hi"',
    "a, b",
    "layer (Conv)",
    'x" (Relu), node "grow" (Exp',
    ': node "grow',
    "ends with a space ",
    "back\\slash\\",
    "two\nlines",
    "gradient of ensure_sizes",
]


def printed(name, op):
    escaped = name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\x0a")
    return f'node "{escaped}" ({op})'


def reopened(graph, folder):
    """A saved graph holds its source locations as text."""
    s.export_graph(graph, "mlir", folder / "model.mlir")
    return s.load(folder / "model.mlir")


@pytest.fixture(params=["imported", "saved"])
def load(request, tmp_path):
    def load_model(model):
        graph = s.load(model.SerializeToString())
        return graph if request.param == "imported" else reopened(graph, tmp_path)

    return load_model


def two_layers(name):
    nodes = [
        node("MatMul", "x w", "product", name=name),
        node("Exp", "product", "positive", name="grow"),
        node("MatMul", "positive v", name="second"),
    ]
    weights = {"w": normal(64, 64) / 10, "v": normal(64, 64)}
    return make_model(nodes, {"x": [3, 64]}, weights=weights, opset=21)


@pytest.mark.parametrize("name", NAMES)
def test_a_node_is_reported_with_its_op_and_its_kernel(load, name):
    report = s.inspect(load(two_layers(name)))
    assert report.ops == {"MatMul": 2, "Exp": 1}
    assert [kernel.nodes for kernel in report.kernels] == [
        [printed(name, "MatMul"), printed("grow", "Exp")],
        [printed("second", "MatMul")],
    ]


@pytest.mark.parametrize("name", NAMES)
def test_a_layer_is_found_by_its_name(load, name):
    pattern = name.replace("\\", "\\\\")
    result = s.quantize_graph(load(two_layers(name)), "int8-weights", keep_float=pattern)
    assert result.weights == 1


def test_a_name_does_not_make_an_implied_check_an_exported_one(load, tmp_path):
    def exported_ops(name):
        model = make_model([node("MatMul", "a b", name=name)], {"a": [2, "k"], "b": ["n", 2]})
        (file,) = s.export_graph(load(model), "onnx", tmp_path / "exported.onnx")
        return [entry.op_type for entry in onnx.load(file).graph.node]

    assert exported_ops("ensure_sizes") == exported_ops("plain")


def test_a_node_in_a_function_is_named_after_its_callers(load):
    model = make_model(
        [node("Layer", "x w", name='call "1"', domain="local")],
        {"x": [3, 64]},
        weights={"w": normal(64, 64)},
        opset=21,
    )
    body = [node("MatMul", "a b", "c", name="in (side)")]
    model.functions.append(
        onnx.helper.make_function("local", "Layer", ["a", "b"], ["c"], body, model.opset_import)
    )
    model.opset_import.append(onnx.helper.make_opsetid("local", 1))
    graph = load(model)
    report = s.inspect(graph)
    assert report.ops == {"MatMul": 1}
    caller = printed('call "1"', "local.Layer")
    assert report.kernels[0].nodes == [f"{caller}: {printed('in (side)', 'MatMul')}"]
    assert s.quantize_graph(graph, "int8-weights", keep_int8="in (side)").weights == 1


def test_a_package_keeps_the_nodes_of_each_kernel(tmp_path):
    name = NAMES[3]
    s.compile(s.load(two_layers(name).SerializeToString())).save(tmp_path / "model.sartor")
    first, _ = s.load_program(tmp_path / "model.sartor").placement()
    assert first.nodes == (printed(name, "MatMul"), printed("grow", "Exp"))
    assert first.kernel == f"{first.method} float32[3, 64]: {', '.join(first.nodes)}"


def test_a_package_with_only_labels_is_listed_and_profiled():
    package = Path(__file__).parents[1] / "formats/v1/package.sartor"
    labels = {kernel.kernel for kernel in s.load_program(package).placement()}
    assert any("float32[" in label and ": frozen.py:" in label for label in labels)
    arguments = ["--random", "--profile", "--json", "--seconds", "0.01"]
    report = json.loads(run_tool("sartor", "bench", package, *arguments).stdout)
    assert labels & {kernel["kernel"] for kernel in report["kernels"]}
