"""Calls that no OpInfo makes, for test_opinfo.py: arithmetic, reductions, losses and attention."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import randn
from torch.nn import functional

aten, prims = torch.ops.aten, torch.ops.prims
Calls = Iterator[Callable[[], Any]]
EXTREMES = [math.nan, -math.inf, -1e30, -100, -20.5, -2, -1, -0.5, -1e-20, -0.0]
EXTREMES += [-x for x in EXTREMES[1:]]


def ops(names: str) -> list[Any]:
    return [getattr(aten, name) for name in names.split()]


def complex_randn(*shape: int) -> torch.Tensor:
    return randn(shape, dtype=torch.complex64)


def case_unary_extremes() -> Calls:
    for op in ops(
        """abs acos acosh angle asin asinh atan atanh ceil celu cosh digamma elu erf erfc erfinv
        exp exp2 expm1 floor frac hardshrink hardsigmoid hardtanh isfinite isinf isnan isneginf
        isposinf leaky_relu lgamma log log10 log1p log2 log_sigmoid logit mish nan_to_num
        reciprocal relu relu6 round rsqrt selu sigmoid sign signbit silu sinh softplus softshrink
        special_entr special_ndtr sqrt tanh trunc"""
    ):
        # A quotient shows the relative error of each element, whatever the others' sizes.
        x = torch.tensor(EXTREMES)
        yield partial(relative_to, op, x, op(x).double().abs().clamp(1, 1e38).nan_to_num(1).float())


def relative_to(op: Any, x: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    return op(x) / scale


def case_special_tails() -> Calls:
    for op, x in [
        (aten.erfc, torch.linspace(0, 9, 91)),
        (aten.erfinv, 1 - torch.logspace(-7, -0.1, 30)),
        (aten.erfinv, torch.logspace(-20, -1, 20)),
        (aten.lgamma, torch.logspace(0.4, 30, 30)),
    ]:
        yield partial(relative_to, op, x, op(x))


def case_binary_extremes() -> Calls:
    values = [x for x in EXTREMES if not 1e3 < abs(x) < math.inf and not 0 < abs(x) < 1e-3]
    x = torch.tensor(values)
    for op in ops(
        """atan2 clamp_max clamp_min copysign div eq floor_divide fmax fmin fmod ge heaviside hypot
        isclose logaddexp logaddexp2 logical_xor maximum minimum ne remainder special_xlog1py
        xlogy"""
    ):
        yield partial(op, x[:, None], x)
    yield partial(aten.pow, x[:, None], torch.tensor([-math.inf, -2, -0.5, 0, 1, 1.5, 3, math.nan]))
    for exponent in (-2, -1, 0, 1, 2, 3, 2.5):
        yield partial(aten.pow, x, exponent)


def case_reduced_extremes() -> Calls:
    inf, nan = math.inf, math.nan
    x = torch.tensor(
        [[1, nan, 3, nan], [-inf] * 4, [inf, 1, inf, -inf], [2, 2, 1, 1], [inf, 0, 1, 2]]
    )
    for op in ops(
        """_safe_softmax amax amin argmax argmin cummax cummin cumsum log_softmax logcumsumexp
        logsumexp max min nanmean nansum prod softmax var"""
    ):
        yield partial(op, x, [1] if op in (aten.var, aten.nansum, aten.nanmean) else 1)
    for order in (0, 1, 2, 3, -1, inf, -inf):
        yield partial(aten.linalg_vector_norm, x, order, [1])
    yield partial(aten.sum, torch.ones(256, dtype=torch.bool), dtype=torch.bool)
    yield partial(aten.any.dims, randn(2, 3), [])


def case_type_promotion() -> Calls:
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int64, torch.float16, torch.float64]
    tensors = [torch.tensor([0, 1.5, 3, 100]).to(dtype) for dtype in dtypes]
    others = [*tensors[1::2], tensors[3][2], tensors[5][1], True, 3, -2, 1.5]
    for op, x, y in itertools.product((torch.mul, torch.lt), tensors, others):
        yield partial(op, x, y)


def case_in_place_arithmetic() -> Calls:
    yield partial(aten.add_, randn(2, 3), randn(3, dtype=torch.float64), alpha=2)
    yield partial(aten.lt_, randn(2, 3), randn(3))
    yield partial(aten.addcmul_, randn(2, 3), randn(3), randn(2, 1), value=0.5)
    yield partial(aten.__ixor__, torch.tensor([1, 6]), 3)
    yield partial(torch.add, randn(3), randn(3), out=torch.zeros(3))


def case_aliases() -> Calls:
    for op in ops(
        """absolute arccos arccosh arcsin arcsinh arctan arctanh fix negative special_digamma
        special_erf special_erfc special_erfinv special_exp2 special_expit special_expm1
        special_gammaln special_log1p special_logit special_psi special_round special_sinc"""
    ):
        yield partial(op, torch.tensor([-0.75, 0.25, 0.6, 1.5]))
    for op in ops(
        """arctan2 divide ger greater greater_equal less less_equal linalg_matmul multiply not_equal
        special_xlogy subtract true_divide"""
    ):
        yield partial(op, torch.tensor([1.0, 2, 3]), torch.tensor([3.0, 2, 0.5]))
    for op in ops("__and__ __lshift__ __or__ __rshift__ __xor__"):
        yield partial(op, torch.tensor([5, -6, 7]), torch.tensor([1, 2, 3]))
    for op in ops("det inverse slogdet"):
        yield partial(op, randn(2, 3, 3))
    for op in ops("frobenius_norm special_log_softmax special_logsumexp special_softmax"):
        yield partial(op, randn(2, 3), 1)
    yield partial(aten.clip, randn(5), -0.5, 0.5)
    yield partial(aten.matrix_power, randn(3, 3), 5)
    yield partial(aten.norm, randn(2, 3), 3, [1], True)
    yield partial(aten._efficientzerotensor, [2, 3])


def case_prims() -> Calls:
    x, y = randn(2, 4), randn(2, 4)
    for op in (prims.add, prims.div, prims.mul, prims.sub):
        yield partial(op, x, y)
    for op in (prims.amax, prims.amin, prims.sum):
        yield partial(op, x, [1])
    yield partial(prims.var, x, [1], 0.5)
    yield partial(prims.div, torch.tensor([7, -7]), torch.tensor([2, 2]))
    yield partial(prims.where, x > 0, x, y)
    yield partial(prims.convert_element_type, x, torch.float16)
    yield partial(prims.fft_r2c, x, dim=[1], onesided=True)
    yield partial(prims.fft_c2c, complex_randn(2, 4), dim=[0, 1], forward=False)
    yield partial(prims.fft_c2r, complex_randn(2, 4), dim=[1], last_dim_size=7)
    place = {"dtype": torch.float32, "device": x.device}
    yield partial(prims.uniform, [3], low=1, high=2, stride=[1], **place)
    yield partial(prims.normal, [3], mean=1, std=2, requires_grad=False, **place)
    yield partial(
        prims.iota, 4, start=9, step=-2, dtype=torch.int32, device=x.device, requires_grad=False
    )


def case_creation() -> Calls:
    windows = ops("bartlett_window blackman_window hamming_window hann_window")
    for op, length, is_periodic in itertools.product(windows, (0, 1, 8), (False, True)):
        yield partial(op, length, is_periodic)
    yield partial(aten.hamming_window, 5, True, 0.6, 0.3)
    for op, length in itertools.product(ops("fft_fftfreq fft_rfftfreq"), (4, 5)):
        yield partial(op, length, 0.1)
    yield partial(aten.arange, 0.1, 1, 0.3)
    yield partial(aten.arange, 0, 64, 2.0)
    yield partial(aten.rand, [2, 3])
    yield partial(aten.rand_like, randn(2, 3))
    yield partial(aten.randperm, 5)


def case_complex_numbers() -> Calls:
    z = complex_randn(3, 3)
    yield partial(lambda x: torch.exp(1j * x) * (2 - 0.5j), randn(4))
    yield partial(lambda a, b: (a * b.conj() / (a + 1)).sum(0), z, complex_randn(3))
    yield partial(lambda a: a.conj().imag, z)
    yield partial(aten._neg_view, randn(4))
    yield partial(aten.conj, z)

    def write_parts(a: torch.Tensor, pairs: torch.Tensor) -> Any:
        a, pairs = a.clone(), pairs.clone()
        a.real.mul_(2)
        a.imag.add_(1)
        torch.view_as_real(a)[0].neg_()
        torch.view_as_complex(pairs).mul_(1j)
        return a, pairs

    yield partial(write_parts, z, randn(3, 2))
    for mode in ("reflect", "constant", "replicate", "circular"):
        yield partial(
            aten.stft.center, randn(2, 40), 8, 3, 6, randn(6), True, mode, True, None, True
        )
    yield partial(
        torch.istft, complex_randn(2, 9, 7), 16, 4, window=torch.hann_window(16), length=21
    )


def case_matmuls() -> Calls:
    codes = torch.randint(-128, 128, (32, 32), dtype=torch.int8)
    yield partial(aten._int_mm, codes, codes[:, :8].contiguous())
    yield partial(aten._weight_int8pack_mm, randn(3, 32), codes, torch.rand(32) / 100)
    ends = torch.tensor([4, 4, 12], dtype=torch.int32)
    yield partial(aten._grouped_mm, randn(12, 8), randn(3, 8, 4), ends)
    yield partial(aten._euclidean_dist, randn(3, 4), randn(5, 4))
    yield partial(torch.einsum, "...i, ij -> j", randn(2, 3, 4), randn(4, 5))
    yield partial(torch.einsum, "bA,ab", randn(2, 3), randn(4, 2))
    yield partial(
        lambda a: torch.linalg.inv_ex(a).info, torch.tensor([[[1.0, 2], [2, 4]], [[1, 0], [0, 1]]])
    )


def case_losses() -> Calls:
    x, labels = randn(2, 3, 4, 2), torch.randint(3, (2, 4, 2))
    yield partial(aten.nll_loss2d, x, labels, torch.rand(3), 1, 2)
    yield partial(aten.l1_loss, x, randn(2))
    yield partial(aten.nll_loss, x[:, :, 0, 0], labels[:, 0, 0])
    for weight, smoothing, target in itertools.product(
        (None, torch.rand(3)), (0, 0.2), (labels, x.softmax(1), torch.ones_like(labels))
    ):
        yield partial(
            functional.cross_entropy,
            x,
            target,
            weight,
            label_smoothing=smoothing,
            ignore_index=-100 if target.is_floating_point() else 1,
        )


def case_norms() -> Calls:
    for dim in (0, 1, 2, -1):
        v = randn(2, 3, 4)
        yield partial(aten.norm_except_dim, v, 2, dim)
        yield partial(aten._weight_norm, v, torch.rand_like(aten.norm_except_dim(v, 2, dim)), dim)
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        yield partial(functional.rms_norm, randn(2, 4, dtype=dtype) / 3000, [4])
    yield partial(aten._fused_rms_norm, randn(2, 3, 4), [3, 4], randn(3, 4), 1e-3)

    def with_statistics(op: Any, options: Any, x: torch.Tensor, *vectors: torch.Tensor) -> Any:
        scale, bias, mean, variance = (vector.clone() for vector in vectors)
        return op(x, scale, bias, mean, variance, *options), mean, variance

    for op, options in [
        (aten.batch_norm, (True, 0.3, 1e-3, False)),
        (aten.instance_norm, (True, 0.3, 1e-3, False)),
        (aten._batch_norm_no_update, (0.3, 1e-3)),
        (aten._batch_norm_with_update, (0.3, 1e-3)),
        (aten._batch_norm_with_update_functional, (0.3, 1e-3)),
        (aten._native_batch_norm_legit_functional, (True, 0.3, 1e-3)),
        (aten._native_batch_norm_legit_no_training, (0.3, 1e-3)),
    ]:
        yield partial(with_statistics, op, options, randn(2, 3, 4), *torch.rand(4, 3))


def case_attention() -> Calls:
    attend = functional.scaled_dot_product_attention
    q, k, v = randn(2, 4, 3, 8), randn(2, 4, 5, 8), randn(2, 4, 5, 8)
    hidden = torch.zeros(3, 5)
    hidden[0], hidden[1, 2:] = -math.inf, -math.inf
    for scale in (0.0, -0.5, 2.0):
        yield partial(attend, q, k, v, scale=scale)
    for mask in (hidden, hidden == 0, hidden.nan_to_num()):
        yield partial(attend, q, k, v, mask)
    yield partial(attend, q[0, 0], k[0, 0], v[0, 0], is_causal=True)
    yield partial(attend, q[:1, :1], k, v[0])
    yield partial(attend, q, k[:, :2], v[:, :2], enable_gqa=True)
    yield partial(aten._scaled_dot_product_attention_math, q, k, v, hidden)
    yield partial(aten._scaled_dot_product_flash_attention_for_cpu, q, k, v, attn_mask=hidden)


def case_transformer_layers() -> Calls:
    x = randn(2, 3, 8)
    projections = [randn(24, 8) / 3, randn(24), randn(8, 8) / 3, randn(8)]
    padding = torch.tensor([[False, False, True], [False] * 3])
    causal = torch.ones(3, 3, dtype=torch.bool).triu(1)
    masks = [(None, None), (padding, 1), (causal, 0), (causal.expand(2, 2, 3, 3).float() * -9, 2)]
    for (mask, kind), flag in zip(masks, (False, True, True, False), strict=True):
        inputs = x, randn(2, 3, 8), randn(2, 3, 8)
        yield partial(
            aten._native_multi_head_attention, *inputs, 8, 2, *projections, mask, True, flag, kind
        )
        rest = [*randn(4, 8), randn(16, 8), randn(16), randn(8, 16), randn(8), mask, kind]
        yield partial(
            aten._transformer_encoder_layer_fwd, x, 8, 2, *projections, flag, kind == 1, 1e-5, *rest
        )


def case_random() -> Calls:
    for rate, is_training in itertools.product((0.0, 0.5, 1.0), (False, True)):
        yield partial(aten.native_dropout, randn(4), rate, is_training)
    yield partial(aten.rrelu_with_noise_functional, randn(4), randn(4))
    yield partial(aten.normal_functional, randn(4))


def case_attention_gradients() -> Calls:
    gradient, *operands = randn(4, 2, 2, 5, 8)
    for is_causal in (False, True):
        results = aten._scaled_dot_product_flash_attention_for_cpu(*operands, 0, is_causal)
        backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
        yield partial(backward, gradient, *operands, *results, 0, is_causal)


def case_older_names() -> Calls:
    yield partial(aten.frobenius_norm, randn(3, 4), [0, 1])
    yield partial(aten.slogdet, randn(2, 3, 3))
