"""Reductions, prefix scans, softmaxes, norms and losses."""

import sartor
from sweep.operands import MAP, MATRIX, TOKENS, N, data, floats, indices, ints, scalar, weights
from sweep.problems import Case, built, like_numpy, node

CHANNELS = weights(64)
CLASS_MAP = data(1, 21, 13 * N, 128)
NARROW = data(10_000 * N, 4)

CASES: dict[str, Case] = {
    "ReduceSum leading": node("ReduceSum", MATRIX, ints(0)),
    "ReduceMean middle": node("ReduceMean", TOKENS, ints(1)),
    "ReduceMax channels": node("ReduceMax", MAP, ints(1)),
    "ReduceSum last": node("ReduceSum", MATRIX, ints(1)),
    "ReduceMax last": node("ReduceMax", MATRIX, ints(1)),
    "ReduceSum rows of 4": node("ReduceSum", NARROW, ints(1)),
    "ReduceSum columns of 4": node("ReduceSum", NARROW, ints(0)),
    "ReduceSum all": node("ReduceSum", MATRIX),
    "ReduceMax all": node("ReduceMax", MATRIX),
    "ReduceL2": node("ReduceL2", MATRIX, ints(1)),
    "ReduceLogSumExp": node("ReduceLogSumExp", MATRIX, ints(1)),
    "ArgMax last": node("ArgMax", MATRIX, axis=1),
    "ArgMax channels": node("ArgMax", CLASS_MAP, axis=1),
    "ArgMax of one row": node("ArgMax", data(1, 15_000 * N), axis=1),
    "CumSum last": node("CumSum", MATRIX, scalar(1, "int64")),
    "CumSum first": node("CumSum", MATRIX, scalar(0, "int64")),
    "CumSum of one row": node("CumSum", data(20_000 * N), scalar(0, "int64")),
    "Softmax last": node("Softmax", data(12, 20 * N, 197)),
    "Softmax channels": node("Softmax", CLASS_MAP, axis=1),
    "Softmax rows of 4": node("Softmax", data(5000 * N, 4)),
    "Softmax of one row": node("Softmax", data(1, 15_000 * N)),
    "LogSoftmax last": node("LogSoftmax", MATRIX),
    "Hardmax": node("Hardmax", MATRIX),
    "LayerNorm": node("LayerNormalization", TOKENS, weights(768), weights(768)),
    "RMSNorm": node("RMSNormalization", TOKENS, weights(768)),
    "InstanceNorm": node("InstanceNormalization", MAP, CHANNELS, CHANNELS),
    "GroupNorm": node("GroupNormalization", MAP, CHANNELS, CHANNELS, num_groups=8),
    "BatchNorm": node("BatchNormalization", MAP, *[CHANNELS] * 3, floats(*[2] * 64)),
    "LpNormalization": node("LpNormalization", MATRIX),
    "LRN": node("LRN", MAP, size=5),
    "SoftmaxCrossEntropyLoss": node("SoftmaxCrossEntropyLoss", MATRIX, indices(640, 76 * N)),
    "var": like_numpy("var", MATRIX, axis=0),
    "cummax": built(lambda x: sartor.cummax(x, 1), lambda jax, x: jax.lax.cummax(x, 1), MATRIX),
    "logcumsumexp": built(
        lambda x: sartor.logcumsumexp(x, 1), lambda jax, x: jax.lax.cumlogsumexp(x, 1), MATRIX
    ),
}
