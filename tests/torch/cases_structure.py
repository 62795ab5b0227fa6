"""Calls that no OpInfo makes, for test_opinfo.py: views, indexing, sorting, images and RNNs."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F  # noqa: N812
import torchvision  # noqa: F401 (It registers its ops.)
from torch import randn, tensor

aten = torch.ops.aten
vision = torch.ops.torchvision
Calls = Iterator[Callable[[], Any]]


def case_aliases() -> Calls:
    x = randn(4, 6)
    yield partial(aten._reshape_alias, x, [24], [1])
    yield partial(aten._reshape_copy, x, [3, 8])
    yield partial(aten._unsafe_view, x, [3, 8])
    yield partial(aten._pad_circular, x[None], [2, 1])
    yield partial(aten.moveaxis, x, 0, 1)
    yield partial(aten.swapaxes, x, 0, 1)
    yield partial(aten.swapdims, x, 0, 1)
    yield partial(aten.type_as, x, tensor([1]))
    yield partial(aten.unsafe_split_with_sizes, x, [1, 3])
    yield partial(aten.native_channel_shuffle, randn(2, 6, 3), 2)
    yield partial(aten.nonzero_numpy, x > 0)
    yield partial(aten.where, x > 0)
    yield partial(aten.contiguous, x.t())
    yield partial(aten.unique_dim_consecutive, tensor([[1, 1, 2, 1], [3, 3, 3, 3]]), 1, True, True)
    yield partial(aten.resize, x, [2, 5])
    yield partial(aten.resize_as, x, randn(7))
    for op in (aten.adjoint, aten.alias, aten.detach, aten.lift_fresh, aten.lift):
        yield partial(op, x)
    for op in (aten.concat, aten.concatenate, aten.row_stack):
        yield partial(op, [x, randn(1, 6)])
    for first, side in itertools.product((False, True), ("left", "right")):
        yield partial(aten.pad_sequence, [x, randn(2, 6)], first, 3.0, side)


def case_reinterpreted_bytes() -> Calls:
    integers = (torch.uint8, torch.int16, torch.int32, torch.int64)
    for source, target in itertools.product((*integers, torch.float32, torch.complex64), integers):
        yield partial(aten.view.dtype, (randn(3, 8) * 90).to(source), target)
    yield partial(aten.view.dtype, randn(3, 8), torch.complex64)


def case_writes_through_views() -> Calls:
    def written(x: torch.Tensor, view: Callable[[torch.Tensor], torch.Tensor]) -> Any:
        base = x.clone()
        earlier, part = base[1:], view(base)
        part.add_(torch.arange(part.numel()).reshape(part.shape))
        return base, part, earlier * 1

    for view in [
        lambda x: x.diagonal(1, 2, 0),
        lambda x: x.as_strided([2, 3], [7, 2], 5),
        lambda x: x.transpose(0, 2).as_strided([4, 6], [1, 4]),
        lambda x: x[:, 1:3].as_strided([2, 3], [20, 1]),
        lambda x: x.movedim([0, 1], [2, 0])[1],
        lambda x: x.unfold(2, 2, 3),
        lambda x: x.tensor_split(3, 2)[1],
        lambda x: x.chunk(2, 1)[1].mH,
        lambda x: x.unbind(1)[2],
        lambda x: x.narrow(1, -3, 2)[..., ::2],
        lambda x: x.view(torch.int32)[0],
        lambda x: x.ravel(),
        lambda x: x[1].resize_(2, 3),
        lambda x: x.mT.ravel(),
        lambda x: torch.atleast_3d(x[0]),
        lambda x: torch.atleast_3d([x[0], x[1]])[1],
        lambda x: torch.broadcast_tensors(x[0, 0], x[1])[1],
        lambda x: torch.meshgrid(x[0, 0, :1], x[1, 0], indexing="xy")[1],
        lambda x: torch.einsum("iik->ki", x[:2, :2]),
        lambda x: torch.einsum("ijk->ki", x),
        lambda x: x.sum_to_size(x.shape),
    ]:
        yield partial(written, randn(3, 4, 5), view)
    for shape, wrap in [((3, 5), False), ((9, 3), False), ((9, 3), True), ((3, 3, 3), False)]:
        yield partial(aten.fill_diagonal_, randn(shape), 7, wrap)


def case_advanced_indexing() -> Calls:
    x, pair, rows = randn(3, 4, 5, 2), tensor([1, -2]), tensor([[0], [2], [-2]])
    for indices in [
        [None, pair],
        [rows, pair],
        [rows, None, pair],
        [None, rows, pair.int()],
        [None, rows, None, pair],
        [tensor(1), None, pair],
        [randn(3, 4) > 0],
        [None, randn(4, 5) > 0],
        [None, None, None, tensor([True, False])],
        [tensor([True, False, True]), None, pair],
        [None, randn(4, 5) > 0, tensor([1])],
        [randn(3, 4, 5, 2) > 9],
    ]:
        shape = aten.index(x, indices).shape
        yield partial(aten.index, x, indices)
        for values, adds in itertools.product((shape, (), shape[-1:]), (False, True)):
            yield partial(aten.index_put, x, indices, randn(values), adds)
    yield partial(aten._unsafe_index, x, [None, rows, pair])
    yield partial(aten._unsafe_index_put, x, [pair], randn(2))
    yield partial(aten._index_put_impl_, x.clone(), [tensor([1, 1])], randn(2), True)


def case_embedding_bags() -> Calls:
    indices, offsets = tensor([1, 4, 4, 0, 2, 1]), tensor([0, 2, 2, 5])
    for mode, op in itertools.product(
        range(3), (aten._embedding_bag, aten._embedding_bag_forward_only)
    ):
        bags = partial(op, randn(5, 3), indices, offsets, False, mode, False, None, False, 1)
        yield lambda bags=bags: bags()[0]


def case_nan_is_largest() -> Calls:
    x = tensor([[1, math.nan, -0.0, math.inf, 0.0, -math.nan, -3, -math.inf, 1]])
    for dtype, descending in itertools.product((torch.float16, torch.float64), (False, True)):
        yield partial(torch.sort, x.to(dtype), stable=True, descending=descending)
        yield lambda t=dtype, d=descending: torch.topk(x.to(t), 3, largest=d).values
    for op in (torch.median, torch.nanmedian):
        yield partial(op, x)
    for op in (torch.quantile, torch.nanquantile):
        yield partial(op, tensor([[1, math.nan, 4], [2, 3, 7]]), 0.3, 1)
    for count in (3, 100):
        yield partial(torch.isin, x, torch.cat([x[0, :3], randn(count)]))


def case_integers_without_ties() -> Calls:
    x = torch.randperm(60).reshape(3, 20).int() - 30
    for axis in (0, 1):
        yield partial(torch.topk, x, 2, axis)
        yield partial(torch.kthvalue, x, 2, axis)
        yield partial(torch.mode, x, axis)


def case_interpolation_by_scale() -> Calls:
    x = randn(1, 2, 14, 150)
    for scale in (0.3, 0.5, 1.01, 1.7, (3, 2), (2, 1.5)):
        for mode in ("nearest", "nearest-exact", "area"):
            yield partial(F.interpolate, x, scale_factor=scale, mode=mode)
        for mode, antialias, aligns in itertools.product(
            ("bilinear", "bicubic"), (False, True), (False, True)
        ):
            yield partial(
                F.interpolate, x[..., :9].clone(), None, scale, mode, aligns, None, antialias
            )
    for scale, shape in itertools.product((1.19, 2.19), [(1, 4, 5), (1, 4, 5, 5), (1, 4, 5, 5, 5)]):
        image = randn(shape)
        yield partial(F.interpolate, image, scale_factor=scale)
        pixels = image.movedim(1, -1).contiguous()
        yield lambda y=pixels, s=scale: F.interpolate(y.movedim(-1, 1), scale_factor=s)
    for size, aligns in itertools.product(((1, 4), (5, 30), (14, 7)), (False, True)):
        yield partial(aten._upsample_lanczos2d_aa, randn(1, 2, 14, 11), size, aligns)
    # At these sizes, float32 rounds some coordinates to just below a pixel.
    for size, mode in itertools.product((46, 82, 94), ("nearest", "nearest-exact")):
        yield partial(F.interpolate, randn(1, 1, 2, 14), (size, size), mode=mode)


def case_adaptive_pools() -> Calls:
    for size, count in itertools.product((1, 6, 13), (1, 2, 4, 5, 6, 14)):
        yield partial(F.adaptive_avg_pool2d, randn(2, size, 7), (count, 3))
        yield partial(F.adaptive_max_pool2d, randn(2, size, 7).round(), (count, 3), True)


def case_fractional_pools() -> Calls:
    x, samples = randn(2, 3, 7, 9, 11), torch.rand(2, 3, 3)
    yield partial(aten.fractional_max_pool3d, x, [2, 3, 2], [3, 5, 6], samples)
    yield partial(aten.fractional_max_pool3d, x[0], [2, 2, 2], [1, 4, 3], samples[:1])


def case_affine_grids() -> Calls:
    for size, aligns in itertools.product(
        ([2, 1, 4, 5], [2, 1, 1, 3], [2, 3, 2, 3, 4]), (False, True)
    ):
        yield partial(
            aten.affine_grid_generator, randn(2, len(size) - 2, len(size) - 1), size, aligns
        )


def case_convolutions() -> Calls:
    x, weight = randn(2, 4, 7), randn(6, 2, 2)
    flags = [False] * 4
    yield partial(aten._convolution, x, weight, None, [2], [1], [1], False, [0], 2, *flags)
    yield partial(aten._convolution_mode, x, weight, randn(6), [1], "same", [3], 2)
    yield partial(aten.conv_tbc, x, randn(2, 7, 3), randn(3), 1)


def case_recurrent_layers() -> Calls:
    def call(layer: torch.nn.Module, x: torch.Tensor, state: Any) -> Any:
        return layer(x, state)

    kinds = [torch.nn.LSTM, partial(torch.nn.LSTM, proj_size=2), torch.nn.GRU, torch.nn.RNN]
    for kind in [*kinds, partial(torch.nn.RNN, nonlinearity="relu")]:
        for options in (
            {"bias": False},
            {"num_layers": 2, "bidirectional": True, "batch_first": True},
        ):
            layer, x = kind(3, 4, **options).requires_grad_(False), randn(5, 6, 3)
            state = torch.utils._pytree.tree_map(torch.randn_like, layer(x)[1])
            yield partial(call, layer, x, state)
    cells = [torch.nn.LSTMCell, torch.nn.GRUCell, torch.nn.RNNCell]
    for kind in [*cells, partial(torch.nn.RNNCell, nonlinearity="relu")]:
        for bias in (False, True):
            cell, x = kind(3, 4, bias).requires_grad_(False), randn(2, 3)
            yield partial(call, cell, x, cell(x))


def case_mkldnn_rnn_layer() -> Calls:
    tensors = [randn(shape) for shape in [(5, 2, 3), (16, 3), (16, 4), 16, 16, (2, 4), (2, 4)]]
    for reverse in (False, True):
        options = reverse, [], 2, 4, 1, True, False, False, False
        yield lambda options=options: aten.mkldnn_rnn_layer(*tensors, *options)[:3]


def case_torchvision() -> Calls:
    corners = torch.rand(40, 2) * 10 - 2
    boxes = torch.cat([corners, corners + torch.rand(40, 2) * 9], 1)
    for count in (0, 40):
        yield partial(vision.nms, boxes[:count], randn(count), 0.3)
    x, rois = randn(2, 4, 9, 8), torch.cat([torch.arange(40)[:, None] % 2, boxes], 1)
    for samples, aligned in itertools.product((-1, 2), (False, True)):
        yield partial(vision.roi_align, x, rois, 0.7, 3, 2, samples, aligned)
    yield lambda: vision.roi_pool(x, rois, 0.7, 3, 2)[0]
    operands = [x, randn(6, 2, 3, 2), randn(2, 24, 5, 6), randn(2, 12, 5, 6), randn(6)]
    for masks in (False, True):
        yield partial(vision.deform_conv2d, *operands, 2, 1, 1, 0, 1, 2, 2, 2, masks)


def case_operators() -> Calls:
    x, y = torch.randint(0, 9, (2, 3, 4))
    for name in ["and", "or", "xor", "lshift", "rshift"]:
        yield partial(getattr(aten, f"__{name}__"), x, y)
        yield partial(getattr(aten, f"__{name}__"), x, 3)


def case_resize_gradients() -> Calls:
    for axes, scale in itertools.product((1, 2, 3), (1.19, 2.19)):
        op, sizes = getattr(aten, f"upsample_nearest{axes}d_backward"), [int(5 * scale)] * axes
        yield partial(op, randn(1, 2, *sizes), sizes, [1, 2, *[5] * axes], *[scale] * axes)
    gradient = randn(1, 2, 4, 5)
    yield partial(aten._upsample_bicubic2d_aa_backward, gradient, [4, 5], [1, 2, 9, 7], False)


def case_sizes_and_assertions() -> Calls:
    for x in [randn(3, 4), randn(3, 4)[1:].t(), randn(3, 4)[:1].t(), randn(0, 4).t()]:
        for op in [aten.sym_numel, aten.sym_storage_offset, aten.sym_is_contiguous]:
            yield partial(op, x)
        yield partial(aten.sym_size, x, -1)
        yield partial(aten.sym_stride, x, 1)

    def checked(x: torch.Tensor) -> torch.Tensor:
        aten._assert_async(x.sum() < 100)
        aten.sym_constrain_range(3, min=1, max=3)
        aten.sym_constrain_range_for_size(3, max=4)
        return x + 1

    yield partial(checked, randn(3))
