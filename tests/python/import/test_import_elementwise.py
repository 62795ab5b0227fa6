import numpy as np
import pytest
from single_nodes import Given, check_node, node_error, run_reference, run_sartor, single_node
from support import assert_close, normal

import sartor

X = normal(3, 19)
WHOLE = np.arange(-9, 10)


@pytest.mark.parametrize("exponent", [np.int64(3), Given([[0], [1], [11]], "int32")])
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32"])
def test_pow_by_integers(dtype, exponent):
    check_node("Pow", 12, [WHOLE[4:-4].astype(dtype), exponent])


def test_pow_of_integers_by_floats_and_by_negative_numbers():
    check_node("Pow", 15, [np.int32([0, 1, 8, 81]), np.float32(0.5)])
    check_node("Pow", 15, [np.int64([-2, -1, 1, 2]), Given([[-1], [-2]], "int64")])


def test_pow_keeps_what_the_bases_type_would_round_away():
    check_node("Pow", 15, [np.float32([-1, 1]), np.int64(2**24 + 1)])
    (y,) = run_sartor(*single_node("Pow", 15, [np.int64([3]), Given(39, "uint8")]))
    assert y.tolist() == [3**39]


def test_a_square_stays_in_the_bases_type():
    model, _ = single_node("Pow", 15, [X, np.int64(2)])
    assert "float64" not in str(sartor.load(model.SerializeToString()))


def test_erf_of_integers():
    (y,) = run_sartor(*single_node("Erf", 9, [np.int32([-9, -1, 0, 1, 9])]))
    assert_close(y, np.int32([-1, 0, 0, 0, 1]))


@pytest.mark.parametrize("op", ["Log1p", "Expm1"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_smallest_numbers_and_their_signs_survive(op, dtype):
    x = np.array([0, -0.0, 1e-30, np.finfo(dtype).smallest_subnormal], dtype)
    assert run_sartor(*single_node(op, 29, [x]))[0].tobytes() == x.tobytes()


@pytest.mark.parametrize("x", [X, X[:0], WHOLE.astype("int8"), abs(WHOLE).astype("uint32")])
def test_shrink(x):
    check_node("Shrink", 9, [x], lambd=1.5, bias=0.75)


def test_gated_activations():
    value = Given(normal(3, 19))
    check_node("GeGLU", 29, [X, value], approximate="tanh", engine=run_reference)
    check_node("SwiGLU", 28, [X, value], alpha=1.5, engine=run_reference)


@pytest.mark.parametrize(
    ("op", "opset", "operands", "attributes", "message"),
    [
        ("SwiGLU", 28, [X, normal(1, 19)], {}, "axis 0 must have size 3, got 1"),
        ("GeGLU", 29, [X, X.astype("f8")], {}, "must hold float32, got float64[3, 19]"),
        ("Celu", 12, [X], {"alpha": 0.0}, "alpha must not be 0"),
        ("Pow", 15, [X, X > 0], {}, "expected numbers, got float32[d0, d1] and bool[3, 19]"),
        ("Mean", 13, [X, X.astype("f8")], {}, "expected float32, got float64"),
    ],
)
def test_refusals(op, opset, operands, attributes, message):
    assert message in node_error(op, opset, operands, **attributes)
