import numpy as np
import pytest
from single_nodes import (
    Given,
    check_node,
    floats,
    node_error,
    run_reference,
    run_sartor,
    single_node,
)
from support import integers, normal

IMAGE = normal(2, 3, 7, 6)


@pytest.mark.parametrize("order", [0, 1])
def test_indices_of_a_max_pool(order):
    steps = {"kernel_shape": [2, 3, 2], "strides": [1, 2, 2], "pads": [1, 1, 0, 0, 1, 1]}
    check_node("MaxPool", 12, [integers("int8", 2, 3, 4, 5, 6)], 2, storage_order=order, **steps)


def test_overhang_of_an_average_pool():
    """It does not count as padding."""
    options = {"kernel_shape": [3], "strides": [3], "ceil_mode": 1, "count_include_pad": 1}
    check_node("AveragePool", 19, [normal(1, 2, 7)], pads=[1, 0], **options)
    check_node("AveragePool", 19, [normal(1, 2, 7)], dilations=[2], **options)


def test_pools_by_norm():
    check_node("LpPool", 7, [IMAGE], kernel_shape=[2, 3], p=1, auto_pad="SAME_LOWER")
    check_node("GlobalLpPool", 7, [IMAGE], p=3)


def test_unpooling():
    places = Given([[[0, 3, 4], [7, 9, 11]]])
    check_node(
        "MaxUnpool", 9, [normal(1, 2, 3), places], kernel_shape=[3], strides=[2], pads=[1, 0]
    )
    assert "6" in node_error("MaxUnpool", 9, [normal(1, 2, 3), places, [1, 2, 3]], kernel_shape=[1])


def test_transposed_convolution_to_a_shape():
    weights = normal(3, 2, 3, 3)
    check_node("ConvTranspose", 11, [IMAGE, weights], strides=[2, 2], output_shape=[12, 14])


def test_deformable_convolution_along_a_line():
    operands = [floats(1, 2, 4, 8)[None, None], floats(1, 10)[None, None]]
    offsets = floats(0.5, -1.5, 0, 0, 0.25, 0.5).reshape(1, 2, 3)
    (y,) = run_sartor(*single_node("DeformConv", 19, [*operands, offsets]))
    assert y.tolist() == [[[1.5 + 20, 0.5 + 50, 4 + 40]]]


@pytest.mark.parametrize("length", [0, 2])
def test_causal_convolution_of_a_short_chunk(length):
    operands = [normal(2, 4, length), normal(4, 1, 3), None, Given(normal(2, 4, 4))]
    check_node(
        "CausalConvWithState", 29, operands, 2, dilation=2, activation="silu", engine=run_reference
    )


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("Conv", [normal(1, 3, 2, 2)], {"kernel_shape": [2, 3]}, "kernel_shape (3) must equal"),
        ("ConvTranspose", [normal(3, 1, 2, 2)], {"output_shape": [9]}, "must have 2 entries"),
        ("MaxPool", [], {"kernel_shape": [2, 2], "storage_order": 2}, "storage_order must be"),
        ("GlobalLpPool", [], {"p": 0}, "p must be 1 or more, got 0"),
        ("MaxUnpool", [np.zeros(IMAGE.shape, int)], {"kernel_shape": [2]}, "must have 2 entries"),
        ("CausalConvWithState", [normal(3, 1, 2)], {}, "data and weights of rank 3"),
    ],
)
def test_bad_windows(op, operands, attributes, message):
    assert message in node_error(op, 29, [IMAGE, *operands], **attributes)
