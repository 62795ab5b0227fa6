"""What the tests of the torch.compile back end share."""

import copy

import pytest
import torch

import sartor.torch
from sartor.torch import _segment


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def compiles(monkeypatch):
    """The names of the inputs of each program that Sartor has compiled."""
    programs = []

    def recording(graph, **options):
        programs.append(list(graph.inputs))
        return sartor.compile(graph, **options)

    monkeypatch.setattr(_segment, "compile", recording)
    return programs


def compiled(function, *, strict=True, dynamic=None, fullgraph=True, **options):
    options |= {"strict": strict, "cache": False}
    return torch.compile(
        function, backend="sartor", options=options, dynamic=dynamic, fullgraph=fullgraph
    )


def assert_same(actual, expected, tolerance=1e-4):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def assert_same_gradients(module, *inputs, tolerance=1e-4, **options):
    """Compares one forward and backward pass: results, gradients and buffers."""
    outcomes = []
    for wrap in (lambda m: compiled(m, **options), lambda m: m):
        own, arguments = copy.deepcopy((module, inputs))
        arguments = [x.requires_grad_(x.is_floating_point()) for x in arguments]
        y = wrap(own)(*arguments)
        y.backward(torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y.dtype))
        state = [own.parameters(), own.buffers()] if isinstance(own, torch.nn.Module) else [[], []]
        outcomes.append([y, [x.grad for x in (*arguments, *state[0])], list(state[1])])
    assert_same(*outcomes, tolerance)
