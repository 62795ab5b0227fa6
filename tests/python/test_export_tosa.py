"""Graphs lowered to TOSA, read back and run. tests/npu gives the same files to Arm's tools."""

import json

import numpy as np
import pytest
import small_models
from harness import build_graph, case_graph
from onnx_suites import assert_same as assert_same_values
from onnx_suites import importable_node_cases, interpreted_outputs
from op_cases import CASES
from support import assert_close, normal, run_onnxruntime, run_tool
from tosa_cases import (
    BATCHES,
    SMALL_INTEGERS,
    assert_results,
    exportable,
    inputs_of,
    operators_of,
    run_exported,
)

import sartor


def assert_same(build, arrays, folder, tolerance=1e-5, **options):
    """Gives the operators."""
    graph = build_graph(build, [(array.shape, array.dtype) for array in arrays])
    inputs = {f"x{i}": array for i, array in enumerate(arrays)}
    expected = sartor.compile(graph, device="reference").run(inputs)
    for name, actual in run_exported(graph, inputs, folder, device="reference", **options).items():
        assert_close(actual.astype(expected[name].dtype), expected[name], tolerance, cancels=True)
    return operators_of(graph, folder, **options)


@pytest.mark.parametrize("batch", range(len(BATCHES)))
def test_every_op_that_tosa_can_express(batch, tmp_path):
    for case, graph in exportable(BATCHES[batch]):
        to = ["tosa", "tosa-mlir"][batch % 2]
        assert_results(
            case, run_exported(graph, inputs_of(case), tmp_path, to, "reference", **SMALL_INTEGERS)
        )


def test_most_op_cases_are_expressible():
    graphs = [case_graph(case, False) for case in CASES]
    assert sum(sartor.check_graph(graph, **SMALL_INTEGERS).ok for graph in graphs) >= 730


@pytest.mark.parametrize("size", [7, 8, 9])
@pytest.mark.parametrize(("kernel", "pad"), [(1, 0), (3, 0), (3, 1), (2, 3)])
def test_pads_fit_the_exact_stride_rule(size, kernel, pad, tmp_path):
    steps = {"strides": [2, 3], "pads": [pad] * 4}

    def build(x, weights):
        means = [sartor.average_pool(x, [kernel] * 2, ceil_mode=True, **steps)] * (pad < kernel)
        return [sartor.conv(x, weights, **steps), sartor.max_pool(x, [kernel] * 2, **steps), *means]

    names = assert_same(build, [normal(1, 2, size, size), normal(3, 2, kernel, kernel)], tmp_path)
    assert {"conv2d", "max_pool2d"} <= set(names) and "gather" not in names


def test_grouped_convolutions_are_split_and_depthwise_ones_are_not(tmp_path):
    grouped, depthwise = normal(6, 2, 3, 3), normal(12, 1, 3, 3)

    def build(x):
        return sartor.conv(sartor.conv(x, grouped, groups=3), depthwise, groups=6)

    names = assert_same(build, [normal(2, 6, 9, 9)], tmp_path)
    assert (names.count("conv2d"), names.count("depthwise_conv2d")) == (3, 1)


def test_layout_transposes_cancel(tmp_path):
    model, inputs = small_models.convolutional(), small_models.convolutional_inputs(2, 32, 30)
    graph, dims = sartor.load(model.SerializeToString()), {"batch": 2, "height": 32, "width": 30}
    assert operators_of(graph, tmp_path, dims=dims).count("transpose") == 1
    actual = run_exported(graph, inputs, tmp_path, dims=dims)["y"]
    assert_close(actual, run_onnxruntime(model, inputs)[0], 1e-5, cancels=True)


@pytest.mark.parametrize("most_rank", [4, 6])
def test_high_ranks_between_the_ports_are_reduced(most_rank, tmp_path):
    (tmp_path / "low.toml").write_text(f'base = "tosa"\n[limits]\nMAX_RANK = {most_rank}')

    def build(x, row):
        y = sartor.transpose(sartor.reshape(x, [2, 3] * 4), [7, 5, 3, 1, 6, 4, 2, 0]) + row
        y = sartor.pad(y[:, ::-2, :, 1:], [(1, 0)] + [(0, 0)] * 6 + [(0, 1)])
        y = sartor.concatenate([y, sartor.tile(y, [1, 2, 1, 1, 1, 1, 1, 1])], 1)
        return sartor.reshape(sartor.sum(y, [0, 2, 3], keepdims=True), [-1])

    assert_same(build, [normal(6**4), normal(2, 2)], tmp_path, target=tmp_path / "low.toml")


def test_a_long_list_is_joined_in_steps(tmp_path):
    names = assert_same(lambda x: sartor.concatenate([x] * 65), [normal(2)], tmp_path)
    assert names == ["concat", "concat"]


def test_indices_are_narrowed_and_wide_values_are_refused():
    graph = build_graph(lambda x, i: sartor.take(x, i + 1, 0), [([5, 2],), ([3], "int64")])
    report = sartor.check_graph(graph)
    assert report.ok and 'input "x1" is int32 in place of int64' in report.notes[0]
    for build in [lambda i: i * 2**31, lambda i: i + 2**40, lambda i: sartor.left_shift(i, 33)]:
        (violation, *_) = sartor.check_graph(build_graph(build, [([3], "int64")])).violations
        assert "int64 values that are known to fit int32" in violation.rule


def test_half_floats_stay_half(tmp_path):
    weights = normal(4, 3, 3, 3, dtype="float16")
    x = normal(1, 3, 8, 8, dtype="float16")
    names = assert_same(lambda x: sartor.relu(sartor.conv(x, weights)), [x], tmp_path, 2e-3)
    assert "cast" not in names


def test_resizing_and_transposed_convolutions_keep_their_operators(tmp_path):
    weights = normal(3, 2, 3, 3)

    def build(x):
        y = sartor.resize(sartor.resize(x, [10, 10], mode="nearest"), [15, 7])
        return sartor.conv_transpose(y, weights, strides=[2, 2], pads=[1, 0, 0, 1])

    names = assert_same(build, [normal(1, 3, 5, 5)], tmp_path)
    assert names == ["transpose", "resize", "resize", "transpose_conv2d", "transpose"]


def looping(x, limit):
    def step(value):
        return sartor.cond(sartor.sum(value) > 4, lambda: value + x, lambda: value * 2)

    return sartor.while_loop(lambda value: sartor.sum(value) < limit, step, [x])


@pytest.mark.parametrize("to", ["tosa", "tosa-mlir"])
def test_control_flow_and_variables(to, tmp_path):
    graph = sartor.Graph()
    total = graph.variable("total", np.ones(2, np.float32))
    (y,) = looping(graph.input("x", [2]), graph.input("limit", []))
    graph.assign(total, total + y)
    graph.output("y", total)
    sartor.export_graph(graph, to, tmp_path / "model")
    original, exported = sartor.compile(graph), sartor.compile(sartor.load(tmp_path / "model"))
    for limit in [0, 3, 20]:
        inputs = {"x": np.float32([0.5, 1]), "limit": np.float32(limit)}
        assert exported.run(inputs)["y"].tolist() == original.run(inputs)["y"].tolist()
    assert list(exported.variables) == ["total"]
    lacking = {v.op for v in sartor.check_graph(graph, "spirv-graph").violations}
    assert lacking == {"COND_IF", "WHILE_LOOP", "VARIABLE", "VARIABLE_READ", "VARIABLE_WRITE"}


def test_a_counted_loop_is_unrolled_for_a_target_without_control_flow(tmp_path):
    def build(x):
        return sartor.for_loop(0, 3, lambda i, value: sartor.tanh(value), [x])

    assert "while_loop" in assert_same(build, [normal(4)], tmp_path)
    assert assert_same(build, [normal(4)], tmp_path, profiles="pro_fp") == ["tanh"] * 3


def test_a_training_step_is_exported_with_its_gradients(tmp_path):
    def build(x, weights):
        y = sartor.max_pool(sartor.relu(sartor.conv(x, weights, strides=[2, 2])), [2, 2])
        return sartor.gradients(sartor.sum(y * y), [x, weights])

    assert_same(build, [normal(2, 3, 9, 9), normal(4, 3, 3, 3)], tmp_path)


def test_a_symbol_asks_for_a_size(tmp_path):
    graph = build_graph(lambda x: sartor.fmod(x, 2.0), [(["batch", 4],)])
    with pytest.raises(sartor.Error, match="pin it with --dim batch=N"):
        sartor.export_graph(graph, "tosa", tmp_path / "model.tosa")
    assert list(tmp_path.iterdir()) == []
    first, second = sartor.check_graph(graph).violations
    assert "--dim batch=N" in first.advice and "remainder" in second.rule


def test_ports_keep_their_names_whatever_they_are(tmp_path):
    graph = sartor.Graph()
    x = graph.input('a "b"\n../c', [2])
    graph.input("unused", [1])
    for name, value in {"t0": x, "again": x, "c1": graph.constant([1.0]), "main": -x}.items():
        graph.output(name, value)
    for to in ["tosa", "tosa-mlir"]:
        sartor.export_graph(graph, to, tmp_path / "model")
        loaded = sartor.load((tmp_path / "model").read_bytes())
        assert (loaded.inputs, loaded.outputs) == (graph.inputs, graph.outputs)


def test_a_spirv_graph_comes_with_its_constants_and_a_scenario(tmp_path):
    weights = normal(3, 5)
    sartor.export_graph(
        build_graph(lambda x: x @ weights, [([2, 3],)]), "mlir", tmp_path / "m.mlir"
    )
    result = run_tool(
        "sartor", "export", tmp_path / "m.mlir", "--to", "spirv-graph", "-o", tmp_path / "out"
    )
    files = ["graph.spv", "graph.constant_0.npy", "graph.scenario.json"]
    assert result.stdout.split() == [str(tmp_path / "out" / name) for name in files]
    module = (tmp_path / "out/graph.spv").read_bytes()
    assert module.startswith(bytes([3, 2, 0x23, 7]))
    assert all(name in module for name in [b"SPV_ARM_graph", b"SPV_ARM_tensors", b"TOSA.001000.1"])
    assert np.array_equal(np.load(tmp_path / "out" / files[1]), weights[None])
    (command,) = json.loads((tmp_path / "out" / files[2]).read_text())["commands"]
    assert command["dispatch_spirv_graph"]["graph_constants"] == ["constant_0"]


def test_a_target_is_refused_with_another_format(tmp_path):
    graph = build_graph(sartor.exp, [([2],)])
    with pytest.raises(sartor.Error, match="expected a target only with tosa"):
        sartor.export_graph(graph, "onnx", tmp_path / "m.onnx", target="ethos-u55")
    with pytest.raises(sartor.Error, match="EXP: float32 needs the profile pro_fp"):
        sartor.export_graph(graph, "tosa", tmp_path / "m.tosa", target="ethos-u85")


def test_a_file_beside_a_spirv_graph_is_replaced_only_if_an_export_wrote_it(tmp_path):
    graph = build_graph(lambda x: x + normal(2), [([2],)])
    for each in [graph, build_graph(sartor.exp, [([2],)]), graph, graph]:
        files = sartor.export_graph(each, "spirv-graph", tmp_path / 'a "b".spv')
        assert sorted(tmp_path.iterdir()) == sorted(files)
    (tmp_path / "c.constant_0.npy").write_text("mine")
    with pytest.raises(sartor.Error, match="got another one, which is kept"):
        sartor.export_graph(graph, "spirv-graph", tmp_path / "c.spv")
    assert (tmp_path / "c.constant_0.npy").read_text() == "mine"


def test_onnxs_node_cases(tmp_path):
    exported = 0
    for case, graph, inputs in importable_node_cases():
        # Their quotients are halves, and TOSA has only a reciprocal.
        if case.name in ["test_dynamicquantizelinear", "test_dynamicquantizelinear_expanded"]:
            continue
        if any(port.container != "tensor" for port in graph.inputs.values()):
            continue
        inputs = {name: np.asarray(array) for name, array in inputs.items()}
        small = {k: x for k, x in list(inputs.items())[1:] if x.size <= 8 and x.ndim <= 1}
        pins = {"constants": small, "inputs": {k: x for k, x in inputs.items() if k not in small}}
        if sartor.check_graph(graph, **pins).ok:
            outputs = run_exported(graph, inputs, tmp_path, device="reference", **pins).values()
            for actual, expected in zip(outputs, interpreted_outputs(graph, inputs), strict=True):
                tolerance = 2e-3 if expected.dtype == np.float16 else 1e-3
                assert_same_values(actual.astype(expected.dtype), expected, tolerance, 1e-5)
            exported += 1
    assert exported >= 1300
