"""Ops that only move or fill in data."""

from sweep.operands import IMAGE, MAP, MATRIX, TOKENS, N, count, data, integers, ints, scalar
from sweep.problems import Case, node

HEADS = data(4, 12 * N, 12, 64)

CASES: dict[str, Case] = {
    "Identity": node("Identity", MATRIX),
    "Reshape": node("Reshape", MATRIX, ints(-1, 64)),
    "Transpose 2-D": node("Transpose", MATRIX),
    "Transpose to NHWC": node("Transpose", MAP, perm=[0, 2, 3, 1]),
    "Transpose to NCHW": node("Transpose", data(1, 8 * N, 80, 64), perm=[0, 3, 1, 2]),
    "Transpose RGB to NHWC": node("Transpose", IMAGE, perm=[0, 2, 3, 1]),
    "Transpose RGB to NCHW": node("Transpose", data(1, 32 * N, 320, 3), perm=[0, 3, 1, 2]),
    "Transpose heads": node("Transpose", HEADS, perm=[0, 2, 1, 3]),
    "Transpose keys": node("Transpose", HEADS, perm=[0, 2, 3, 1]),
    "Transpose rows of 2": node("Transpose", data(40 * N, 500, 2), perm=[1, 0, 2]),
    "Concat first": node("Concat", MATRIX, MATRIX, axis=0),
    "Concat middle": node("Concat", MAP, MAP, axis=1),
    "Concat last": node("Concat", TOKENS, TOKENS, axis=2),
    "Concat rows of 2": node("Concat", *[data(10_000 * N, 2)] * 2, axis=1),
    "Concat 40 columns": node("Concat", *[data(1000 * N, 1)] * 40, axis=1),
    "Split first": node("Split", MATRIX, results=2, num_outputs=2, axis=0),
    "Split middle": node("Split", MAP, results=2, num_outputs=2, axis=1),
    "Split last": node("Split", TOKENS, results=3, num_outputs=3, axis=2),
    "Split rows of 4": node("Split", data(5000 * N, 4), results=4, num_outputs=4, axis=1),
    "Slice window": node("Slice", MAP, ints(1, 4), ints(-1, -4), ints(2, 3)),
    "Slice step 2": node("Slice", MAP, ints(0, 0), ints(80, 80), ints(2, 3), ints(2, 2)),
    "Slice reversed": node("Slice", MATRIX, ints(-1), ints(-1000), ints(1), ints(-1)),
    "Pad constant": node("Pad", MAP, ints(0, 0, 1, 1, 0, 0, 1, 1)),
    "Pad reflect": node("Pad", MAP, ints(0, 0, 3, 3, 0, 0, 3, 3), mode="reflect"),
    "Pad edge": node("Pad", MAP, ints(0, 0, 1, 1, 0, 0, 1, 1), mode="edge"),
    "Tile": node("Tile", data(20 * N, 200), ints(4, 3)),
    "Expand": node("Expand", data(76 * N, 1), ints(1, 640)),
    "Trilu": node("Trilu", data(3 * N, 128, 128)),
    "DepthToSpace": node("DepthToSpace", MAP, blocksize=2, mode="CRD"),
    "SpaceToDepth": node("SpaceToDepth", MAP, blocksize=2),
    "ReverseSequence": node("ReverseSequence", data(50, 4 * N, 256), integers(1, 51, 4 * N)),
    "Range": node("Range", scalar(0, "int64"), count(30_000 * N), scalar(1, "int64")),
}
