"""One harness for every op. A family's file under ops/ lists only its cases and its refusals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from support import NARROW_CPU, assert_close, assert_close_in_norm, compile_guarded

import sartor


@dataclass
class Case:
    name: str
    build: Callable
    """Takes a tensor for each array."""
    expected: Callable
    """The outside value. Takes the arrays, with floats in float64."""
    arrays: list
    fixed: tuple = ()
    """The arrays whose shapes the op needs to know."""
    tolerance: float = 2e-6
    """Relative to each element."""
    cancels: bool = False
    """See `assert_close`. A family's `CANCELLING` sets it, by the start of the case's name."""
    in_norm: bool = False
    """For a chain of layers, whose channels cancel at scales too unlike for `cancels`."""

    def check(self, actual, expected, min_tolerance=0):
        tolerance = max(self.tolerance, min_tolerance)
        if self.in_norm:
            assert_close_in_norm(actual, expected, tolerance)
        else:
            assert_close(actual, expected, tolerance, cancels=self.cancels)


@dataclass
class Refusal:
    build: Callable
    inputs: list
    """A shape for each input, or a shape and an element type."""
    message: str


def on_both(name, function, arrays, **options):
    """A case whose function takes the module first, and runs on Sartor and on NumPy alike."""
    return Case(
        name, lambda *x: function(sartor, *x), lambda *x: function(np, *x), arrays, **options
    )


def like_numpy(name, *arrays, note=""):
    return Case(
        f"{name} {arrays[0].dtype} {note}", getattr(sartor, name), getattr(np, name), list(arrays)
    )


def as_list(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def build_graph(build, shapes_and_types):
    graph = sartor.Graph()
    tensors = [graph.input(f"x{i}", *spec) for i, spec in enumerate(shapes_and_types)]
    for i, result in enumerate(as_list(build(*tensors))):
        graph.output(f"y{i}", result)
    return graph


def case_graph(case, symbolic):
    """In a symbolic graph, every axis has a symbol of its own."""

    def shape(i, array):
        is_fixed = not symbolic or i in case.fixed
        return array.shape if is_fixed else [f"x{i}_{axis}" for axis in range(array.ndim)]

    return build_graph(case.build, [(shape(i, a), a.dtype) for i, a in enumerate(case.arrays)])


def expected_of(case):
    wide = [a.astype(np.float64) if a.dtype.kind == "f" else a for a in case.arrays]
    with np.errstate(all="ignore"):
        expected = [np.asarray(value) for value in as_list(case.expected(*wide))]
        if any(a.dtype == np.float32 for a in case.arrays):
            expected = [e.astype(np.float32) if e.dtype == np.float64 else e for e in expected]
    return expected


def check_case(case):
    inputs = {f"x{i}": array for i, array in enumerate(case.arrays)}
    static = case_graph(case, symbolic=False)
    symbolic = case_graph(case, symbolic=True)
    expected = expected_of(case)
    for declared, wanted in zip(static.outputs.values(), expected, strict=True):
        assert declared.dtype == wanted.dtype
        for size, length in zip(declared.shape, wanted.shape, strict=True):
            assert size == length or "?" in str(size)  # The mark of a size that depends on data.

    later_inputs = dict(list(inputs.items())[1:])
    programs = [
        sartor.compile(static, device="reference"),
        sartor.compile(symbolic, device="reference"),
        compile_guarded(static, "end"),
        compile_guarded(symbolic, "end"),
        compile_guarded(static, "start", cpu=NARROW_CPU, constants=later_inputs),
        compile_guarded(symbolic, "start", cpu=NARROW_CPU, optimize=0),
        sartor.compile(symbolic, constants=later_inputs),
    ]
    for program in programs:
        actual = program.run({name: inputs[name] for name in program.inputs})
        for result, wanted in zip(actual.values(), expected, strict=True):
            case.check(result, wanted)


def check_refusal(refusal):
    specs = [spec if isinstance(spec, tuple) else (spec,) for spec in refusal.inputs]
    with pytest.raises(sartor.Error) as caught:
        build_graph(refusal.build, specs)
    assert refusal.message in str(caught.value)
