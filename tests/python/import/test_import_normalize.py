import numpy as np
import pytest
from single_nodes import check_node, node_error, run_reference, run_sartor, single_node
from support import assert_close, normal

X = normal(4, 6, 5)


def statistics(*shape, dtype="float32"):
    return [normal(*shape, dtype=dtype) ** power for power in (1, 1, 1, 2)]


def test_batch_normalization_of_each_element():
    check_node("BatchNormalization", 7, [X, *statistics(6, 5)], spatial=0)


def test_batch_normalization_of_one_channel():
    check_node("BatchNormalization", 9, [normal(7), *statistics(1)], engine=run_one_channel)


def run_one_channel(model, inputs):
    scale, bias, mean, variance = (np.frombuffer(t.raw_data, "f4") for t in model.graph.initializer)
    return [(inputs["x0"] - mean) / np.sqrt(variance + 1e-5) * scale + bias]


def test_batch_normalization_in_training():
    scale, bias, mean, variance = given = statistics(6)
    y, *rest = run_sartor(*single_node("BatchNormalization", 9, [X, *given], 5, momentum=0.75))
    centre, spread = X.mean((0, 2)), X.var((0, 2))
    assert_close(
        y,
        (X - centre[:, None]) * (scale / np.sqrt(spread + 1e-5))[:, None] + bias[:, None],
        cancels=True,
    )
    expected = [0.75 * mean + 0.25 * centre, 0.75 * variance + 0.25 * spread, centre, spread]
    assert_close(np.array(rest), np.array(expected), cancels=True)


def test_batch_normalization_of_mixed_types():
    operands = [X, *statistics(6, dtype="float64")]
    check_node("BatchNormalization", 15, operands, engine=run_reference)


def test_group_normalization_with_a_scale_for_each_group():
    check_node("GroupNormalization", 18, [X, normal(2), normal(2)], num_groups=2)


def test_a_wide_stash_keeps_a_small_variance():
    x = X + 1e5
    (y,) = run_sartor(*single_node("LayerNormalization", 17, [x, np.ones(5, "f4")], stash_type=11))
    wide = x.astype(np.float64)
    centred = wide - wide.mean(-1, keepdims=True)
    assert_close(y, np.float32(centred / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)), cancels=True)


def test_rms_normalization_has_the_type_of_its_scale():
    scale = normal(5, dtype="float64")
    (y,) = run_sartor(*single_node("RMSNormalization", 23, [X, scale]))
    assert_close(y, X / np.sqrt((X**2).mean(-1, keepdims=True) + 1e-5) * scale)


def test_other_norms():
    check_node("LRN", 7, [normal(2, 7, 3, 4)], size=3, alpha=0.5, beta=0.4, bias=2.0)
    check_node("LpNormalization", 7, [X], axis=1, p=1)
    check_node("MeanVarianceNormalization", 9, [X], axes=[0, 2])


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "message"),
    [
        ("BatchNormalization", statistics(6), {"outputs": 3}, "expected 1 outputs at most"),
        ("GroupNormalization", [normal(6), normal(6)], {"num_groups": 2}, "(6) must be 2"),
        ("GroupNormalization", [normal(6), normal(6)], {"num_groups": 0}, "1 or more, got 0"),
        ("LayerNormalization", [normal(5)], {"stash_type": 7}, "a float type, got int64"),
    ],
)
def test_bad_norms(op, operands, attributes, message):
    assert message in node_error(op, 18, [X, *operands], **attributes)
