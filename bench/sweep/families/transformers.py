"""Attention, and the fused ops of ONNX Runtime's optimiser."""

import numpy as np

from sweep.operands import TOKENS, N, Operand, data, flags, indices, weights
from sweep.problems import Case, node

QUERIES, KEYS = data(1, 12, 25 * N, 64), data(1, 12, 256, 64)
CACHE = data(1, 4, 100 * N, 64)
ANGLES = weights(512, 32)
PACKED = data(N, 64, 512)


def lengths(offset: int, *shape: int) -> Operand:
    return Operand(lambda _, n: np.full(shape, 100 * n + offset, np.int32))


CASES: dict[str, Case] = {
    "Attention": node("Attention", QUERIES, KEYS, KEYS),
    "Attention causal": node("Attention", *[data(N, 4, 128, 64)] * 3, is_causal=1),
    "Attention masked": node("Attention", QUERIES, KEYS, KEYS, flags(25 * N, 256)),
    "Attention decode step": node("Attention", data(1, 12, 1, 64), CACHE, CACHE),
    "RotaryEmbedding": node("RotaryEmbedding", QUERIES, ANGLES, ANGLES, indices(512, 1, 25 * N)),
    "MultiHeadAttention": node("com.microsoft.MultiHeadAttention", *[PACKED] * 3, num_heads=8),
    "GroupQueryAttention": node(
        "com.microsoft.GroupQueryAttention",
        *(data(1, 1, 768), data(1, 1, 256), data(1, 1, 256), CACHE, CACHE),
        *(lengths(0, 1), lengths(1)),
        results=3,
        num_heads=12,
        kv_num_heads=4,
    ),
    "SkipLayerNormalization": node(
        "com.microsoft.SkipLayerNormalization", TOKENS, TOKENS, weights(768), weights(768)
    ),
    "BiasGelu": node("com.microsoft.BiasGelu", TOKENS, weights(768)),
    "FastGelu": node("com.microsoft.FastGelu", TOKENS),
    "QuickGelu": node("com.microsoft.QuickGelu", TOKENS),
    "CDist": node("com.microsoft.CDist", data(50 * N, 64), data(256, 64), metric="sqeuclidean"),
}
