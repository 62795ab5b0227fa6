"""The cases of every op family, for the tests that take each op through something."""

import importlib
from pathlib import Path

from support import normal

# The cases have the same values, whichever tests were imported before them.
normal.calls = 69
FAMILIES = [
    importlib.import_module(f"ops.{path.stem}")
    for path in sorted(Path(__file__).with_name("ops").glob("*.py"))
]
for family in FAMILIES:
    for case in family.CASES:
        case.cancels |= case.name.startswith(getattr(family, "CANCELLING", ()))
CASES = [case for family in FAMILIES for case in family.CASES]


def one_case_for_each_op():
    return {case.name.split()[0]: case for case in reversed(CASES)}
