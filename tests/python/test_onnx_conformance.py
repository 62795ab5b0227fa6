"""Outside test suites, on compiled CPU code. Each case passes, or is listed with its reason."""

import contextlib
import fnmatch
import re
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_suites import STORED, assert_same, newest_node_cases, read_case
from support import ROOT, make_model, node, normal

import sartor
from sartor import onnx_backend

SHARED_CASES = ROOT.parent / "shared/cases/onnx"
SHARED_FAULTS = ROOT.parent / "shared/cases/faults"
EXCEPTIONS = tomllib.loads(Path(__file__).with_name("onnx_exceptions.toml").read_text())["group"]


def exception_for(case):
    for group in EXCEPTIONS:
        is_listed = any(fnmatch.fnmatch(case.name, f"test_{name}") for name in group["cases"])
        if is_listed and group.get("release", case.release) == case.release:
            return group
    return None


def run_case(case):
    prepared = onnx_backend.prepare(case.model)
    return [(prepared.run(inputs), expected) for inputs, expected in case.data_sets]


def check_case(case):
    """Whether it passes. An exception must fail in just the way that is listed."""
    exception = exception_for(case)
    if exception and "error" in exception:
        with pytest.raises(sartor.Error, match=exception["error"]):
            run_case(case)
        return False
    for actual, expected in run_case(case):
        if exception and "differs_by" in exception:
            assert_same(list(actual), expected, 0, exception["differs_by"])
        elif exception:
            assert [(a.dtype, a.shape) for a in actual] == [(e.dtype, e.shape) for e in expected]
        else:
            assert_same(list(actual), expected, case.rtol, case.atol)
    return not exception


def count_passes(cases):
    passed, failures = 0, []
    for case in cases:
        try:
            passed += check_case(case)
        except (AssertionError, sartor.Error, pytest.fail.Exception) as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)
    return passed


@pytest.fixture(scope="module")
def stored_cases():
    return {folder.name: read_case(folder) for folder in sorted(STORED.glob("node/test_*"))}


def test_node_suite_of_onnx_1_22(stored_cases):
    passed = count_passes(stored_cases.values())
    assert len(stored_cases) == 1765
    assert f"{passed:,} of the 1,765" in (ROOT / "docs/onnx.md").read_text()
    assert passed >= 1660


def test_node_cases_that_later_releases_added_or_changed(stored_cases):
    def is_new(case):
        stored = stored_cases.get(case.name)
        if not stored or stored.model.graph != case.model.graph:
            return True
        with contextlib.suppress(AssertionError, TypeError, ValueError):
            assert_same(list(stored.data_sets[0]), case.data_sets[0], 0, 0)
            return False
        return True

    assert count_passes(filter(is_new, newest_node_cases())) > 400


def test_model_suites_of_onnx_1_22():
    cases = [read_case(model.parent) for model in sorted(STORED.glob("[ps]*/*/model.onnx"))]
    for case in cases:
        if case.model.opset_import[0].version < 7:
            case.model = onnx.version_converter.convert_version(case.model, 7)
    assert count_passes(cases) > 100


def test_the_support_table_has_every_op():
    rows = [line for line in (ROOT / "docs/onnx.md").read_text().splitlines() if line[:3] == "| `"]
    documented = {op for row in rows for op in re.findall(r"`(\w+)`", row.split("|")[1])}
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if s.domain == ""]
    assert documented >= {schema.name for schema in schemas}


@pytest.mark.parametrize("opset", range(7, onnx.defs.onnx_opset_version() + 1))
def test_every_op_has_a_rule_at_every_opset(opset):
    names = {s.name for s in onnx.defs.get_all_schemas_with_history() if s.domain == ""}
    present = [n for n in sorted(names) if onnx.defs.has(n, opset)]
    current = [n for n in present if not onnx.defs.get_schema(n, opset).deprecated]
    model = make_model([node(op, "missing", op) for op in current], {}, opset=opset)
    with pytest.raises(sartor.Error) as caught:
        sartor.load(model.SerializeToString())
    assert re.findall(r"\((\w+)\): .* not supported at opset", str(caught.value)) == []


def results_of(model, **options):
    """Each output of each data set beside the model, with the value that is stored for it."""
    program = sartor.compile(sartor.load(model), **options)

    def read(paths):
        return {t.name: numpy_helper.to_array(t) for t in map(onnx.load_tensor, paths)}

    for data in sorted(model.parent.glob("test_data_set_*")):
        actual = program.run(read(data.glob("input_*.pb")))
        for output, wanted in read(data.glob("output_*.pb")).items():
            yield actual[output], wanted


@pytest.mark.skipif(not SHARED_CASES.exists(), reason="the shared cases are absent")
@pytest.mark.parametrize(
    "model", sorted(SHARED_CASES.glob("*/model.onnx")), ids=lambda m: m.parent.name
)
def test_reported_fault(model):
    tolerance = (1e-3, 1e-3) if model.parent.name == "layernorm_large_mean" else (1e-4, 1e-5)
    for actual, wanted in results_of(model):
        np.testing.assert_allclose(actual, wanted, *tolerance, strict=True)


@pytest.mark.skipif(not SHARED_FAULTS.exists(), reason="the shared cases are absent")
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize(
    "model", sorted(SHARED_FAULTS.glob("*/model.onnx")), ids=lambda m: m.parent.name
)
def test_model_that_onnx_runtime_runs(model, device):
    for actual, wanted in results_of(model, device=device):
        rtol = 4e-3 if wanted.dtype == np.float16 else 1e-3
        np.testing.assert_allclose(actual, wanted, rtol, 1e-5, strict=True)


def test_the_backend_runs_nodes_and_models():
    x = normal(2, 3)
    np.testing.assert_array_equal(onnx_backend.run_node(node("Neg", "x"), [x])["y"], -x)
    model = make_model([node("Abs", "x")], {"x": [2, 3]}, ["y", "y"])
    np.testing.assert_array_equal(sartor.onnx_backend.run_model(model, x), [abs(x)] * 2)
    assert not onnx_backend.is_compatible(make_model([node("Odd", "x")], {"x": [1]}))
    assert not onnx_backend.supports_device("CUDA")
    with pytest.raises(sartor.Error, match=r"expected the inputs \['x'\], got 2 values"):
        onnx_backend.run_model(model, [x, x])
