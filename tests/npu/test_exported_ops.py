"""Small exports in the reference model and in Vela, and our files in Arm's serializer."""

import json
import tomllib
from pathlib import Path

import numpy as np
import op_cases
import pytest
import tosa_text
from arm_tools import (
    FOLDER,
    TOSA_TOOLS,
    VALID,
    compile_with_vela,
    reference_model,
    run_reference,
    succeed,
)
from generated_cases import FAMILIES, cases_of
from harness import build_graph, case_graph
from quantized_models import SMALL_MODELS, small_quantized
from support import ROOT, assert_close, normal
from tosa_cases import BATCHES, SMALL_INTEGERS, assert_results, exportable, inputs_of

import sartor

TARGETS = ["ethos-u55", "ethos-u85"]
REGION_COUNTS = tomllib.loads(Path(__file__).with_name("region_counts.toml").read_text())
OP_FAMILIES = {family.__name__.removeprefix("ops."): family for family in op_cases.FAMILIES}


def needs_more_than_tosa_promises(case):
    """The reference model adds floats one by one, and its tanh of a tiny number is 0."""
    return any(array.size > 100_000 for array in case.arrays) or "relative" in case.name


def has_extreme_int32(case):
    return any(a.dtype == np.int32 and abs(a.astype(float)).max() >= 2**31 - 1 for a in case.arrays)


@pytest.mark.parametrize("batch", range(len(BATCHES)))
def test_op_cases_in_the_reference_model(batch, tmp_path):
    for case, graph in exportable(BATCHES[batch]):
        (model,) = sartor.export_graph(graph, "tosa", tmp_path / "model.tosa", **SMALL_INTEGERS)
        try:
            outputs = run_reference(model, inputs_of(case))
        except AssertionError as error:
            # An int32 that overflows wraps here, and is undefined in TOSA.
            if "UNPREDICTABLE" in str(error) and has_extreme_int32(case):
                continue
            raise AssertionError(case.name) from error
        if not needs_more_than_tosa_promises(case):
            assert_results(case, outputs)


def expected_regions(table, name, target):
    return REGION_COUNTS[table].get(name, [0, 0])[TARGETS.index(target)]


def compile_regions(graph, target, folder, name):
    """Gives the number of regions, all of which Vela has compiled."""
    partition = sartor.partition_graph(graph, target)
    partition.save(folder)
    for region in partition.regions:
        try:
            compile_with_vela(folder / region.file, target)
        except AssertionError as error:
            raise AssertionError(name) from error
    return len(partition.regions)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", SMALL_MODELS)
def test_small_quantised_models(name, target, tmp_path):
    model, inputs = small_quantized(name, tmp_path, activations="QUInt8")
    regions = compile_regions(sartor.load(model), target, tmp_path, name)
    assert regions == expected_regions("models", name, target)
    (exported,) = sartor.export_graph(sartor.load(model), "tosa", tmp_path / "model.tosa")
    actual = sartor.compile(sartor.load(exported)).run(inputs)["y"]
    assert actual.tobytes() == run_reference(exported, inputs)["y"].tobytes()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("family", OP_FAMILIES)
def test_vela_compiles_the_regions_of_op_cases(family, target, tmp_path):
    regions = sum(
        compile_regions(case_graph(case, symbolic=False), target, tmp_path, case.name)
        for case in OP_FAMILIES[family].CASES
    )
    assert regions >= expected_regions("op_cases", family, target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("family", FAMILIES)
def test_vela_compiles_the_regions_of_generated_cases(family, target, tmp_path):
    regions = 0
    for case in cases_of(family):
        try:
            graph = sartor.load(case.model)
        except sartor.Error:
            continue
        regions += compile_regions(graph, target, tmp_path, case.folder.name)
    assert regions == expected_regions("generated_cases", family, target)


def test_every_family_with_a_region_count_is_tested():
    assert REGION_COUNTS["models"].keys() == SMALL_MODELS.keys()
    assert REGION_COUNTS["op_cases"].keys() <= OP_FAMILIES.keys()
    assert REGION_COUNTS["generated_cases"].keys() <= set(FAMILIES)


# It cannot read a rank of 7, and does not count the nesting.
@pytest.mark.parametrize(
    "rule", [r for r in tosa_text.LIMITS if "RANK" not in r and "NEST" not in r]
)
def test_the_reference_model_has_the_same_limits(rule, tmp_path):
    limit = tosa_text.limit_of(rule, "8k")
    for value in [limit, limit + 1]:
        graph = sartor.load(tosa_text.LIMITS[rule](value).encode())
        (model,) = sartor.export_graph(graph, "tosa", tmp_path / "model.tosa", level="none")
        inputs = {name: np.ones(port.shape) for name, port in graph.inputs.items()}
        run_reference(model, inputs, level="NONE")
        is_valid = reference_model("--test_desc", tmp_path / "desc.json").returncode == VALID
        assert is_valid == sartor.check_graph(model).ok == (value == limit)


def decoded(model, schema, folder):
    """The values in the file, in order and without the names of their fields."""
    flags = ["--json", "--strict-json", "--defaults-json", "--raw-binary", "-o", folder]
    succeed(FOLDER / "tosa/bin/flatc", *flags, schema, "--", model)
    operators = [
        operator
        for region in json.loads((folder / f"{model.stem}.json").read_text())["regions"]
        for block in region["blocks"]
        for operator in block["operators"]
    ]
    return [
        (op["attribute_type"], list(op.get("attribute", {}).values()), op["inputs"], op["outputs"])
        for op in operators
    ]


def numbered(value):
    """Our schema has numbers where Arm's has names of modes, and other names for types."""
    names = [
        "UNKNOWN PROPAGATE IGNORE",
        "- NEAREST BILINEAR",
        "- SINGLE_ROUND INEXACT_ROUND DOUBLE_ROUND",
    ]
    numbers = {name: i for line in names for i, name in enumerate(line.split())}
    return (
        numbers.get(value, value.lower().replace("fp", "float"))
        if isinstance(value, str)
        else value
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_our_files_and_arms_serializer_agree(family, tmp_path):
    """Both schemas read the same from our file, and it survives Arm's translator both ways."""
    valid = [case for case in cases_of(family) if not case.description["expected_failure"]]
    for case in valid[:: max(len(valid) // 3, 1)]:
        try:
            graph = sartor.load(case.model)
        except sartor.Error:
            continue
        (model,) = sartor.export_graph(graph, "tosa", tmp_path / "ours.tosa")
        ours = decoded(model, ROOT / "src/npu/tosa/tosa.fbs", tmp_path)
        for own, arm in zip(
            ours, decoded(model, TOSA_TOOLS / "bin/tosa.fbs", tmp_path), strict=True
        ):
            assert own[0].replace("_", "").lower() == arm[0].removesuffix("Attribute").lower()
            assert (list(map(numbered, own[1])), own[2:]) == (list(map(numbered, arm[1])), arm[2:])
        translate = FOLDER / "tosa/bin/tosa-translate"
        succeed(translate, "--deserialize", model, "-o", tmp_path / "theirs.mlir")
        (text,) = sartor.export_graph(graph, "tosa-mlir", tmp_path / "ours.mlir")
        succeed(translate, "--serialize", text, "-o", tmp_path / "theirs.tosa")
        inputs, again = (
            case.inputs(graph.inputs),
            sartor.load((tmp_path / "theirs.tosa").read_bytes()),
        )
        expected = sartor.compile(graph, device="reference").run(inputs).values()
        actual = sartor.compile(again, device="reference").run(
            dict(zip(again.inputs, inputs.values(), strict=True))
        )
        for result, wanted in zip(actual.values(), expected, strict=True):
            assert wanted.size == 0 or result.tobytes() == wanted.astype(result.dtype).tobytes(), (
                case.folder.name
            )


def test_a_variable_in_the_reference_model(tmp_path):
    graph = sartor.Graph()
    total = graph.variable("total", [1.0, 2.0])
    graph.assign(total, total + graph.input("x", [2]))
    graph.output("y", total * 2)
    (model,) = sartor.export_graph(graph, "tosa", tmp_path / "model.tosa")
    assert run_reference(model, {"x": np.float32([3, 4])})["y"].tolist() == [8, 12]


def test_constants_past_two_gigabytes(tmp_path):
    tables = [np.tile(normal(2**10, 4), (2**16, 1)) for _ in range(2)]
    graph = build_graph(
        lambda i: [sartor.take(i.graph.constant(t), i, 0) for t in tables], [([2], "int32")]
    )
    (model,) = sartor.export_graph(graph, "tosa", tmp_path / "large.tosa")
    inputs = {"x0": np.int32([5, 2**26 - 1])}
    for outputs in [run_reference(model, inputs), sartor.compile(sartor.load(model)).run(inputs)]:
        for actual, table in zip(outputs.values(), tables, strict=True):
            assert_close(actual, table[inputs["x0"]], 0)
    model.unlink()
