import inspect

import pytest
from harness import check_case, check_refusal
from op_cases import CASES, FAMILIES, one_case_for_each_op
from support import BUILD, ROOT

import sartor


@pytest.mark.parametrize("case", CASES, ids=lambda c: c.name)
def test_case(case):
    check_case(case)


@pytest.mark.parametrize(
    "refusal", [r for f in FAMILIES for r in f.REFUSALS], ids=lambda r: r.message
)
def test_refusal(refusal):
    check_refusal(refusal)


def test_every_op_has_a_case():
    ops = {name for name, _ in inspect.getmembers(sartor._ops) if name in sartor._ops.__all__}
    assert ops - one_case_for_each_op().keys() == set()


def test_op_reference_is_current():
    assert (ROOT / "docs/ops.md").read_text() == (BUILD / "docs/ops.md").read_text(), "make docs"
