"""Backward graphs, and ordinary training loops over compiled modules."""

import copy
from functools import partial

import pytest
import torch
from backend_support import (  # noqa: F401
    assert_same,
    assert_same_gradients,
    compiled,
    compiles,
    fresh_compiler,
)
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

# ruff: noqa: F811

LINE, IMAGE, VOLUME = (2, 4, 11), (2, 4, 9, 8), (2, 4, 5, 6, 7)
attention = functional.scaled_dot_product_attention


def randomized(module):
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return module


def case(name, module, *shapes):
    return pytest.param(module, shapes, id=name)


LAYERS = [
    case("conv1d", nn.Conv1d(4, 6, 3, dilation=2), LINE),
    case("conv2d", nn.Conv2d(4, 6, (3, 2), (2, 3), (1, 0), groups=2), IMAGE),
    case("depthwise", nn.Conv2d(4, 4, 3, padding=1, groups=4, bias=False), IMAGE),
    case("conv3d", nn.Conv3d(4, 2, 2, 2), VOLUME),
    case("conv_transpose", nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), IMAGE),
    case("conv of itself", lambda x: functional.conv2d(x, x[:, :, :2, :2].tanh()), IMAGE),
    case("max_pool1d", nn.MaxPool1d(3, 2), LINE),
    case("max_pool2d", nn.MaxPool2d(3, 2, 1, ceil_mode=True), IMAGE),
    case("max_pool ties", lambda x: functional.max_pool2d(x.clamp(max=0), 2, 1, dilation=2), IMAGE),
    case("max_pool3d", nn.MaxPool3d(2), VOLUME),
    case("avg_pool2d", nn.AvgPool2d(3, 2, 1, True, count_include_pad=False), IMAGE),
    case("avg_pool3d", nn.AvgPool3d(2, divisor_override=3), VOLUME),
    case("adaptive_avg_pool2d", nn.AdaptiveAvgPool2d((4, 3)), IMAGE),
    case("adaptive_avg_pool3d", nn.AdaptiveAvgPool3d(2), VOLUME),
    case("adaptive_max_pool2d", nn.AdaptiveMaxPool2d((4, 3)), IMAGE),
    case("adaptive_max_pool3d", nn.AdaptiveMaxPool3d(2), VOLUME),
    case("batch_norm", randomized(nn.BatchNorm2d(4)), IMAGE),
    case("batch_norm eval", randomized(nn.BatchNorm2d(4)).eval(), IMAGE),
    case("batch_norm plain", nn.BatchNorm1d(4, affine=False, track_running_stats=False), (9, 4)),
    case("layer_norm", randomized(nn.LayerNorm([9, 8])), IMAGE),
    case("layer_norm of all", randomized(nn.LayerNorm(8)), (8,)),
    case("layer_norm plain", nn.LayerNorm(8, elementwise_affine=False), IMAGE),
    case("group_norm", randomized(nn.GroupNorm(2, 4)), IMAGE),
    case("rms_norm", randomized(nn.RMSNorm(8)), IMAGE),
    case("gelu", nn.GELU(), IMAGE),
    case("gelu tanh", nn.GELU("tanh"), IMAGE),
    case("activations", nn.Sequential(nn.SiLU(), nn.Hardswish(), nn.ELU(), nn.Softmax(1)), IMAGE),
    case("attention", partial(attention, scale=0.3), IMAGE, *[(2, 4, 5, 8)] * 2),
    case("causal", partial(attention, is_causal=True, enable_gqa=True), IMAGE, *[(2, 2, 9, 8)] * 2),
    case("masked", lambda x: attention(x, x, x, torch.ones(9, 9).bool().tril(-1)), IMAGE),
    case("grid_sample", partial(functional.grid_sample, align_corners=False), IMAGE, (2, 3, 5, 2)),
    case(
        "grid_sample 3d",
        partial(functional.grid_sample, align_corners=True),
        VOLUME,
        (2, 3, 2, 2, 3),
    ),
    case("replication_pad1d", nn.ReplicationPad1d((1, 2)), LINE),
    case("replication_pad2d", nn.ReplicationPad2d((1, 2, 0, 3)), IMAGE),
    case("replication_pad3d", nn.ReplicationPad3d(1), VOLUME),
    case("nearest", nn.Upsample(scale_factor=2), IMAGE),
    case("bilinear", nn.Upsample((13, 5), mode="bilinear"), IMAGE),
    case(
        "bilinear aa",
        partial(functional.interpolate, size=4, mode="bilinear", antialias=True),
        IMAGE,
    ),
    case(
        "bicubic aa", partial(functional.interpolate, size=4, mode="bicubic", antialias=True), IMAGE
    ),
    case(
        "checkpoint",
        lambda x: checkpoint(lambda y: attention(y, y, y.sin()).tanh(), x, use_reentrant=False),
        IMAGE,
    ),
]


@pytest.mark.parametrize(("module", "shapes"), LAYERS)
def test_gradients(module, shapes):
    assert_same_gradients(module, *map(torch.randn, shapes))


@pytest.mark.parametrize("options", [{}, {"padding_idx": 2}, {"scale_grad_by_freq": True}])
def test_embedding_gradients(options):
    assert_same_gradients(nn.Embedding(6, 4, **options), torch.randint(5, (3, 7)))


def cnn():
    stem = [nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.SiLU(), nn.MaxPool2d(2)]
    head = [nn.Conv2d(16, 8, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5)]
    return nn.Sequential(*stem, *head), lambda batch, size: torch.randn(batch, 3, size, size)


def transformer():
    layer = nn.TransformerEncoderLayer(32, 4, 64, 0, "gelu", batch_first=True)
    pool = [nn.AdaptiveAvgPool2d((1, 5)), nn.Flatten()]
    return nn.Sequential(nn.Embedding(50, 32), layer, *pool), lambda *shape: torch.randint(
        50, shape
    )


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("make", [cnn, transformer])
def test_a_training_loop_gives_eager_losses(make, dynamic, compiles):
    model, make_batch = make()
    sizes = [(6 + 2 * i, 24 + i) if dynamic else (6, 24) for i in range(5)]
    batches = [(make_batch(*size), torch.randint(5, size[:1])) for size in sizes]

    def train(module, forward):
        optimizer, losses = torch.optim.SGD(module.parameters(), 0.1, 0.9), []
        for x, labels in batches:
            optimizer.zero_grad()
            losses.append(functional.cross_entropy(forward(x), labels))
            losses[-1].backward()
            optimizer.step()
        return losses, module.state_dict()

    reference = copy.deepcopy(model)
    assert_same(train(model, compiled(model, dynamic=dynamic)), train(reference, reference))
    assert len(compiles) == 2


def test_activations_pass_to_the_backward_graph_without_copies(monkeypatch):
    monkeypatch.setattr("sartor.torch._layout.dense_copy", lambda *_: pytest.fail("copied"))
    model, make_batch = cnn()
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        compiled(model)(make_batch(4, 20)).sum().backward()
    images = [x for x in saved if x.shape[:2] == (4, 16)]
    assert images and all(x.is_contiguous(memory_format=torch.channels_last) for x in images)
    assert all(x.is_floating_point() for x in saved)


def test_several_forward_passes_before_the_backward_ones():
    model, make_batch = cnn()
    batches, outcomes = [make_batch(4, 32) for _ in range(3)], []
    for module, wrap in ((model, compiled), (copy.deepcopy(model), lambda m: m)):
        losses = [wrap(module)(x).square().sum() for x in batches]
        first = torch.autograd.grad(losses[0], list(module.parameters()), retain_graph=True)
        for loss in losses:
            loss.backward()
        outcomes.append([first, [p.grad for p in module.parameters()]])
    assert_same(*outcomes)


@torch.library.custom_op("sartor_test::flat_product", mutates_args=())
def flat_product(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return (x.view(-1) * y.reshape(-1)).view(x.shape)


flat_product.register_fake(lambda x, _: torch.empty_like(x))


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, gradient):
        return flat_product(context.saved_tensors[0], gradient) * 2


def test_pytorch_sees_saved_activations_in_their_traced_layout():
    def function(x, w):
        return Square.apply(functional.conv2d(x, w))

    assert_same_gradients(function, torch.randn(IMAGE), torch.randn(6, 4, 1, 1), strict=False)


def test_dropout_uses_one_mask_in_both_passes():
    x = torch.ones(4000, requires_grad=True)
    y = compiled(nn.Dropout(0.25))(x)
    y.sum().backward()
    assert torch.equal(x.grad, y) and 0.2 < (y == 0).float().mean() < 0.3


def test_autocast_training():
    with torch.autocast("cpu"):
        assert_same_gradients(nn.Linear(16, 8), torch.randn(4, 16), tolerance=3e-2)
