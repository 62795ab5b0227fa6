"""Frozen weights: no change to them goes unseen, and none causes compiles without end."""

import copy
import gc
import io
import weakref

import numpy as np
import pytest
import safetensors.torch
import torch
from backend_support import assert_same, compiled, compiles, fresh_compiler  # noqa: F401
from torch import nn

# ruff: noqa: F811

X = torch.linspace(-1, 1, 4 * 128).view(4, 128)
INNER = (37, 41)
"""An element of a weight that the sampled hash does not cover."""


@pytest.fixture(autouse=True)
def no_grad():
    with torch.no_grad():
        yield


def make_model():
    return nn.Sequential(nn.Linear(128, 256), nn.BatchNorm1d(256), nn.Linear(256, 64)).eval()


def mapped_model(folder):
    model = make_model()
    safetensors.torch.save_file(model.state_dict(), folder / "weights.safetensors")
    model.load_state_dict(safetensors.torch.load_file(folder / "weights.safetensors"), assign=True)
    return model


def fused_step(model):
    model[2].weight.grad = torch.zeros_like(model[2].weight)
    model[2].weight.grad[INNER] = 1
    torch.optim.AdamW([model[2].weight], lr=1, weight_decay=0, fused=True).step()


def write_through_numpy(model):
    model[2].weight.detach().numpy()[INNER] += 5


CHANGES = {
    "in place": lambda m: m[0].weight[INNER].add_(5),
    "data": lambda m: m[0].weight.data[INNER].add_(5),
    "small": lambda m: m[0].bias.data[100].add_(5),
    "buffer": lambda m: m[1].running_mean.data[100].add_(5),
    "new data": lambda m: setattr(m[2].weight, "data", m[2].weight.data * 2),
    "new parameter": lambda m: setattr(m[0], "weight", nn.Parameter(m[0].weight * 2)),
    "load_state_dict": lambda m: m.load_state_dict(make_model().state_dict()),
    "fused optimiser": fused_step,
    "numpy": write_through_numpy,
}


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_changes_are_seen(change, is_mapped, compiles, tmp_path):
    model = mapped_model(tmp_path) if is_mapped else make_model()
    function = compiled(model)
    for _ in range(3):
        before = function(X)
        CHANGES[change](model)
        assert not torch.allclose(model(X), before, atol=1e-3)
        assert_same(function(X), model(X))
    assert len(compiles[0]) == 1


@pytest.mark.parametrize("kind", ["view", "foreign", "shared"])
def test_memory_that_others_can_write_is_not_frozen(kind, compiles, tmp_path):
    model = make_model()
    array = model[0].weight.detach().numpy()
    if kind == "foreign":
        array = array.copy()
        model[0].weight.data = torch.from_numpy(array)
    if kind == "shared":
        array.tofile(tmp_path / "weight")
        array = np.memmap(tmp_path / "weight", np.float32, shape=array.shape)
        model[0].weight.data = torch.from_file(str(tmp_path / "weight"), True, array.size).view(
            256, 128
        )
    function = compiled(model)
    before = function(X)
    array[INNER] += 5
    assert not torch.allclose(model(X), before, atol=1e-3)
    assert_same(function(X), model(X))
    assert [len(inputs) for inputs in compiles] == [2]


def test_one_graph_does_not_hide_a_change_from_another():
    model = make_model()
    first, second = compiled(model), compiled(lambda x: model(x) + 1)
    for _ in range(2):
        assert_same([first(X), second(X)], [model(X), model(X) + 1])
        CHANGES["data"](model)


def test_reading_the_weights_compiles_nothing(compiles):
    model = make_model()
    function, kept = compiled(model), model.state_dict()
    for read in (
        lambda: torch.save(kept, io.BytesIO()),
        model[0].weight.data_ptr,
        lambda: model(X),
    ):
        assert_same(function(X), model(X))
        read()
    model.load_state_dict(copy.deepcopy(kept))
    assert_same(function(X), model(X))
    assert len(compiles) == 1


def test_one_graph_serves_several_modules(compiles):
    models = [make_model() for _ in range(3)]
    function = compiled(lambda model: model(X))
    for model in models * 2:
        assert_same(function(model), model(X))
    assert [len(inputs) for inputs in compiles] == [1, 1, 1]


def test_modules_that_come_and_go(compiles):
    function = compiled(lambda model: model(X))
    for _ in range(8):
        model = make_model()
        assert_same(function(model), model(X))
        storage = weakref.ref(model[0].weight.untyped_storage())
    del model
    gc.collect()
    assert storage() is None
    assert len(compiles) <= 5


def test_weights_that_settle_are_frozen_again(compiles, monkeypatch):
    model = make_model()
    function = compiled(model)
    for _ in range(10):
        CHANGES["load_state_dict"](model)
        assert_same(function(X), model(X))
    assert [len(inputs) for inputs in compiles] == [1, 1, 9]
    monkeypatch.setattr("sartor.torch._freezing._GAIN", 1e9)
    for _ in range(5):
        assert_same(function(X), model(X))
    assert [len(inputs) for inputs in compiles] == [1, 1, 9, 1]


class Counting(nn.Linear):
    def __init__(self):
        super().__init__(128, 128)
        self.register_buffer("written", torch.zeros(()))
        self.register_buffer("replaced", torch.zeros(()))

    def forward(self, x):
        self.written += 1
        self.replaced = self.replaced + 2
        return super().forward(x) * self.written + self.replaced


def test_buffers_that_change_leave_the_other_weights_frozen(compiles):
    model = Counting()
    reference, function = copy.deepcopy(model), compiled(model)
    for _ in range(6):
        assert_same(function(X), reference(X))
    assert [len(inputs) for inputs in compiles] == [2, 3]
