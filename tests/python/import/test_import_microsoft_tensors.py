"""ONNX Runtime's ops on tensors, images and tokens, against ONNX Runtime."""

import numpy as np
import pytest
from microsoft_nodes import check, model_of
from single_nodes import Given, run_sartor
from support import integers, normal

import sartor

IMAGE = normal(2, 4, 7, 6)
BOXES = np.float32([[0.1, 0.2, 0.8, 0.9], [0.9, 0.7, -0.2, 1.3], [0, 0, 1, 1]])
CROPS = [IMAGE, Given(BOXES), Given(np.int32([1, 0, 1]))]
MASK = np.int32(normal(2, 4, 7, 6) > -0.7)


def tokens(vocabulary, *shape):
    return np.int64(normal(*shape) * 999) % vocabulary


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        ("ExpandDims", [IMAGE, np.int32(-2)], {}),
        ("ExpandDims", [IMAGE, Given(np.int32(4))], {}),
        ("Pad", [IMAGE, np.int64([0, 0, 1, 2, 0, 1, -1, 3]), np.float32([2.5])], {}),
        ("Pad", [IMAGE, Given(np.int64([[0, 0, 1, 2, 0, 0, 2, 3]]))], {"mode": "reflect"}),
        ("Range", [np.array(2, np.int32), Given(np.int32(9))], {}),
        ("Range", [np.float32([2]), Given(np.float32([-1])), np.float32([-0.75])], {}),
        ("Unique", [np.float32([2, 1, np.nan, 1, 3, 2, np.nan])], {"outputs": 3}),
        ("GatherND", [IMAGE, Given(np.int32([[1, 2], [0, 3]]))], {}),
        ("Trilu", [IMAGE], {}),
        ("Trilu", [IMAGE, Given(np.int64(-1))], {"upper": 0}),
        ("Inverse", [normal(2, 3, 3) + 4 * np.eye(3, dtype=np.float32)], {}),
        ("UnfoldTensor", [IMAGE], {"size": 4}),
        ("UnfoldTensor", [IMAGE], {"size": 3, "step": 2, "dim": 2}),
        ("CDist", [normal(5, 3), normal(4, 3)], {"metric": "sqeuclidean"}),
        ("CDist", [np.float64(normal(5, 3)), np.float64(normal(4, 3))], {"metric": "euclidean"}),
        ("GridSample", [IMAGE, Given(normal(2, 3, 5, 2))], {}),
        (
            "GridSample",
            [IMAGE, Given(normal(2, 3, 5, 2))],
            {"mode": "nearest", "padding_mode": "reflection", "align_corners": 1},
        ),
        ("GridSample", [IMAGE, Given(normal(2, 3, 5, 2))], {"mode": "bicubic"}),
        ("CropAndResize", [*CROPS, np.int32([3, 4])], {"extrapolation_value": 5.0}),
        ("CropAndResize", [*CROPS, Given(np.int32([1, 3]))], {"mode": "nearest"}),
        (
            "ConvTransposeWithDynamicPads",
            [IMAGE, normal(4, 3, 3, 3), Given(np.int64([1, 0, 2, 1])), normal(6)],
            {"strides": [2, 3], "group": 2, "output_padding": [1, 0]},
        ),
        (
            "NhwcMaxPool",
            [integers("int8", 2, 7, 6, 4)],
            {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 0, 1], "ceil_mode": 1},
        ),
        ("NhwcMaxPool", [integers("uint8", 2, 7, 4)], {"kernel_shape": [2], "dilations": [2]}),
        (
            "MaxpoolWithMask",
            [IMAGE, Given(MASK[:1, :1])],
            {"kernel_shape": [3, 3], "pads": [1] * 4},
        ),
        ("MaxpoolWithMask", [IMAGE, Given(MASK)], {"kernel_shape": [2, 3], "strides": [2, 1]}),
        (
            "MaxpoolWithMask",
            [IMAGE[0], Given(MASK[0] * np.int32([0, 1, 1, 1, 1, 1]))],
            {"kernel_shape": [3]},
        ),
    ],
)
def test_op(op, operands, attributes):
    check(op, operands, **attributes)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64", "float32", "float64"])
def test_murmur_hash(dtype):
    x = normal(3, 7, dtype=dtype) if "float" in dtype else integers(dtype, 3, 7)
    check("MurmurHash3", [x], seed=42, positive=int(dtype.endswith("32")))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("is_ragged", [False, True])
@pytest.mark.parametrize("given", ["", "past offsets", "past end", "segments", "past end segments"])
def test_ngram_hashes(dtype, is_ragged, given):
    shape = (12,) if is_ragged else (3, 6)
    optional = {
        "past": Given(tokens(4, 3, 3), dtype),
        "offsets": np.arange(6, dtype=dtype) * 100,
        "end": np.array(2, dtype),
        "segments": Given(np.cumsum(normal(*shape) > 0.5, -1), np.int32),
    }
    operands = [
        tokens(5, *shape).astype(dtype),
        integers(dtype, 6)[2:],
        np.array([7, 11, 13, 17, 19, 23], dtype),
    ]
    operands += [Given(np.int32([0, 7, 8, 12]))] * is_ragged
    operands += [x if name in given else None for name, x in optional.items()]
    outputs = 2
    if is_ragged and given == "past end segments":
        operands.append(Given(np.int32([[-1, 0, 0], [0, 0, 0], [1, 2, 3]])))
        outputs = 3
    op = "VarlenNGramHashMapping" if is_ragged else "NGramHashMapping"
    check(op, operands, outputs, max_ngram_size=4, n_head_per_ngram=2, pad_id=9, reset_on_eos=1)


@pytest.mark.parametrize(("size", "length"), [(1, 4), (2, 12), (3, 30), (4, 2), (3, 3)])
def test_ngram_repeat_block(size, length):
    check("NGramRepeatBlock", [tokens(3, 4, length), Given(normal(4, 6))], ngram_size=size)


@pytest.mark.parametrize(
    ("current", "predicted"),
    [
        ([2], None),
        ([9], None),
        ([1, 5], None),
        ([2, 5, 3], None),
        ([7, 8], None),
        ([2], [3, 5, 4, 0, 0, 0, 0]),
        ([2], [3, 5, 6, 5, 7, 8, 1]),
    ],
)
def test_bifurcation_detector(current, predicted):
    source = np.int64([1, 5, 3, 5, 6, 5, 7, 8])
    operands = [
        source,
        Given(np.int64(current)),
        Given(np.int64(2)),
        predicted and Given(np.int64(predicted)),
    ]
    check("BifurcationDetector", operands, 2, min_ngram_size=1, max_ngram_size=3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (6, 1), (7, 19), (1, 9, 4)])
def test_dynamic_time_warping(shape):
    check("DynamicTimeWarping", [normal(*shape)])
    check("DynamicTimeWarping", [np.float32(tokens(2, *shape))])


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("CDist", [normal(2, 3), normal(2, 3)], {"metric": "cosine"}, "metric must be one of"),
        ("UnfoldTensor", [IMAGE], {"size": 9}, r"size \(9\) must fit the axis \(6\)"),
        ("MurmurHash3", [integers("int8", 3)], {}, "expected numbers of 32 or 64 bits"),
    ],
)
def test_refusals(op, operands, attributes, message):
    with pytest.raises(sartor.Error, match=message):
        run_sartor(*model_of(op, operands, **attributes))
