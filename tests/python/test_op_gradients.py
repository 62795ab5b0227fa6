"""The gradient of every op, through each of its cases."""

import numpy as np
import pytest
from gradient_checks import check_gradients, has_gradient
from harness import case_graph
from op_cases import CASES
from support import normal

import sartor as s

MOST_ELEMENTS = 4000
"""Larger cases are there for the kernels, and have ties closer than any step."""
NO_GRADIENT = ["quantize", "dynamic_quantize", "make_optional", "optional_value"]
"""See test_gradients.py for these, and for the next two, whose gradients are not their slopes."""
OWN_GRADIENT = ["fake_quantize", "stop_gradient"]
AWKWARD = ["extreme", "relative", "saturate_cast float32 float16", "arange float32 (1, -9"]
AWKWARD += [f"{op} float32" for op in ["floor_divide", "fmod", "remainder", "power"]]
"""Cases whose values lie at jumps and at overflow. `test_elsewhere` has their ops."""


def is_checked(case):
    return (
        any(map(has_gradient, case.arrays))
        and sum(array.size for array in case.arrays) <= MOST_ELEMENTS
        and case.name.split()[0] not in NO_GRADIENT + OWN_GRADIENT
        and not any(word in case.name for word in AWKWARD)
        and any(map(has_gradient, case_graph(case, symbolic=False).outputs.values()))
    )


def off_the_kinks(arrays, dtype):
    """Without ties, zeros and values that are not finite."""
    random = np.random.default_rng(1)

    def moved(a):
        ordinary = np.where(abs(a) < 1e3, a, random.standard_normal(a.shape))
        offsets = (random.permutation(a.size) + random.uniform(0.1, 0.9)) / max(a.size, 1)
        return np.asarray(ordinary + 0.001 + offsets.reshape(a.shape) * 0.03, dtype)

    return [moved(a) if a.dtype.kind == "f" and a.itemsize >= 4 else a for a in arrays]


def takes(case, arrays):
    graph = s.Graph()
    try:
        case.build(*(graph.input(f"x{i}", a.shape, a.dtype) for i, a in enumerate(arrays)))
    except s.Error:
        return False
    return True


@pytest.mark.parametrize("case", list(filter(is_checked, CASES)), ids=lambda c: c.name)
def test_case(case):
    arrays = off_the_kinks(case.arrays, np.float64)
    if not takes(case, arrays):
        arrays = off_the_kinks(case.arrays, np.float32)  # As complex numbers need.
    check_gradients(case.build, arrays, case.fixed)


POSITIVE = np.abs(normal(3, 7, dtype="float64")) + 0.3
WITHIN_ONE = np.tanh(normal(3, 7, dtype="float64"))
ELSEWHERE = {
    **dict.fromkeys(
        ["floor_divide", "fmod", "remainder", "power"], (POSITIVE * 3, POSITIVE[0] + 0.1)
    ),
    **dict.fromkeys(["arcsin", "arctanh", "log1p"], (WITHIN_ONE,)),
    **dict.fromkeys(["arcsinh", "sinh", "cosh", "expm1"], (WITHIN_ONE * 4,)),
    "arccosh": (POSITIVE + 1,),
    "saturate_cast": (WITHIN_ONE,),
}


@pytest.mark.parametrize("op", ELSEWHERE)
def test_elsewhere(op):
    options = ["float64"] if op == "saturate_cast" else []
    check_gradients(lambda *x: getattr(s, op)(*x, *options), list(ELSEWHERE[op]))


def test_every_op_on_floats_is_checked():
    def ops_of(cases):
        return {case.name.split()[0] for case in cases}

    on_floats = [
        case
        for case in CASES
        if any(map(has_gradient, case.arrays))
        and any(map(has_gradient, case_graph(case, symbolic=False).outputs.values()))
    ]
    checked = ops_of(filter(is_checked, CASES)) | {*ELSEWHERE, *NO_GRADIENT, *OWN_GRADIENT}
    assert ops_of(on_floats) - checked == set()
