"""`export --to onnx`, judged by ONNX's checker and by ONNX Runtime."""

import re
from dataclasses import replace

import numpy as np
import onnx
import pytest
from awkward_graphs import GRAPHS, stateful
from harness import as_list, case_graph, expected_of
from onnx_suites import assert_same, importable_node_cases, interpreted_outputs, ops_in
from op_cases import CASES
from small_models import MODELS
from support import assert_close, make_model, node, normal, run_onnxruntime, run_tool

import sartor as s

INEXPRESSIBLE = r"ONNX can express, got .*(complex64|int48|factor_matrices|solve_factored|sum_over)"
# These must still be valid.
BEYOND_ONNXRUNTIME = {
    "arctan float64 ": "it has no Atan in float64",
    "erf f8": "it has no Erf in float64",
    "random_truncated_normal": "it has no Erf in float64",
    "remainder signs its zeros": "its Where turns -0 into 0",
    "det of wide range": "its Det overflows on the way",
}


def in_numpys_types(x):
    """ONNX Runtime's Python interface takes no others."""
    return x.astype("float32") if x.dtype.type.__module__ == "ml_dtypes" else x


def exported(graph, folder, **options):
    s.export_graph(graph, "onnx", folder / "out.onnx", **options)
    model = onnx.load(folder / "out.onnx")
    onnx.checker.check_model(model, full_check=True)
    return model


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_op(case, symbolic, tmp_path):
    def build(*tensors):
        narrow = (x.astype(a.dtype) for x, a in zip(tensors, case.arrays, strict=True))
        return [in_numpys_types(y) for y in as_list(case.build(*narrow))]

    arrays = [in_numpys_types(array) for array in case.arrays]
    try:
        model = exported(case_graph(replace(case, build=build, arrays=arrays), symbolic), tmp_path)
    except s.Error as error:
        assert re.search(INEXPRESSIBLE, str(error))
        return
    if case.name not in BEYOND_ONNXRUNTIME:
        results = run_onnxruntime(model, {f"x{i}": array for i, array in enumerate(arrays)})
        for result, wanted in zip(results, expected_of(case), strict=True):
            case.check(result, in_numpys_types(wanted), 1e-5)


def test_onnxs_node_cases(tmp_path):
    valid, same, refused = 0, 0, []
    for case, graph, inputs in importable_node_cases():
        try:
            model = exported(graph, tmp_path, inputs=inputs)
        except s.Error as error:
            assert 'assignment to the variable "random count"' in str(error), case.name
            refused.append(case.name)
            continue
        valid += 1
        ports = [*graph.inputs.values(), *graph.outputs.values()]
        if all(port.dtype.type.__module__ != "ml_dtypes" for port in ports):
            given = {port.name: inputs[port.name] for port in model.graph.input}
            wanted = interpreted_outputs(graph, inputs)
            assert_same(run_onnxruntime(model, given), wanted, case.rtol, 1e-5)
            same += 1
    assert valid > 1680 and same > 1480 and len(refused) < 20


@pytest.mark.parametrize("name", MODELS)
def test_a_model_keeps_its_layers_names_and_symbols(name, tmp_path):
    create, make_inputs, shapes = MODELS[name]
    source = create()
    model = exported(s.load(source.SerializeToString()), tmp_path)
    assert list(model.graph.input) == list(source.graph.input)
    layers = {"Conv", "BatchNormalization", "Relu", "MaxPool", "Clip", "Gemm", "MatMul", "Softmax"}
    assert set(ops_in(model.graph)) >= set(ops_in(source.graph)) & layers
    weights = {w.name for w in source.graph.initializer if np.prod(w.dims) > 100}
    assert {w.name for w in model.graph.initializer} >= weights
    again = s.compile(s.load(tmp_path / "out.onnx"))
    for shape in shapes:
        inputs = make_inputs(*shape)
        (expected,) = run_onnxruntime(source, inputs)
        assert_close(run_onnxruntime(model, inputs)[0], expected, 1e-5, cancels=True)
        assert_close(again.run(inputs)["y"], expected, 1e-5, cancels=True)


@pytest.mark.parametrize("make", GRAPHS)
def test_awkward_graphs(make, tmp_path):
    graph, inputs, expected = make()
    results = run_onnxruntime(exported(graph, tmp_path), inputs)
    for result, wanted in zip(results, expected.values(), strict=True):
        assert_close(result, wanted)


def test_variables_export_as_their_current_values_and_assignments_are_refused(tmp_path):
    program = s.compile(stateful())
    program.run({})
    model = exported(stateful(), tmp_path, function="read", variables=program.variables)
    assert_close(run_onnxruntime(model, {})[0], np.full(100, 6, np.float32))
    with pytest.raises(s.Error, match=r'py:\d+ \(assign\): .* assignment to the variable "total"'):
        exported(stateful(), tmp_path)


def test_one_error_names_all_that_onnx_cannot_express(tmp_path):
    g = s.Graph()
    x = g.input("x", [3, 3])
    g.output("inverse", s.inv(x))
    g.output("spectrum", s.abs(s.fft(x)))
    with pytest.raises(s.Error, match=r"(?s)3 problems.*\(inv\).*\(fft\).*complex64.*\(abs\)"):
        exported(g, tmp_path)
    assert not list(tmp_path.iterdir())


def test_ports_that_share_a_value_or_a_name(tmp_path):
    g = s.Graph()
    x = g.input("Neg_6", ["n"]) * g.default_input("factor", 2.0)
    negated = -x
    outputs = {"a": negated, "b": negated, "c": g.constant(1.0), "Neg_6": g.tensor("Neg_6")}
    for name, tensor in outputs.items():
        g.output(name, tensor)
    model = exported(g, tmp_path)
    assert run_onnxruntime(model, {"Neg_6": np.float32([3])}) == [[-6], [-6], 1, [3]]
    assert run_onnxruntime(model, {"Neg_6": np.float32([3]), "factor": np.array(1, "f")})[0] == [-3]
    g.output("factor", x)
    with pytest.raises(s.Error, match='output "factor": expected a name of its own'):
        exported(g, tmp_path)


def test_a_branch_that_fails_fails_only_the_runs_that_take_it(tmp_path):
    (case,) = [case for case in CASES if case.name == "failure"]
    model = exported(case_graph(case, True), tmp_path)
    assert run_onnxruntime(model, {"x0": np.array(True), "x1": np.float32([1])}) == [[2]]
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnxruntime(model, {"x0": np.array(False), "x1": np.float32([1])})


def test_an_export_by_example_refuses_the_sizes_that_it_does_not_serve(tmp_path):
    graph = s.load(make_model([node("Squeeze", "x")], {"x": None}).SerializeToString())
    model = exported(graph, tmp_path, inputs={"x": normal(1, 3)})
    assert run_onnxruntime(model, {"x": normal(1, 7)})[0].shape == (7,)
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnxruntime(model, {"x": normal(1, 1)})


def test_layers_that_give_no_elements(tmp_path):
    g = s.Graph()
    g.output("y", s.layer_norm(s.max_pool(g.input("x", ["n", 0, 9]), [2], [2]), axis=1))
    assert run_onnxruntime(exported(g, tmp_path), {"x": normal(3, 0, 9)})[0].shape == (3, 0, 4)


def test_the_command_never_writes_over_its_model(tmp_path):
    model = tmp_path / "model.onnx"
    onnx.save(make_model([node("Relu", "x")], {"x": ["n"]}), model)
    assert (
        "not the model itself"
        in run_tool("sartor", "export", model, "--to=onnx", "-o", model).stderr
    )
    run_tool("sartor", "export", model, "--to=onnx", "-o", tmp_path / "out.onnx").check_returncode()
    x = normal(5)
    assert_close(run_onnxruntime(onnx.load(tmp_path / "out.onnx"), {"x": x})[0], x.clip(0))
