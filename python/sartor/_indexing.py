"""Turns NumPy's basic indexing into the attributes of `strided_slice`."""

from collections.abc import Sequence
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from sartor._call_site import call_site
from sartor._native import Dim, Error

Index: TypeAlias = int | Dim | slice | EllipsisType | None


def _slice_size(value: object) -> Dim:
    if isinstance(value, Dim):
        return value
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise Error(
            f"{call_site()}: expected ints, sizes, slices, None or ... as indices, got "
            f"{type(value).__name__}; `take` picks by a tensor or an array"
        )
    # No size reaches this, and Python's ints have no limit.
    return Dim(max(-(2**62), min(int(value), 2**62)))


def slice_attributes(items: Sequence[Index]) -> list[object]:
    """The attributes of `strided_slice` that mean what `items` does in NumPy."""
    slices = [
        item if isinstance(item, slice) else slice(0 if item is None or item is ... else item, 0)
        for item in items
    ]
    steps = [1 if part.step is None else _slice_size(part.step).constant for part in slices]
    if None in steps:
        raise Error(f"{call_site()}: expected ints as steps, got {items}")
    masks = [
        [part.start is None for part in slices],
        [part.stop is None for part in slices],
        [not isinstance(item, slice | EllipsisType | None) for item in items],
        [item is None for item in items],
        [item is ... for item in items],
    ]
    return [
        [_slice_size(0 if part.start is None else part.start) for part in slices],
        [_slice_size(0 if part.stop is None else part.stop) for part in slices],
        steps,
        *(sum(flag << i for i, flag in enumerate(mask)) for mask in masks),
    ]
