import numpy as np
import pytest
from onnx import TensorProto
from single_nodes import Given, check_node, node_error, run_reference, run_sartor, single_node
from support import assert_close, make_model, node, normal, run_onnxruntime

import sartor

X = normal(3, 4, 5)


@pytest.mark.parametrize("dtype", ["int16", "int64", "float32", "float64"])
@pytest.mark.parametrize("fixed", ["", "step", "start limit step"])
def test_range_from_constants_and_inputs(dtype, fixed):
    names = ["start", "limit", "step"]
    for bounds in [(2, 31, 3), (5, -6, -2), (4, 4, 1), (9, 0, 2), (0.5, 9.25, 1.5)]:
        values = {name: np.array(b).astype(dtype) for name, b in zip(names, bounds, strict=True)}
        weights = {name: values.pop(name) for name in fixed.split()}
        types = dict.fromkeys(values, ([], dtype))
        model = make_model([node("Range", "start limit step")], types, weights=weights, opset=11)
        (expected,) = run_onnxruntime(model, values)
        assert_close(run_sartor(model, values)[0], expected)
        if not values:
            assert sartor.load(model.SerializeToString()).outputs["y"].shape == expected.shape


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_a_range_up_to_a_size_has_that_size(dtype):
    to = TensorProto.INT32 if dtype == "int32" else TensorProto.FLOAT
    nodes = [node("Size", "x", "n"), node("Cast", "n", "end", to=to), node("Range", "zero end one")]
    weights = {"zero": np.array(0, dtype), "one": np.array(1, dtype)}
    model = make_model(nodes, {"x": ["length"]}, weights=weights)
    assert sartor.load(model.SerializeToString()).outputs["y"].shape == ("length",)
    assert_close(run_sartor(model, {"x": normal(5)})[0], np.arange(5, dtype=dtype))


@pytest.mark.parametrize("shape", [(4, 19), (5, 1), (0, 3)])
def test_eye_like(shape):
    check_node("EyeLike", 9, [normal(*shape)])
    check_node("EyeLike", 9, [normal(*shape)], k=-2, dtype=TensorProto.INT64)
    check_node("EyeLike", 22, [normal(*shape) > 0], k=3, engine=run_reference)


def test_reverse_sequence():
    check_node("ReverseSequence", 10, [X, Given([3, 0, 1, 2])])
    check_node(
        "ReverseSequence", 10, [X[..., 0] > 0, np.int64([4, 2, 3])], time_axis=1, batch_axis=0
    )
    (y,) = run_sartor(*single_node("ReverseSequence", 10, [X[:0], Given([0] * 4)]))
    assert y.shape == (0, 4, 5)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pads_that_a_run_gives(mode):
    operands = [X, Given([2, -1, -2, 1]), Given(7, "float32"), np.int32([-1, 1])]
    check_node("Pad", 19, operands, mode=mode, engine=run_reference)


@pytest.mark.parametrize("pads", [[-5, 0, 0, 4, 0, 0], [0, 3, 0, 0, -6, 0]])
def test_a_crop_may_reach_into_constant_padding(pads):
    for given in [np.int64(pads), Given(pads)]:
        check_node("Pad", 13, [X, given, np.float32(7)], engine=run_reference)


def test_old_versions():
    check_node("Pad", 7, [X], pads=[0, 1, -1, 2, 0, 1], value=2.0)
    check_node("Clip", 7, [X], min=-0.5)
    check_node("DepthToSpace", 7, [normal(2, 8, 3, 1)], blocksize=2)
    check_node("Unsqueeze", 7, [X], axes=[4, 0])
    check_node("Softmax", 7, [X])
    check_node("ThresholdedRelu", 7, [X], alpha=0.5)


def test_sizes_that_a_run_gives():
    check_node("Tile", 13, [X, Given([2, 1, 3])])
    check_node("Trilu", 14, [X, Given(-1)], upper=0)


def test_an_empty_vector_joins_any_rank():
    (y,) = run_sartor(*single_node("Concat", 13, [X, normal(0), X], axis=2))
    assert_close(y, np.concatenate([X, X], 2))


ONE = np.array(1.0)


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("Range", [ONE, ONE, np.array(0.0)], {}, "the step must not be 0, got 0"),
        ("Range", [ONE, ONE, Given(0.0)], {}, "must not be 0, got 0"),
        ("Range", [np.array(1), np.array(5), Given(0)], {}, "must not be 0, got 0"),
        ("Range", [ONE, np.array(1), ONE], {}, "numbers of one type, got float64[] and int64[]"),
        ("Range", [ONE, ONE, np.ones(0)], {}, "the size of a squeezed axis (0) must be 1"),
        ("Range", [ONE, Given(np.inf), ONE], {}, "exceeds 64 bits"),
        ("EyeLike", [X], {}, "the input must have rank 2, got float32[d0, d1, d2]"),
        ("Pad", [X, np.zeros(6, "i8")], {"mode": "symmetric"}, 'wrap, got "symmetric"'),
        ("Pad", [X, Given([-4, 0, 0, 0, 0, 0])], {}, "what is cropped (4) must fit the axis (3)"),
        ("ReverseSequence", [X, Given([1, 4, 1, 1])], {}, "length (4) must fit the time axis (3)"),
        ("ReverseSequence", [X, Given([1, -2, 1, 1])], {}, "lengths must be 0 or more, got -2"),
        ("ReverseSequence", [X, Given([1])], {}, "axis 0 must have size 4, got 1"),
        ("ReverseSequence", [X, Given([1])], {"time_axis": 1}, "either order, got 1 and 1"),
    ],
)
def test_refusals(op, operands, attributes, message):
    assert message in node_error(op, 20, operands, **attributes)
