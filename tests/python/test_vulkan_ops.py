"""The op harness, ONNX's node suite and random graphs on a GPU, with the CPU fallback off."""

import pytest
from gpu_checks import IS_FULL, compile_whole, validate
from harness import case_graph, expected_of
from onnx_suites import STORED, assert_same, read_case
from op_cases import CASES
from random_graphs import check_against_reference, kinds_and_seeds, random_graph
from test_onnx_conformance import exception_for
from vulkan_sample import sample_of

from sartor import onnx_backend

pytestmark = pytest.mark.usefixtures("silent_validation")


@pytest.mark.parametrize("case", sample_of(CASES, 16), ids=lambda c: c.name)
def test_case(case):
    inputs = {f"x{i}": array for i, array in enumerate(case.arrays)}
    later_inputs = dict(list(inputs.items())[1:])
    programs = [compile_whole(case_graph(case, symbolic=True), guard="end")]
    if IS_FULL:
        programs.append(compile_whole(case_graph(case, symbolic=False), constants=later_inputs))
    for program in programs:
        actual = program.run({name: inputs[name] for name in program.inputs})
        for result, wanted in zip(actual.values(), expected_of(case), strict=True):
            case.check(result, wanted)
        validate(program)


def passing_node_cases():
    """Those that the CPU passes."""
    cases = map(read_case, sample_of(sorted(STORED.glob("node/test_*")), 32))
    return [case for case in cases if not exception_for(case)]


@pytest.mark.parametrize("case", passing_node_cases(), ids=lambda c: c.name)
def test_onnx_node(case):
    prepared = onnx_backend.prepare(case.model, "VULKAN", cpu_fallback=False)
    for inputs, expected in case.data_sets:
        assert_same(list(prepared.run(inputs)), expected, case.rtol, case.atol)
    validate(prepared.program)


@pytest.mark.parametrize(("kind", "seed"), sample_of(kinds_and_seeds(300), 32))
def test_random_graph(kind, seed):
    builder = random_graph(kind, seed)
    program = compile_whole(builder.graph, builder.random.choice([None, "start", "end"]))
    check_against_reference(builder, program)
    validate(program)
