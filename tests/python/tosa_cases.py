"""Which of the op cases TOSA can hold, and how their results compare."""

import re

import numpy as np
from harness import case_graph, expected_of
from op_cases import CASES

import sartor

# What TOSA 1.0 lacks. A case that is refused for any other reason fails.
LACKING = re.compile(
    r"float64|u?int[24]\b|each size of|known to fit int32|depend on data|no lists or optionals"
    r"|real numbers|a bit cast between|no exact remainder"
    r"|can express, got (all_reduce|det|failure|inv|lu_factor|lu_solve|solve)\b"
)
# Their values leave int32, or they need the sign of a NaN or a correctly rounded quotient.
BEYOND_TOSA = {"astype float32 int64", "signbit float32 ", "divide extreme complex64"}
TOLERANCE = 1e-5
# The cases' integers are indices and counts, so this promise holds for them.
SMALL_INTEGERS = {"integer_bound": 1024}
BATCHES = [CASES[first::24] for first in range(24)]


def inputs_of(case):
    return {f"x{i}": array for i, array in enumerate(case.arrays)}


def sizes_of(graph, inputs):
    return {
        str(size): length
        for name, port in graph.inputs.items()
        for size, length in zip(port.shape, inputs[name].shape, strict=True)
        if not isinstance(size, int)
    }


def has_wide_values(case):
    wide = [a.astype(float) for a in case.arrays if a.dtype == np.int64]
    return any(abs(array).max(initial=0) >= 2**31 for array in wide)


def exportable(cases):
    """Each case that TOSA holds, with its graph."""
    for case in cases:
        graph = case_graph(case, symbolic=False)
        violations = sartor.check_graph(graph, **SMALL_INTEGERS).violations
        assert not violations or any(LACKING.search(str(v)) for v in violations), case.name
        if not violations and case.name not in BEYOND_TOSA and not has_wide_values(case):
            yield case, graph


def assert_results(case, outputs):
    for actual, expected in zip(outputs.values(), expected_of(case), strict=True):
        try:
            case.check(actual.astype(expected.dtype), expected, TOLERANCE)
        except AssertionError as error:
            raise AssertionError(case.name) from error


def operators_of(graph, folder, **options):
    """The names of the operators that an export has, without the constants."""
    sartor.export_graph(graph, "tosa-mlir", folder / "model.mlir", **options)
    names = re.findall(r'= "tosa\.(\w+)"', (folder / "model.mlir").read_text())
    return [name for name in names if not name.startswith("const")]


def run_exported(graph, inputs, folder, /, to="tosa", device="cpu", **options):
    sartor.export_graph(graph, to, folder / f"model.{to}", **options)
    program = sartor.compile(sartor.load((folder / f"model.{to}").read_bytes()), device=device)
    return program.run(
        {name: inputs[name].astype(port.dtype) for name, port in program.inputs.items()}
    )
