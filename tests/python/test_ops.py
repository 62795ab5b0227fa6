import importlib
import inspect
from pathlib import Path

import pytest
from harness import check_case, check_refusal
from support import BUILD, ROOT

import sartor

FAMILIES = [
    importlib.import_module(f"ops.{path.stem}")
    for path in sorted(Path(__file__).with_name("ops").glob("*.py"))
]


@pytest.mark.parametrize("case", [c for f in FAMILIES for c in f.CASES], ids=lambda c: c.name)
def test_case(case):
    check_case(case)


@pytest.mark.parametrize(
    "refusal", [r for f in FAMILIES for r in f.REFUSALS], ids=lambda r: r.message
)
def test_refusal(refusal):
    check_refusal(refusal)


def test_every_op_has_a_case():
    covered = {case.name.split()[0] for family in FAMILIES for case in family.CASES}
    ops = {name for name, _ in inspect.getmembers(sartor._ops) if name in sartor._ops.__all__}
    assert ops - covered == set()


def test_op_reference_is_current():
    assert (ROOT / "docs/ops.md").read_text() == (BUILD / "docs/ops.md").read_text(), "make docs"
