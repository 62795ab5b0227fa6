import numpy as np
from mil_programs import Case, case, mb, types
from single_nodes import Given, floats
from support import normal

ROWS, COLUMNS = SHAPE = 6, 8
MASK = normal(*SHAPE) > 0
BITS = MASK.astype(types.np_uint1_dtype)
BY_ROW = normal(ROWS) ** 2
SIZES = np.array(SHAPE, np.uint32)


def codes(bits, signed=False, shape=SHAPE):
    values = (normal(*shape) * 1000).astype(int) % 2**bits - signed * 2 ** (bits - 1)
    name = f"{'int' if signed else 'uint'}{bits}"
    return values.astype(types.nptype_from_builtin(types.string_to_builtin(name)))


def packed(values, bits):
    stream = values.reshape(-1, 1).astype(np.uint8) >> np.arange(bits, dtype=np.uint8) & 1
    return np.packbits(stream, bitorder="little")


def spread(blocks):
    return np.kron(blocks.astype(float), np.ones(np.array(SHAPE) // blocks.shape))


def weights(op, dense, opset, build=None, **arguments):
    """The weights are added to the input."""
    build = build or (lambda: getattr(mb, op)(**arguments))
    return Case(
        op, lambda x: mb.add(x=x, y=build()), lambda x: x + dense, [normal(2, *SHAPE)], opset
    )


def affine(q, scale, zero_point, axis):
    along = [-1, 1] if axis == 0 else [1, -1]
    dense = np.reshape(scale, along) * (q.astype(float) - np.reshape(zero_point, along))
    return weights(
        "constexpr_affine_dequantize",
        dense,
        16,
        quantized_data=q,
        scale=scale,
        zero_point=zero_point,
        axis=axis,
    )


def packed_palette(bits):
    indices, table = codes(bits), normal(2**bits)
    return weights(
        "constexpr_lut_to_dense",
        table[indices],
        16,
        indices=packed(indices, bits),
        lut=table,
        shape=SIZES,
    )


def blockwise(q, blocks, offset=None):
    scale = normal(*blocks)
    dense = spread(scale) * (q - (0.0 if offset is None else spread(offset)))
    return weights("constexpr_blockwise_shift_scale", dense, 18, data=q, scale=scale, offset=offset)


def looked_up(indices, table, vector_axis):
    def vector(i, j):
        block = np.array([i, j]) // (np.array(indices.shape) // table.shape[:2])
        return table[*block, indices[i, j]]

    vectors = np.array(
        [[vector(i, j) for j in range(indices.shape[1])] for i in range(len(indices))]
    )
    return (vectors.swapaxes(1, 2) if vector_axis == 0 else vectors).reshape(SHAPE)


def palette(bits, blocks, vector=1, vector_axis=None):
    indices = codes(
        bits,
        shape=[size // vector if axis == vector_axis else size for axis, size in enumerate(SHAPE)],
    )
    table = normal(*blocks, 2**bits, vector)
    dense = looked_up(indices, table, vector_axis)
    return weights(
        "constexpr_lut_to_dense", dense, 18, indices=indices, lut=table, vector_axis=vector_axis
    )


def quantized_palette():
    indices, table = codes(3), codes(8, True, (2, 1, 8, 1))

    def build():
        lut = mb.constexpr_blockwise_shift_scale(data=table, scale=np.full([1] * 4, 0.25, "f"))
        return mb.constexpr_lut_to_dense(indices=indices, lut=lut)

    return weights("constexpr_lut_to_dense", looked_up(indices, table / 4, None), 18, build)


def sparse(op, dense, **arguments):
    def build():
        mask, values = getattr(mb, op)(**arguments)
        return mb.constexpr_sparse_to_dense(nonzero_data=values, mask=mask)

    return weights(op, dense * MASK, 18, build)


def sparse_blockwise():
    q, scale, offset = codes(4, True), normal(3, 2), codes(4, True, (3, 2))
    dense = spread(scale) * (q - spread(offset))
    return sparse(
        "constexpr_sparse_blockwise_shift_scale",
        dense,
        data_mask=BITS,
        nonzero_data=q[MASK],
        scale=scale,
        offset=offset,
    )


def sparse_palette():
    indices, table = codes(2), normal(2, 1, 4, 1)
    dense = looked_up(indices, table, None)
    return sparse(
        "constexpr_lut_to_sparse",
        dense,
        indices_mask=BITS,
        indices_nonzero_data=indices[MASK],
        lut=table,
    )


def sparse_affine():
    q = codes(8, True)

    def build():
        values = mb.constexpr_affine_dequantize(
            quantized_data=q[MASK], scale=0.5, zero_point=np.int8(3), axis=0
        )
        return mb.constexpr_sparse_to_dense(nonzero_data=values, mask=BITS)

    return weights("constexpr_sparse_to_dense", MASK * (q - 3.0) / 2, 18, build)


DENSE = normal(*SHAPE)
HALVES = DENSE.astype(np.float16)
SCALES, POINTS = floats(0.5, 0.01), np.array([3, 200], np.uint8)

CASES = [
    weights("const", DENSE, 15, val=DENSE),
    weights("constexpr_cast", HALVES, 16, source_val=HALVES, output_dtype="fp32"),
    affine(codes(8), BY_ROW, codes(8, shape=[ROWS]), 0),
    affine(codes(8, True), np.float32(0.5), codes(8, True, [COLUMNS]), 1),
    *(packed_palette(bits) for bits in [1, 2, 4, 6, 8]),
    weights(
        "constexpr_sparse_to_dense",
        DENSE * MASK,
        16,
        nonzero_data=DENSE[MASK],
        mask=packed(MASK, 1),
        shape=SIZES,
    ),
    weights("constexpr_sparse_to_dense", DENSE * MASK, 18, nonzero_data=DENSE[MASK], mask=BITS),
    blockwise(codes(8, True), (ROWS, 1)),
    blockwise(codes(4, True), (ROWS, 2)),
    blockwise(codes(4), (ROWS, 4), codes(4, shape=(ROWS, 4))),
    blockwise(codes(8), (3, 2), normal(3, 2)),
    palette(1, (1, 1)),
    palette(3, (3, 1)),
    palette(6, (2, 2)),
    palette(4, (1, 2), 2, 0),
    palette(2, (3, 1), 4, 1),
    quantized_palette(),
    sparse_blockwise(),
    sparse_palette(),
    sparse_affine(),
    case(
        "quantize",
        lambda x: np.clip(np.rint(x / SCALES) + POINTS, 0, 255).astype(int),
        input=Given(floats([0.25, 0.3], [0.75, 0.6], [-2, -1])),
        scale=SCALES,
        zero_point=POINTS,
        axis=1,
        output_dtype="uint8",
        opset=17,
    ),
    case(
        "dequantize",
        lambda q: (q - POINTS.astype(float)) * SCALES,
        input=Given(codes(8, shape=(4, 2))),
        scale=SCALES,
        zero_point=POINTS,
        axis=1,
        opset=17,
    ),
]
