"""Faults of the linear algebra ops that only a run can find."""

from functools import partial

import numpy as np
import pytest
from harness import build_graph
from support import normal

import sartor


def run(build, *arrays, device):
    graph = build_graph(build, [(array.shape, array.dtype) for array in arrays])
    return sartor.compile(graph, device=device).run({f"x{i}": a for i, a in enumerate(arrays)})


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("starts", [[1, 1, 3, 3], [0, 2, 1, 3], [0, 1, 2, 2], [0, -1, 2, 3]])
def test_starts_must_ascend_from_zero_to_the_count(device, starts):
    to_dense = partial(sartor.sparse_to_dense, shape=[3, 3], format="csr")
    with pytest.raises(
        sartor.Error, match="the starts must ascend from 0 to the count of values, got 1"
    ):
        run(to_dense, normal(3), np.array(starts), np.arange(3), device=device)


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("pivot", [-1, 2])
def test_pivots_must_be_in_range(device, pivot):
    with pytest.raises(sartor.Error, match=f"a pivot must be 0 to 1, got {pivot}"):
        run(sartor.lu_solve, normal(2, 2), np.array([0, pivot]), normal(2), device=device)
