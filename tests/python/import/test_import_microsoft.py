"""ONNX Runtime's own ops, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from single_nodes import Given, run_sartor, single_node
from support import assert_close, integers, normal, run_onnxruntime

import sartor

X, WIDTH, HEADS = normal(2, 5, 32), 32, 2
CODES = integers("uint8", 2, 6, 7, 8)
ANGLES = normal(20, 8)
ROTARY = [np.cos(ANGLES), np.sin(ANGLES)]
FLAGS = np.int32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])


def model_of(op, operands, outputs=1, domain="com.microsoft", **attributes):
    model, inputs = single_node(op, 20, operands, outputs, domain=domain, **attributes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, inputs


def check(*arguments, tolerance=1e-5, compared=None, **attributes):
    """Codes may differ by a step, where a float before them rounds another way."""
    model, inputs = model_of(*arguments, **attributes)
    if compared:
        kept = [model.graph.output[i] for i in compared]
        model.graph.node[0].output[:] = [
            name if i in compared else "" for i, name in enumerate(model.graph.node[0].output)
        ]
        del model.graph.output[:]
        model.graph.output.extend(kept)
    for actual, expected in zip(
        run_sartor(model, inputs), run_onnxruntime(model, inputs), strict=True
    ):
        if expected.dtype.itemsize > 1:
            assert_close(actual, expected, tolerance)
        else:
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            assert (
                np.abs(np.int32(actual) - expected).max() <= 1
                and (actual != expected).mean() < 0.02
            )


def affine(scale, zero_point):
    return [np.float32(scale), np.uint8(zero_point)]


def mild(*shape):
    """int8 weights with which ONNX Runtime cannot saturate."""
    return integers("int8", *shape) // 2


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, normal(WIDTH)], {}),
        ("FastGelu", [X], {}),
        ("FastGelu", [X, normal(WIDTH)], {}),
        ("QuickGelu", [X], {"alpha": 1.3}),
        ("FusedMatMul", [X, normal(2, 7, 32)], {"transB": 1, "alpha": 0.5}),
        (
            "FusedMatMul",
            [X, normal(3, 5, 2)],
            {"transA": 1, "transB": 1, "transBatchA": 1, "transBatchB": 1},
        ),
        (
            "SimplifiedLayerNormalization",
            [X, normal(WIDTH)],
            {"domain": "", "epsilon": 0.1, "outputs": 2},
        ),
        ("SkipLayerNormalization", [X, Given(normal(5, 32)), normal(WIDTH)], {}),
        (
            "SkipLayerNormalization",
            [X, Given(X * X), *normal(3, WIDTH)],
            {"epsilon": 0.1, "outputs": 4, "compared": [0, 3]},
        ),
        (
            "SkipSimplifiedLayerNormalization",
            [X, Given(X * X), *normal(2, WIDTH)],
            {"epsilon": 0.1, "outputs": 4, "compared": [0, 3]},
        ),
        ("RotaryEmbedding", [X, Given(np.int64([3])), *ROTARY], {}),
        (
            "RotaryEmbedding",
            [X.reshape(2, 1, 5, 32), Given(np.int64(FLAGS) * 7), *ROTARY],
            {"interleaved": 1, "rotary_embedding_dim": 16, "num_heads": 1},
        ),
        (
            "QLinearAdd",
            [CODES, *affine(0.11, 9), Given(CODES[0, 0]), *affine(0.23, 200), *affine(0.37, 99)],
            {},
        ),
        (
            "QLinearMul",
            [CODES, *affine(0.11, 9), Given(CODES[0, 0]), *affine(0.23, 200), *affine(5.1, 199)],
            {},
        ),
        ("QLinearSigmoid", [CODES, *affine(0.05, 120), *affine(1 / 256, 0)], {}),
        ("QLinearLeakyRelu", [CODES, *affine(0.05, 120), *affine(0.037, 50)], {"alpha": 0.3}),
        (
            "QLinearSoftmax",
            [CODES, *affine(0.02, 120), *affine(1 / 256, 0)],
            {"opset": 13, "axis": 1},
        ),
        (
            "QLinearAveragePool",
            [CODES, *affine(0.11, 120), *affine(0.07, 128)],
            {"kernel_shape": [3, 3], "pads": [1] * 4, "channels_last": 1},
        ),
        ("QLinearGlobalAveragePool", [CODES, *affine(0.11, 120), *affine(0.03, 128)], {}),
        (
            "QLinearWhere",
            [
                CODES > 99,
                Given(CODES),
                *affine(0.11, 9),
                Given(CODES[::-1]),
                *affine(0.23, 200),
                *affine(0.37, 99),
            ],
            {},
        ),
        (
            "QLinearConv",
            [
                CODES,
                *affine(0.11, 120),
                mild(5, 8, 3, 3),
                np.float32(0.01),
                np.int8(0),
                *affine(0.7, 128),
                np.int32(normal(5) * 999),
            ],
            {"channels_last": 1, "pads": [1] * 4},
        ),
        (
            "QGemm",
            [
                CODES[0, 0],
                *affine(0.11, 120),
                mild(9, 8),
                normal(9) ** 2,
                np.zeros(9, np.int8),
                np.int32(normal(9) * 999),
            ],
            {"transB": 1, "alpha": 0.5},
        ),
        (
            "QGemm",
            [
                CODES[0, 0],
                *affine(0.11, 120),
                mild(7, 9),
                np.float32(0.01),
                np.int8(3),
                None,
                *affine(0.2, 128),
            ],
            {"transA": 1},
        ),
        (
            "MatMulIntegerToFloat",
            [CODES, mild(8, 9), np.float32(0.1), normal(9), np.uint8(77), np.int8(2), normal(9)],
            {},
        ),
        ("DynamicQuantizeMatMul", [X, mild(32, 9), normal(9), None, normal(9)], {}),
    ],
)
def test_op(op, operands, attributes):
    check(op, operands, **attributes)


def test_qlinear_concat_and_mean():
    parts = [Given(CODES), *affine(0.11, 9), Given(CODES[:, :2]), *affine(0.23, 200)]
    check("QLinearConcat", [np.array(0.37, np.float32), np.uint8(99), *parts], axis=1)
    # ONNX Runtime has no kernel for this one.
    (mean,) = run_sartor(
        *model_of(
            "QLinearReduceMean", [CODES, *affine(0.11, 9), *affine(0.13, 3)], axes=[1], keepdims=0
        )
    )
    assert_close(mean, np.uint8(np.rint((CODES - 9.0).mean(1) * 0.11 / 0.13) + 3))


@pytest.mark.parametrize("with_positions", [False, True])
def test_embed_layer_normalization(with_positions):
    ids, positions = np.int32(normal(2, 5) ** 2), Given(FLAGS * 3) if with_positions else None
    tables = [normal(20, WIDTH), normal(9, WIDTH), normal(2, WIDTH)]
    check(
        "EmbedLayerNormalization",
        [ids, Given(FLAGS), *tables, *normal(2, WIDTH), Given(np.sort(FLAGS)[:, ::-1]), positions],
        3,
    )


@pytest.mark.parametrize(
    ("bits", "block", "depth"), [(4, 32, 96), (4, 16, 40), (8, 32, 64), (2, 16, 64), (4, 64, 512)]
)
@pytest.mark.parametrize("zero", [None, "packed", "real"])
def test_matmul_n_bits(bits, block, depth, zero):
    columns, blocks = 130, -(-depth // block)
    points = {
        None: None,
        "packed": integers("uint8", columns, -(-blocks * bits // 8)),
        "real": normal(columns, blocks) + 2,
    }[zero]
    if zero == "real" and bits != 4:
        points = None  # ONNX Runtime has those for four bits alone.
    operands = [
        normal(2, 3, depth),
        integers("uint8", columns, blocks, block * bits // 8),
        normal(columns * blocks),
        points,
        None,
        normal(columns),
    ]
    check("MatMulNBits", operands, K=depth, N=columns, bits=bits, block_size=block)
    check(
        "MatMulNBits",
        [normal(1, depth), Given(operands[1]) if depth == 40 else operands[1], *operands[2:]],
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
    )


@pytest.mark.parametrize("is_packed", [False, True])
def test_gather_block_quantized(is_packed):
    table = (
        integers("uint8", 9, 32) if is_packed else integers("int8", 9, 64).astype(ml_dtypes.int4)
    )
    model, inputs = model_of(
        "GatherBlockQuantized", [np.int64([[8, 0], [-2, 3]]), table, normal(9, 4)], block_size=16
    )
    model.graph.node[0].input[:2] = ["x1", "x0"]
    assert_close(run_sartor(model, inputs)[0], run_onnxruntime(model, inputs)[0])


MASKS = [
    None,
    np.int32([3, 5]),
    np.int32([3, 5, 1, 2]),
    FLAGS,
    np.int32(normal(2, 5, 5) > -1) | np.eye(5, dtype=np.int32),
]


@pytest.mark.parametrize("mask", MASKS, ids=["none", "lengths", "bounds", "flags", "square"])
def test_attention(mask):
    operands = [
        X,
        normal(WIDTH, 80) / 6,
        normal(80),
        None if mask is None else Given(mask),
        None,
        Given(normal(1, HEADS, 5, 5)),
    ]
    check("Attention", operands, num_heads=HEADS, qkv_hidden_sizes=[32, 32, 16], scale=0.3)


def test_attention_with_a_past():
    past, mask = (
        Given(normal(2, 2, HEADS, 3, 16)),
        Given(np.hstack([FLAGS[:, :3], np.ones_like(FLAGS)])),
    )
    check(
        "Attention",
        [X, normal(WIDTH, 96) / 6, normal(96), mask, past],
        2,
        num_heads=HEADS,
        unidirectional=1,
    )
    operands = [
        integers("uint8", 2, 5, 32),
        mild(32, 96),
        normal(96),
        np.float32(0.01),
        np.float32(0.01),
        mask,
        np.uint8(120),
        np.int8(0),
        past,
    ]
    check("QAttention", operands, 2, num_heads=HEADS, unidirectional=1)


@pytest.mark.parametrize("mask", [None, np.int32([3, 5]), FLAGS], ids=["none", "lengths", "flags"])
def test_multi_head_attention(mask):
    mask = None if mask is None else Given(mask)
    check(
        "MultiHeadAttention",
        [
            X[:, :3],
            Given(X * 0.5),
            Given(normal(2, 5, 8)),
            normal(72),
            mask,
            Given(normal(2, 1, 3, 5)),
        ],
        num_heads=HEADS,
    )
    past = [Given(normal(2, HEADS, 3, 16)) for _ in "kv"]
    new = [Given(normal(2, 2, WIDTH)) for _ in "kv"]
    check(
        "MultiHeadAttention",
        [X[:, :2], *new, normal(96), mask, None, *past],
        3,
        num_heads=HEADS,
        unidirectional=1,
    )


def test_multi_head_attention_on_packed_heads():
    q, k, v = normal(3, 2, 5, HEADS, 16)
    flat = [x.reshape(2, 5, WIDTH) for x in (q, k, v)]
    (expected,) = run_onnxruntime(
        *model_of("MultiHeadAttention", [flat[0], *map(Given, flat[1:])], num_heads=HEADS)
    )
    by_heads = [Given(x.swapaxes(1, 2)) for x in (k, v)]
    for operands in (
        [np.stack([q, k, v], 3)],
        [flat[0], Given(np.stack([k, v], 3))],
        [flat[0], *by_heads],
    ):
        assert_close(
            run_sartor(*model_of("MultiHeadAttention", operands, num_heads=HEADS))[0],
            expected,
            1e-5,
        )


@pytest.mark.parametrize(
    ("batch", "count", "past", "totals"),
    [(2, 5, 0, [5, 5]), (2, 1, 6, [7, 4]), (1, 3, 4, [7])],
    ids=["prompt", "step", "later prompt"],
)
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1, "scale": 0.1},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0},
        {"local_window_size": 3},
        {"smooth_softmax": 1},
        {"packed": 1},
        {"sink": 1},
    ],
    ids=lambda attributes: " ".join(attributes),
)
def test_group_query_attention(batch, count, past, totals, attributes):
    attributes = dict(attributes)
    operands = [
        normal(batch, count, 4 * 16),
        Given(normal(batch, count, 32)),
        Given(normal(batch, count, 32)),
    ]
    if attributes.pop("packed", 0):
        operands = [normal(batch, count, 8 * 16), None, None]
    is_used = np.arange(past)[:, None] < np.reshape(totals, (-1, 1, 1, 1)) - count
    operands += [Given(normal(batch, 2, past, 16) * is_used) for _ in "kv"]
    operands += [Given(np.int32(totals) - 1), Given(np.array(max(totals), np.int32))]
    operands += ROTARY if attributes.get("do_rotary") else [None, None]
    if attributes.pop("sink", 0):
        operands += [None, Given(normal(1, 4, count, max(totals))), normal(4)]
    check("GroupQueryAttention", operands, 3, num_heads=4, kv_num_heads=2, **attributes)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        (
            "MatMulNBits",
            [X, integers("uint8", 4, 1, 16), normal(4)],
            {"K": 32, "N": 4, "block_size": 32, "bits": 3},
            "bits must be one of",
        ),
        (
            "MatMulNBits",
            [X, integers("uint8", 4, 1, 16), normal(4), None, np.zeros(32, np.int32)],
            {"K": 32, "N": 4, "block_size": 32},
            "expected no input 4",
        ),
        (
            "MatMulNBits",
            [X, integers("uint8", 4, 1, 8), normal(4)],
            {"K": 32, "N": 4, "block_size": 32},
            "32",
        ),
        (
            "Attention",
            [X, normal(WIDTH, 96)],
            {"num_heads": 2, "do_rotary": 1},
            "do_rotary must be",
        ),
        (
            "Attention",
            [X, normal(WIDTH, 96), None, Given(np.int32([1, 2, 3]))],
            {"num_heads": 2},
            r"a mask of lengths \(3\)",
        ),
    ],
)
def test_refusals(op, operands, attributes, message):
    with pytest.raises(sartor.Error, match=message):
        run_sartor(*model_of(op, operands, **attributes))
