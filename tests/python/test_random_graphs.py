"""Random graphs, compiled against the reference: fusion meets orders of ops that no case lists."""

from collections import Counter

import pytest
from random_graphs import (
    KINDS,
    check_against_reference,
    kinds_and_seeds,
    random_graph,
    reference_outputs,
)
from support import NARROW_CPU, WIDE_CPU, compile_guarded
from tosa_cases import sizes_of

import sartor


def partitioned(builder):
    """A program of the graph's TOSA regions and the rest, or None if it cannot be partitioned."""
    if not all(array.size for array in builder.inputs.values()) or not reference_outputs(builder):
        return None
    try:
        parts = sartor.partition_graph(builder.graph, dims=sizes_of(builder.graph, builder.inputs))
    except sartor.Error as error:
        assert "expected a graph with fixed ranks" in str(error)
        return None
    return sartor.compile(parts.graph, device="reference")


@pytest.mark.parametrize(("kind", "seed"), kinds_and_seeds(1000))
def test_compiled_matches_reference(kind, seed):
    builder = random_graph(kind, seed)
    side = builder.random.choice(["start", "end"])
    cpu = builder.random.choice(["native", NARROW_CPU, WIDE_CPU])
    programs = [compile_guarded(builder.graph, side, cpu=cpu)]
    if builder.random.random() < 0.3 and (program := partitioned(builder)):
        programs.append(program)
    check_against_reference(builder, *programs)


@pytest.mark.parametrize("kind", KINDS)
def test_every_step_reaches_compared_values(kind):
    """A step that is always refused, or whose results are empty or unused, would test nothing."""
    builders = [random_graph(kind, seed) for seed in range(300)]
    graphs_with_step, graphs_with_values = Counter(), 0
    for builder in builders:
        filled = [name for name, y in (reference_outputs(builder) or {}).items() if y.size]
        graphs_with_step.update({step for name in filled for step in builder.steps_behind[name]})
        graphs_with_values += bool(filled)
    assert {step for step in builders[0].offered_steps if graphs_with_step[step] < 5} == set()
    assert graphs_with_values > len(builders) * 0.6
