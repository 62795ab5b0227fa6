"""ONNX leaves the numbers open, so these test their distribution and when they repeat."""

from statistics import NormalDist

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import assert_close, make_model, node, normal

import sartor

COUNT = 20_000
# A share of COUNT samples strays this far with a chance below one in a million.
SAMPLING_ERROR = 0.02
LEVELS = np.linspace(0.05, 0.95, 19)


def program_of(nodes, inputs, outputs=("y",), weights=None, opset=20, **options):
    model = make_model(nodes, inputs, outputs, weights, opset)
    return sartor.compile(sartor.load(model.SerializeToString()), **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("op", "attributes", "quantile"),
    [
        ("RandomUniform", {"low": -1.0, "high": 3.0}, lambda level: level * 4 - 1),
        ("RandomNormal", {"mean": 2.0, "scale": 3.0}, NormalDist(2, 3).inv_cdf),
    ],
)
def test_distributions(op, attributes, quantile, dtype):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [
        node(op, "", "y", shape=[2, COUNT // 2], dtype=code, seed=1.0, **attributes),
        node(f"{op}Like", "x", "z", seed=2.0, **attributes),
    ]
    program = program_of(nodes, {"x": ([2, "n"], dtype)}, "yz", opset=7)
    for values in program.run({"x": np.zeros((2, COUNT // 2), dtype)}).values():
        assert (values.dtype, values.shape) == (dtype, (2, COUNT // 2))
        shares = [np.mean(values < quantile(level)) for level in LEVELS]
        np.testing.assert_allclose(shares, LEVELS, atol=SAMPLING_ERROR)
        assert abs(np.corrcoef(values)[0, 1]) < 0.05


def test_half_floats_stay_below_the_upper_bound():
    nodes = [node("RandomUniform", "", shape=[COUNT], dtype=TensorProto.BFLOAT16, seed=1.0)]
    y = program_of(nodes, {}, opset=22).run({})["y"]
    assert y.dtype.name == "bfloat16"
    assert y.astype(np.float32).max() == 1 - 2**-8


def test_a_seed_repeats_the_runs_of_a_program():
    def runs(options, **seed):
        program = program_of([node("RandomUniform", "", shape=[9], **seed)], {}, **options)
        return np.array([program.run({})["y"] for _ in range(3)])

    seeded = runs({}, seed=5.0)
    assert len(np.unique(seeded)) == seeded.size
    np.testing.assert_array_equal(runs({"device": "reference"}, seed=5.0), seeded)
    assert not np.isin(runs({}, seed=5.5), seeded).any()
    assert not np.array_equal(runs({}), runs({}))


def test_each_iteration_draws_afresh():
    body = helper.make_graph(
        [node("Identity", "go", "again"), node("RandomNormal", "", "drawn", shape=[3], seed=1.0)],
        "body",
        [
            helper.make_tensor_value_info("i", TensorProto.INT64, []),
            helper.make_tensor_value_info("go", TensorProto.BOOL, []),
        ],
        [
            helper.make_tensor_value_info("again", TensorProto.BOOL, []),
            helper.make_tensor_value_info("drawn", TensorProto.FLOAT, [3]),
        ],
    )
    program = program_of(
        [node("Loop", "four yes", body=body)], {}, weights={"four": 4, "yes": True}
    )
    assert len(np.unique(program.run({})["y"])) == 12


def test_bernoulli():
    p = np.repeat(np.float32([[0], [0.3], [1]]), COUNT, 1)
    program = program_of([node("Bernoulli", "p", dtype=TensorProto.INT8)], {"p": [3, "n"]})
    y = program.run({"p": p})["y"]
    assert y.dtype == np.int8
    assert y.mean(1).tolist() == [0, pytest.approx(0.3, abs=SAMPLING_ERROR), 1]


def test_multinomial():
    shares = np.float32([[0.1, 0.6, 0.3], [0.5, 0.25, 0.25]])
    program = program_of([node("Multinomial", "x", sample_size=COUNT)], {"x": ["n", "m"]}, opset=7)
    y = program.run({"x": np.log(shares) + 100})["y"]
    assert (y.dtype, y.shape) == (np.int32, (2, COUNT))
    np.testing.assert_allclose([np.bincount(row) / COUNT for row in y], shares, atol=SAMPLING_ERROR)


@pytest.mark.parametrize(("training", "share"), [(True, 0.75), (False, 1)])
def test_dropout_follows_the_run(training, share):
    inputs = {"x": ["n"], "ratio": [], "training": ([], "bool")}
    program = program_of([node("Dropout", "x ratio training", "y m", seed=3)], inputs, "ym")
    x = normal(COUNT)
    y, mask = program.run(
        {"x": x, "ratio": np.array(0.25, np.float32), "training": np.array(training)}
    ).values()
    assert mask.mean() == pytest.approx(share, abs=SAMPLING_ERROR * training)
    assert_close(y, x * mask / np.float32(share))


def test_the_oldest_dropout_has_a_mask_of_floats():
    x = normal(4)
    program = program_of([node("Dropout", "x", "y m", ratio=0.3)], {"x": [4]}, "ym", opset=7)
    for actual, expected in zip(program.run({"x": x}).values(), [x, np.ones_like(x)], strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize(
    ("bad_node", "message"),
    [
        (node("Dropout", "x one yes"), "the ratio must be from 0 to below 1, got 1"),
        (node("Multinomial", "one"), "must have rank 2, got float32[]"),
        (node("Multinomial", "x", dtype=1), "int32 or int64, got float32"),
        (node("Multinomial", "x", sample_size=-1), "0 or more, got -1"),
        (node("RandomNormal", "", shape=[2**40, 2**40]), "exceeds 64 bits"),
    ],
)
def test_refusals(bad_node, message):
    with pytest.raises(sartor.Error) as caught:
        program_of([bad_node], {"x": [2, 2]}, weights={"one": np.float32(1), "yes": True})
    assert message in str(caught.value)
