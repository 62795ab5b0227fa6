import numpy as np
import pytest
from single_nodes import Given, check_node, node_error, run_sartor, single_node
from support import assert_close, normal

SCORES = normal(3, 5, 2)
LABELS = np.int32([[0, 4], [-100, 2], [2, 1]])
WEIGHTS = abs(normal(5))
LIKELIHOOD = "NegativeLogLikelihoodLoss"


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_losses_at_symbolic_sizes(reduction, weights):
    operands = [SCORES, Given(LABELS, "int64"), weights][: 2 if weights is None else 3]
    attributes = {"reduction": reduction, "ignore_index": -100}
    check_node(LIKELIHOOD, 13, operands, **attributes)
    check_node("SoftmaxCrossEntropyLoss", 12, operands, 2, **attributes)


def test_an_ignored_sample_may_be_impossible():
    operands = [np.float32([[-np.inf, 0], [-1, -2]]), Given([2**31 - 1, 1], "int32")]
    (loss,) = run_sartor(*single_node(LIKELIHOOD, 12, operands, ignore_index=2**31 - 1))
    assert_close(loss, np.float32(2))


def test_the_loss_of_no_samples():
    operands = [SCORES[:0], Given(LABELS[:0])]
    assert run_sartor(*single_node(LIKELIHOOD, 22, operands, reduction="sum")) == [0]


@pytest.mark.parametrize(
    ("operands", "attributes", "message"),
    [
        ([SCORES, Given(LABELS)], {}, "index -100 is out of range for an axis of size 5"),
        ([SCORES, Given(LABELS[:1] * 0)], {}, "axis 0 must have size 3, got 1"),
        ([SCORES, LABELS[0]], {}, "the labels: expected the shape [d0, d2], got int32[2]"),
        ([SCORES, SCORES], {}, "the labels must be integers, got float32[3, 5, 2]"),
        ([SCORES, LABELS * 0, normal(6)], {}, "axis 0 must have size 5, got 6"),
        ([WEIGHTS, LABELS], {}, "floats of rank 2 or more, got float32[d0]"),
        ([SCORES, LABELS], {"reduction": "max"}, 'none, sum, mean, got "max"'),
    ],
)
def test_refusals(operands, attributes, message):
    assert message in node_error(LIKELIHOOD, 22, operands, **attributes)
