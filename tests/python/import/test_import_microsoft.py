"""ONNX Runtime's own ops, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from microsoft_nodes import check, mild, model_of
from single_nodes import Given, run_sartor
from support import assert_close, integers, normal, run_onnxruntime

import sartor

X, WIDTH, HEADS = normal(2, 5, 32), 32, 2
CODES = integers("uint8", 2, 6, 7, 8)
ANGLES = normal(20, 8)
ROTARY = [np.cos(ANGLES), np.sin(ANGLES)]
FLAGS = np.int32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])


def affine(scale, zero_point):
    return [np.float32(scale), np.uint8(zero_point)]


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
        ("MatMulInteger16", [integers("int16", 2, 3, 5) // 4, integers("int16", 5, 4) // 4], {}),
        ("TransposeMatMul", [X, normal(2, 5, 7)], {"transA": 1, "alpha": 0.5}),
        ("DynamicQuantizeMatMul", [X, mild(32, 9), normal(9), None, normal(9)], {}),
    ],
)
def test_op(op, operands, attributes):
    check(op, operands, **attributes)


@pytest.mark.parametrize(
    "scales",
    [(normal(7), np.float32(0.1)), (normal(7, 1), normal(7)), (normal(7), normal(7, 1))],
    ids=["columns", "rows and columns", "swapped"],
)
def test_matmul_integer_to_float_scales(scales):
    check("MatMulIntegerToFloat", [CODES[0, 0], mild(8, 7), *scales, np.uint8(77)])


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [1, 0, 0, 1]},
        {"count_include_pad": 1},
        {"count_include_pad": 1, "pads": [1, 0, 2, 1]},
        {"count_include_pad": 1, "auto_pad": "VALID"},
        {"count_include_pad": 1, "auto_pad": "SAME_UPPER"},
    ],
    ids=str,
)
def test_qlinear_average_pool_with_ceil_mode(attributes, channels_last):
    operands = [CODES, *affine(0.11, 20), *affine(0.13, 3)]
    attributes = attributes | {"kernel_shape": [3, 2], "strides": [3, 2], "ceil_mode": 1}
    check("QLinearAveragePool", operands, channels_last=channels_last, **attributes)


@pytest.mark.parametrize("has_segments", [False, True])
def test_quantized_embed_layer_normalization(has_segments):
    tables = [
        np.uint8(normal(*shape) * 30 + 128) for shape in [(20, 8), (9, 8), (2, 8), (8,), (8,)]
    ]
    scales, points = (
        list(np.float32([0.1, 0.2, 0.3, 0.02, 0.01])),
        list(np.uint8([120, 9, 77, 60, 130])),
    )
    if not has_segments:
        tables[2] = scales[2] = points[2] = None
    segments, mask = Given(FLAGS) if has_segments else None, Given(np.sort(FLAGS)[:, ::-1])
    check(
        "QEmbedLayerNormalization",
        [np.int32(normal(2, 5) ** 2) % 20, segments, *tables, mask, *scales, *points],
        2,
    )


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        (None, []),
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("HardSwish", []),
        ("LeakyRelu", [0.3]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.1, 0.4]),
    ],
)
def test_fused_conv(activation, parameters):
    operands = [normal(2, 4, 7, 6), normal(6, 2, 3, 3) / 3, normal(6), Given(normal(2, 6, 4, 6))]
    attributes = {"activation": activation, "activation_params": parameters or None}
    check("FusedConv", operands, group=2, pads=[1] * 4, strides=[2, 1], **attributes)


@pytest.mark.parametrize(
    "activation",
    [
        "Relu",
        "Tanh",
        "Sigmoid",
        "Softplus",
        "Softsign",
        "LeakyRelu",
        "Elu",
        "Celu",
        "Selu",
        "ThresholdedRelu",
        "HardSigmoid",
        "ScaledTanh",
        "ParametricSoftplus",
    ],
)
def test_fused_gemm(activation):
    parameters = {"activation_alpha": 0.3, "activation_beta": 0.6, "activation_gamma": 2.0}
    check(
        "FusedGemm",
        [normal(6, 3), normal(5, 6), normal(5)],
        transA=1,
        transB=1,
        alpha=0.5,
        beta=2.0,
        activation=activation,
        **parameters,
    )


def test_word_conv_embedding():
    words = np.int32([[1, 2, 3, 4, 5], [3, 0, 0, 0, 0], [2, 5, 1, 0, 0]])
    weights = [normal(7, 1, 2, 3) / 2, normal(7), normal(6, 3)]
    check(
        "WordConvEmbedding",
        [words, *weights],
        embedding_size=7,
        conv_window_size=2,
        char_embedding_size=3,
    )
    # ONNX Runtime leaves the result for an empty word unwritten.
    assert not run_sartor(*model_of("WordConvEmbedding", [words * 0, *weights]))[0].any()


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


@pytest.mark.parametrize("groups", ["permuted", "uneven", "given"])
def test_matmul_n_bits_with_group_indices(groups):
    indices = np.int32(np.argsort(normal(64)) // 16 if groups != "uneven" else normal(64) > 0)
    operands = [normal(3, 64), integers("uint8", 9, 4, 8), normal(9, 4)]

    def model(points):
        given = Given(indices) if groups == "given" else indices
        return model_of("MatMulNBits", [*operands, points, given], K=64, N=9, block_size=16)

    packed = integers("uint8", 9, 2)
    real = np.float32(np.stack([packed & 15, packed >> 4], -1).reshape(9, 4))
    # ONNX Runtime ignores packed zero points here, so it gets the same ones as floats.
    for ours, theirs in [(None, None), (real, real), (packed, real)]:
        assert_close(
            run_sartor(*model(ours))[0], run_onnxruntime(*model(theirs))[0], 1e-5, cancels=True
        )


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize(("depth", "columns"), [(64, 5), (21, 7)])
def test_matmul_bnb4(quant_type, depth, columns):
    codes, scales = integers("uint8", -(-depth * columns // 2)), normal(-(-depth * columns // 32))
    attributes = {"K": depth, "N": columns, "block_size": 32, "quant_type": quant_type}
    check("MatMulBnb4", [normal(2, 3, depth), Given(codes), scales], **attributes)
    # ONNX Runtime's own results for transB=0 are garbage, so it only gives the weights.
    eye, x = np.eye(depth, dtype=np.float32), normal(3, columns)
    (weights,) = run_onnxruntime(*model_of("MatMulBnb4", [eye, codes, scales], **attributes))
    (actual,) = run_sartor(*model_of("MatMulBnb4", [x, codes, scales], transB=0, **attributes))
    assert_close(actual, x @ weights.T, 1e-5, cancels=True)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("op", ["MatMulBnb4", "MatMulNBits"])
def test_weights_stay_compressed(op, device, tmp_path):
    depth, columns = 512, 517
    weights, scales = integers("uint8", columns, depth // 64, 32), normal(columns * depth // 64)
    operands = [weights, scales, None, np.int32(np.argsort(normal(depth)) // 64)]
    attributes = {"K": depth, "N": columns, "block_size": 64}
    if op == "MatMulBnb4":
        operands, attributes = [weights.ravel(), scales], attributes | {"quant_type": 1}
    model, _ = model_of(op, [normal(1, depth), *operands], **attributes)
    program = sartor.compile(sartor.load(model.SerializeToString()), device=device)
    for rows in [1, 9]:
        inputs = {"x0": normal(rows, depth)}
        assert_close(
            program.run(inputs)["y0"], run_onnxruntime(model, inputs)[0], 1e-5, cancels=True
        )
    program.save(tmp_path / "model.sartor")
    assert (tmp_path / "model.sartor").stat().st_size < depth * columns * 2


def test_gather_block_quantized_floats():
    table = normal(9, 32).astype(ml_dtypes.float8_e4m3fn)
    for scales, block in [(normal(9, 2), 16), (normal(1, 1), 0)]:
        model, inputs = model_of(
            "GatherBlockQuantized", [np.int64([8, -1]), table, scales], block_size=block
        )
        model.graph.node[0].input[:2] = ["x1", "x0"]
        assert_close(run_sartor(model, inputs)[0], run_onnxruntime(model, inputs)[0])


@pytest.mark.parametrize("is_packed", [False, True])
def test_gather_block_quantized(is_packed):
    table = (
        integers("uint8", 9, 32) if is_packed else integers("int8", 9, 64).astype(ml_dtypes.int4)
    )
    model, inputs = model_of(
        "GatherBlockQuantized",
        [np.int64([[8, 0, 9], [-2, 3, -10]]), table, normal(9, 4)],
        block_size=16,
    )
    model.graph.node[0].input[:2] = ["x1", "x0"]
    assert_close(run_sartor(model, inputs)[0], run_onnxruntime(model, inputs)[0])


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
            [X, integers("uint8", 4, 1, 16), normal(4), None, np.ones(32, np.int32)],
            {"K": 32, "N": 4, "block_size": 32},
            "index",
        ),
        (
            "MatMulNBits",
            [X, integers("uint8", 4, 1, 8), normal(4)],
            {"K": 32, "N": 4, "block_size": 32},
            "32",
        ),
        ("FusedConv", [X, normal(2, 5, 3)], {"activation": "Clip"}, "needs 1 parameters"),
        ("FusedGemm", [X[0], normal(32, 3)], {"activation": "Sin"}, "activation must be one of"),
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
