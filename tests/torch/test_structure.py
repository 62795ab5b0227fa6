"""Exports calls that move or pick elements with symbolic sizes, and runs them at other sizes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import tensor
from torch.utils._pytree import tree_leaves

import sartor
import sartor.torch


class Calling(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: torch.Tensor) -> Any:
        return self.function(x)


def masked_writes(x: torch.Tensor) -> Any:
    a, b, c = x.clone(), x.clone(), x.clone()
    a[x > 0] = 2
    b[:, :, x[0, 0] > 0] += 1
    c[x < 0] = x[x < 0] * 3
    return a, b, c


def writes_through_views(x: torch.Tensor) -> Any:
    y = x.clone()
    y.diagonal(1, 2, 3).mul_(2)
    y.movedim(1, 3)[:, -1, 1::2].zero_()
    y.tensor_split([2, 5], 3)[1].add_(1)
    y[..., 1 :: x.shape[0]] *= 3
    return y


def overlapping_rows(x: torch.Tensor) -> Any:
    rows = x.flatten(0, 2)
    return rows.as_strided([rows.shape[0] - 1, 2, rows.shape[1]], [rows.shape[1]] * 2 + [1])


CALLS: dict[str, Callable[[torch.Tensor], Any]] = {
    "index": lambda x: (x[:, [1, -1], :, [0, 2]], x[..., tensor([[0], [-2]]), tensor([1, 3])]),
    "masks": lambda x: (x[x > 0], x[:, :, x[0, 0] > 0], x[x > 9], x.masked_select(x[0] > 0)),
    "masked_writes": masked_writes,
    "masked_scatter": lambda x: x.masked_scatter(x[0] > 0, x.flip(3)),
    "nonzero": lambda x: ((x > 1).nonzero(), torch.where(x[0] > 1)),
    "gather_scatter": lambda x: (x.gather(3, x.argsort(3)), x.scatter_add(2, (x > 0).long(), x)),
    "views": writes_through_views,
    "as_strided": overlapping_rows,
    "unfold": lambda x: (x.unfold(3, 3, 2), x.unfold(2, 2, 2), x.diag_embed(1)),
    "roll": lambda x: (x.roll((-3, 2), (2, 3)), x.roll(x.shape[3] // 2, 3), x.rot90(1, (2, 3))),
    "pad": lambda x: [F.pad(x, (2, -1, 1, 3), m) for m in ("reflect", "replicate", "circular")],
    "pad_to_multiple": lambda x: F.pad(x, (0, -x.shape[3] % 7, 0, -x.shape[2] % 7), value=3),
    "repeat": lambda x: (x.repeat(1, x.shape[0], 1, 2), x.repeat_interleave(2, 3), x.tril(-1)),
    "repeat_by_data": lambda x: x[0, 0].repeat_interleave((x[0, 0, :, 0] > 0) * 2, 0),
    "meshgrid": lambda x: torch.meshgrid(x[0, 0, 0], x[0, 0, :, 0], indexing="xy"),
    "sort": lambda x: (*x.sort(2, descending=True), *x.topk(3), *x.median(2), *x.kthvalue(2)),
    "unique": lambda x: x.int().unique(return_inverse=True, return_counts=True),
    "consecutive": lambda x: x.int().unique_consecutive(True, True),
    "search": lambda x: (torch.searchsorted(x.sort().values, x * 2), torch.isin(x, x[0].abs())),
    "pools": lambda x: (F.max_pool2d(x, 3, 2, 1, 1, True, True), F.avg_pool2d(x, 3, 2, 1, True)),
    "adaptive": lambda x: (F.adaptive_avg_pool2d(x, (3, 7)), F.adaptive_max_pool2d(x, 4, True)),
    "nearest": lambda x: [F.interpolate(x, scale_factor=s) for s in (2, 0.5, 1.1, 1.7)],
    "bilinear": lambda x: [F.interpolate(x, None, s, "bilinear") for s in (2, 0.5, 1.1, 1.7)],
    "to_size": lambda x: [
        F.interpolate(x[:, :, :4, :5], x.shape[2:], mode=m) for m in ("nearest", "bicubic")
    ],
    "antialias": lambda x: F.interpolate(x, (4, 5), mode="bicubic", antialias=True),
    "patches": lambda x: F.fold(F.unfold(x, 3, 1, 1, 2), x.shape[2:], 3, 1, 1, 2),
    "conv": lambda x: F.conv2d(x, torch.ones(2, 4, 3, 3), padding=x.shape[0]),
    "embedding": lambda x: [
        F.embedding(tensor([1, 3, 1, 0]), x[0, 0], 3, scale_grad_by_freq=f) for f in (False, True)
    ],
    "bags": lambda x: [
        F.embedding_bag(tensor([[1, 3, 1], [0, 2, 4]]), x[0, 0, :5, :3], mode=m, padding_idx=3)
        for m in ("mean", "max")
    ],
    "pixel_shuffle": lambda x: F.pixel_shuffle(x, 2),
    "sampling": lambda x: F.grid_sample(x, x[:, :2].movedim(1, 3), align_corners=False),
}


@pytest.mark.parametrize("name", CALLS)
def test_sizes_stay_symbolic(name: str) -> None:
    torch.manual_seed(0)
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    graph = sartor.torch.import_module(Calling(CALLS[name]), torch.randn(2, 4, 10, 12), [free])
    program = sartor.compile(graph, cache=False)
    for shape in [(2, 4, 10, 12), (3, 4, 9, 17)]:
        x = torch.randn(shape)
        results = program.run({"x": x.numpy()}).values()
        for actual, expected in zip(results, tree_leaves(CALLS[name](x)), strict=True):
            np.testing.assert_allclose(actual, expected.numpy(), 1e-4, 2e-5, strict=True)


@pytest.mark.parametrize(
    "name", [name for name in CALLS if name not in ("nonzero", "unique", "consecutive", "search")]
)
def test_gradients_are_pytorchs(name: str) -> None:
    def loss(x: torch.Tensor) -> torch.Tensor:
        return sum(y.sin().sum() for y in tree_leaves(CALLS[name](x)) if y.is_floating_point())

    torch.manual_seed(0)
    x = torch.randn(2, 4, 10, 12)
    graph = sartor.torch.import_module(Calling(lambda x: {"loss": loss(x)}), x)
    graph.output("slope", sartor.gradients(graph.tensor("loss"), [graph.tensor("x")])[0])
    actual = sartor.compile(graph, cache=False).run({"x": x.numpy()})["slope"]
    (expected,) = torch.autograd.grad(loss(x.requires_grad_()), x)
    np.testing.assert_allclose(actual, expected.numpy(), 1e-3, 1e-4)


@pytest.mark.parametrize("decomposes", [False, True])
@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_exported_recurrent_layers(kind: Any, decomposes: bool, tmp_path: Any) -> None:
    layer = Calling(kind(3, 4, 2, batch_first=True, bidirectional=True)).requires_grad_(False)
    x = torch.randn(2, 5, 3)
    exported = torch.export.export(layer, (x,))
    torch.export.save(exported.run_decompositions() if decomposes else exported, tmp_path / "a.pt2")
    results = sartor.compile(sartor.load(tmp_path / "a.pt2")).run({"x": x.numpy()}).values()
    for actual, expected in zip(results, tree_leaves(layer(x)), strict=True):
        np.testing.assert_allclose(actual, expected.numpy(), 1e-4, 1e-5, strict=True)


STRICT: dict[str, Callable[[torch.Tensor], Any]] = {
    "embedding": lambda i: F.embedding(i, torch.ones(3, 3).tril()),
    "embedding_bag": lambda i: F.embedding_bag(i[None], torch.ones(3, 3).tril()),
    "gather": lambda i: torch.arange(3).gather(0, i),
    "index_add": lambda i: torch.zeros(3).index_add(0, i, torch.ones(2)),
    "index_select": lambda i: torch.ones(3, 3).tril().index_select(1, i),
    "one_hot": lambda i: F.one_hot(i, 3),
    "scatter": lambda i: torch.zeros(3).scatter(0, i, 1.0),
}


@pytest.mark.parametrize("name", STRICT)
def test_an_index_that_pytorch_refuses_fails_the_run(name: str) -> None:
    valid = tensor([2, 0])
    program = sartor.compile(sartor.torch.import_module(Calling(STRICT[name]), valid))
    (actual,) = program.run({"x": valid.numpy()}).values()
    np.testing.assert_array_equal(actual, STRICT[name](valid))
    for index in (-1, 3):
        with pytest.raises((IndexError, RuntimeError)):
            STRICT[name](tensor([0, index]))
        with pytest.raises(sartor.Error, match="out of range"):
            program.run({"x": np.array([0, index])})
