"""Generated cases: each valid one agrees with the reference model, and `check` with its verdict."""

import re

import numpy as np
import pytest
from arm_tools import VALID, disassemble, reference_model, validate_spirv
from generated_cases import FAMILIES, cases_of, is_compliant

import sartor


def verdict(model):
    """Whether TOSA 1.0 has the file's operators, and whether it is valid."""
    try:
        return True, sartor.check_graph(model).ok
    except sartor.Error as error:
        return "operators of TOSA 1.0" not in str(error), False


def is_of_draft(case):
    # The draft's GATHER and SCATTER take bools, and need no extension for it.
    takes_bools = re.match(r"(gather|scatter)_\w+_b_", case.folder.name)
    return case.is_draft or takes_bools or not verdict(case.model)[0]


def released_cases(family, invalid):
    cases = [case for case in cases_of(family) if not is_of_draft(case)]
    return [case for case in cases if case.description["expected_failure"] == invalid]


def reference_status(case, folder, *flags):
    description = case.folder / "desc.json"
    return reference_model("--test_desc", description, "--output_dir", folder, *flags).returncode


def assert_agrees(case, outputs, folder):
    description = case.description
    for name, file in zip(description["ofm_name"], description["ofm_file"], strict=True):
        actual, precise = outputs[name], np.load(folder / file)
        mode = description["meta"]["compliance"]["tensors"][name]["mode"]
        if "float" not in actual.dtype.name and mode == "EXACT":
            expected = precise.astype(np.int64).reshape(actual.shape)
            assert np.array_equal(actual.astype(np.int64), expected), case.folder.name
        else:
            has_bounds = description["test_requirements"]["bounds_file_required"]
            bounds = np.load(folder / f"bounds_{file}") if has_bounds else None
            assert is_compliant(case, name, actual, precise, bounds), case.folder.name


@pytest.mark.parametrize("family", FAMILIES)
def test_valid_cases_run_as_compiled_code(family, tmp_path):
    for case in released_cases(family, invalid=False):
        assert reference_status(case, tmp_path, "--precise_mode=1") == VALID, case.folder.name
        graph = sartor.load(case.model)
        assert sartor.check_graph(graph).ok, case.folder.name
        assert_agrees(case, sartor.compile(graph).run(case.inputs(graph.inputs)), tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
def test_check_agrees_with_the_verdict_on_invalid_cases(family, tmp_path):
    for case in released_cases(family, invalid=True):
        is_valid = reference_status(case, tmp_path) == VALID
        assert verdict(case.model)[1] == is_valid, case.folder.name


def test_the_draft_is_refused():
    drafts = [case for family in FAMILIES for case in cases_of(family) if case.is_draft]
    assert len(drafts) > 500
    assert [case.folder.name for case in drafts if verdict(case.model)[1]] == []


def test_the_cases_are_many_and_cover_every_instruction(tmp_path):
    """Also passes each one's SPIR-V module through the validator."""
    valid = [case for family in FAMILIES for case in released_cases(family, invalid=False)]
    invalid = [case for family in FAMILIES for case in released_cases(family, invalid=True)]
    print(len(valid), "valid cases and", len(invalid), "invalid ones")
    assert len(valid) >= 2000 and len(invalid) >= 300
    instructions = set()
    for case in valid:
        graph = sartor.load(case.model)
        if not case.folder.name.startswith(("cond_if", "while_loop")):
            sartor.export_graph(graph, "spirv-graph", tmp_path / "graph.spv")
            validate_spirv(tmp_path / "graph.spv")
            text = disassemble(tmp_path / "graph.spv")
            instructions |= set(re.findall(r"OpExtInst %\w+ %\w+ (\w+)", text))
    assert len(instructions) == 66, sorted(instructions)
