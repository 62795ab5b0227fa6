"""The op harness and ONNX's node suite on a GPU, with the CPU fallback off."""

import pytest
from gpu_checks import IS_FULL, compile_whole, only_in_full, validate
from harness import case_graph, expected_of
from onnx_suites import STORED, assert_same, read_case
from op_cases import CASES, FAMILIES
from support import assert_close
from test_onnx_conformance import exception_for

from sartor import onnx_backend

pytestmark = pytest.mark.usefixtures("silent_validation")
SOME_CASES = [case for family in FAMILIES for case in family.CASES[::16]]


@pytest.mark.parametrize("case", CASES if IS_FULL else SOME_CASES, ids=lambda c: c.name)
def test_case(case):
    inputs = {f"x{i}": array for i, array in enumerate(case.arrays)}
    later_inputs = dict(list(inputs.items())[1:])
    programs = [compile_whole(case_graph(case, symbolic=True), guard="end")]
    if IS_FULL:
        programs.append(compile_whole(case_graph(case, symbolic=False), constants=later_inputs))
    for program in programs:
        actual = program.run({name: inputs[name] for name in program.inputs})
        for result, wanted in zip(actual.values(), expected_of(case), strict=True):
            assert_close(result, wanted, case.tolerance)
        validate(program)


def passing_node_cases():
    """Those that the CPU passes."""
    cases = map(read_case, sorted(STORED.glob("node/test_*")))
    return [case for case in cases if not exception_for(case)]


@only_in_full
@pytest.mark.parametrize("case", passing_node_cases() if IS_FULL else [], ids=lambda c: c.name)
def test_onnx_node(case):
    prepared = onnx_backend.prepare(case.model, "VULKAN", cpu_fallback=False)
    for inputs, expected in case.data_sets:
        assert_same(list(prepared.run(inputs)), expected, case.rtol, case.atol)
    validate(prepared.program)
