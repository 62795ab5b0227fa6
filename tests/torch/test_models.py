"""Thirty architectures match eager mode by both entries, with nothing left to PyTorch."""

import pytest
import torch
from support import assert_close_in_norm
from torch.utils import _pytree as pytree
from torch_models import HELD_OUT, TUNED, example

import sartor.torch


def arrays(outputs):
    return [x.numpy() for x in pytree.tree_leaves(outputs) if x is not None]


def through_an_archive(module, inputs):
    program = sartor.compile(sartor.torch.import_module(module, inputs))
    return program.run({name: x.numpy() for name, x in inputs.items()}).values()


def through_the_back_end(module, inputs):
    torch.compiler.reset()
    compiled = torch.compile(module, backend="sartor", fullgraph=True, options={"strict": True})
    return arrays(compiled(**inputs))


@pytest.mark.parametrize("entry", [through_an_archive, through_the_back_end])
@pytest.mark.parametrize("name", TUNED | HELD_OUT)
def test_a_model_matches_eager_mode(name, entry):
    model = example(name)
    with torch.no_grad():
        expected = arrays(model.module(**model.inputs))
        for actual, wanted in zip(entry(model.module, model.inputs), expected, strict=True):
            assert_close_in_norm(actual, wanted, 1e-4)
