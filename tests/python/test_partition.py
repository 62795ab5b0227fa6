"""Splitting a graph between a target and the CPU, and running the parts."""

import json

import numpy as np
import pytest
from harness import build_graph, case_graph, expected_of
from quantized_models import small_quantized
from support import assert_close, normal, run_tool
from tosa_cases import BATCHES, BEYOND_TOSA, TOLERANCE, inputs_of

import sartor


@pytest.mark.parametrize("batch", range(len(BATCHES)))
def test_every_op_runs_partitioned_and_saved(batch, tmp_path):
    for case in BATCHES[batch]:
        graph = case_graph(case, symbolic=False)
        for target in ["ethos-u85"] + ["tosa"] * (case.name not in BEYOND_TOSA):
            sartor.partition_graph(graph, target).save(tmp_path)
            program = sartor.compile(sartor.load(tmp_path / "model.mlir"), device="reference")
            outputs = program.run(inputs_of(case))
            for actual, expected in zip(outputs.values(), expected_of(case), strict=True):
                try:
                    case.check(actual, expected, TOLERANCE)
                except AssertionError as error:
                    raise AssertionError(f"{case.name} for {target}") from error


WEIGHTS = [normal(4, 4), normal(4, 4), normal(4, 6)]


def diamond(x):
    """The remainder lies on one of two paths between the products, which keeps them apart."""
    a = x @ WEIGHTS[0]
    return (sartor.fmod(a, 0.75) + a) @ WEIGHTS[1], sartor.tanh(x @ WEIGHTS[2])


@pytest.fixture
def split():
    graph, inputs = build_graph(diamond, [([3, 4],)]), {"x0": normal(3, 4)}
    return sartor.partition_graph(graph), inputs, sartor.compile(graph).run(inputs)


def assert_outputs(actual, expected):
    assert list(actual) == list(expected)
    for name, value in expected.items():
        assert_close(actual[name], value, 1e-5)


def test_regions_are_as_large_as_they_can_be_without_a_cycle(split):
    partition, inputs, expected = split
    assert [(r.multiply_adds, r.input_bytes, r.output_bytes) for r in partition.regions] == [
        (48 + 72, 48, 48 + 72),
        (48, 96, 48),
    ]
    (node,) = partition.cpu_nodes
    assert "(fmod)" in node.node and "no exact remainder" in node.reasons[0].rule
    assert (partition.multiply_adds, partition.offloaded_share) == (168, 1)
    assert_outputs(sartor.compile(partition.graph).run(inputs), expected)


def test_a_part_joins_the_region_that_uses_it():
    def build(x, y):
        return sartor.exp(y) + sartor.fmod(x, 2.0)

    (region,) = sartor.partition_graph(build_graph(build, [([2],), ([2],)])).regions
    assert region.operators == 2


def test_the_share_counts_what_stays_on_the_cpu():
    def build(x):
        return sartor.astype(x @ WEIGHTS[0], "float64") @ WEIGHTS[2].astype("float64")

    partition = sartor.partition_graph(build_graph(build, [([3, 4],)]))
    assert partition.offloaded_share == 48 / 120
    assert [node.multiply_adds for node in partition.cpu_nodes] == [0, 72]


def test_wide_integers_stay_exact():
    graph = build_graph(lambda x, i: [sartor.take(x, i, 0), i * 3], [([4],), ([2], "int64")])
    partition = sartor.partition_graph(graph)
    assert (
        len(partition.regions) == 1
        and "known to fit int32" in partition.cpu_nodes[0].reasons[0].rule
    )
    program, x = sartor.compile(partition.graph), normal(4)
    assert program.run({"x0": x, "x1": np.int64([-1, 2])})["y0"].tolist() == x[[3, 2]].tolist()
    with pytest.raises(sartor.Error, match="index"):
        program.run({"x0": x, "x1": np.int64([2**32, 0])})


def test_variables_stay_with_the_graph():
    graph = sartor.Graph()
    a, b = graph.variable("a", [1.0]), graph.variable("b", [2.0])
    before = sartor.identity(a)
    graph.assign(a, b)
    graph.assign(b, before)
    graph.output("y", a * graph.input("x", [1]))
    program = sartor.compile(sartor.partition_graph(graph).graph)
    assert [program.run({"x": np.float32([3])})["y"].item() for _ in range(3)] == [6, 3, 6]


def test_gradients_on_the_cpu_can_be_saved(tmp_path):
    def build(x, weights):
        y = sartor.max_pool(sartor.conv(x, weights, strides=[2, 2], pads=[1] * 4), [2, 2])
        y = sartor.cumsum(sartor.average_pool(y, [2, 2], pads=[1] * 4)[..., ::-2], 1)
        return sartor.gradients(sartor.sum(sartor.sort(y) * y), [x, weights])

    graph = build_graph(build, [([1, 2, 9, 9],), ([3, 2, 3, 3],)])
    inputs = {"x0": normal(1, 2, 9, 9), "x1": normal(3, 2, 3, 3)}
    sartor.partition_graph(graph, "ethos-u55").save(tmp_path)
    assert_outputs(
        sartor.compile(sartor.load(tmp_path / "model.mlir")).run(inputs),
        sartor.compile(graph).run(inputs),
    )


def by_own_compiler(calls):
    def delegate(name, module, inputs):
        calls.append(name)
        graph = sartor.load(module)
        return list(
            sartor.compile(graph).run(dict(zip(graph.inputs, inputs, strict=True))).values()
        )

    return delegate


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_a_delegate_runs_the_regions(device, split):
    partition, inputs, expected = split
    program, calls = sartor.compile(partition.graph, device=device, delegate="test"), []
    sartor.register_delegate("test", None)
    with pytest.raises(sartor.Error, match='expected a delegate named "test", got none'):
        program.run(inputs)
    sartor.register_delegate("test", by_own_compiler(calls))
    assert_outputs(program.run(inputs), expected)
    assert calls == ["region_0", "region_1"]


def test_a_package_finds_its_delegate_by_name(split, tmp_path):
    partition, inputs, expected = split
    partition.save(tmp_path)
    run_tool(
        "sartor",
        "compile",
        tmp_path / "model.mlir",
        "--delegate",
        "later",
        "-o",
        tmp_path / "m.sartor",
    )
    sartor.register_delegate("later", by_own_compiler(calls := []))
    assert_outputs(sartor.load_program(tmp_path / "m.sartor").run_async(inputs).result(), expected)
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("delegate", "error", "expected"),
    [
        (lambda *_: [], sartor.Error, "expected 2 outputs from the delegate"),
        (lambda *_: [normal(3)] * 2, sartor.Error, r"expected float32\[3, \d\] as output 0"),
        (lambda *_: None, sartor.Error, "expected a list of arrays from the delegate"),
        (lambda *_: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_faulty_delegate_fails_only_its_run(delegate, error, expected, split):
    partition, inputs, outputs = split
    program = sartor.compile(partition.graph, delegate="faulty")
    sartor.register_delegate("faulty", delegate)
    with pytest.raises(error, match=expected):
        program.run(inputs)
    sartor.register_delegate("faulty", by_own_compiler([]))
    assert_outputs(program.run(inputs), outputs)


@pytest.mark.parametrize("to", ["onnx", "mlir"])
def test_a_partitioned_graph_is_exported_like_any_other(to, split, tmp_path):
    partition, inputs, expected = split
    sartor.export_graph(partition.graph, to, tmp_path / f"model.{to}")
    graph = sartor.load(tmp_path / f"model.{to}")
    assert_outputs(sartor.compile(graph).run(inputs), expected)
    assert_outputs(
        sartor.compile(sartor.partition_graph(graph, "ethos-u55").graph).run(inputs), expected
    )


def test_the_command(tmp_path):
    model, inputs = small_quantized("attention", tmp_path)
    folder = tmp_path / "parts"
    text = run_tool("sartor", "partition", model, "--target", "ethos-u55", "-o", folder).stdout
    assert "an operator that ethos-u55 has, got INTDIV" in text and "100.0% of" in text
    report = json.loads((folder / "report.json").read_text())
    assert len(report["regions"]) == 2 and report["regions"][0]["input_bytes"] == 3 * 12 * 12
    for region in report["regions"]:
        assert sartor.check_graph(folder / region["file"], "ethos-u55").ok
    np.savez(tmp_path / "in.npz", **inputs)
    run_tool(
        "sartor", "run", folder / "model.mlir", "-i", tmp_path / "in.npz", "-o", tmp_path / "y.npz"
    )
    assert_close(
        np.load(tmp_path / "y.npz")["y"],
        sartor.compile(sartor.load(model)).run(inputs)["y"],
        0.02,
        cancels=True,
    )
    again = run_tool("sartor", "partition", folder / "model.mlir", "-o", folder)
    assert again.returncode == 1 and "no output is the model itself" in again.stderr


@pytest.mark.parametrize("name", ["report.json", "model.mlir", "region_1.tosa"])
def test_a_file_that_no_partition_wrote_is_kept(name, split, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(sartor.Error, match="got another one, which is kept"):
        split[0].save(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_the_regions_of_an_earlier_partition_go(split, tmp_path):
    split[0].save(tmp_path)
    (tmp_path / "region_2.tosa").write_text("mine")
    sartor.partition_graph(build_graph(sartor.exp, [([2],)])).save(tmp_path)
    assert sorted(path.stem for path in tmp_path.glob("*.tosa")) == ["region_0", "region_2"]
