"""Calls that no OpInfo makes, for test_opinfo.py: arithmetic, reductions, losses and attention."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

aten = torch.ops.aten
Calls = Iterator[Callable[[], Any]]


def case_in_place_arithmetic() -> Calls:
    yield partial(aten.add_, torch.randn(2, 3), torch.randn(3))
