"""The accuracy of the functions that kernels compute in registers, over all of float32."""

import numpy as np
import pytest
import scipy.special
from support import NARROW_CPU, WIDE_CPU

import sartor

TOLERANCE = 2.4e-7
SMALLEST = np.finfo(np.float32).smallest_subnormal
SPECIAL = np.float32([0, SMALLEST, 1e-38, 0.5, 1, 1.5, 2, 3, 2**24 - 1, 2**24, 3e38, np.inf])
SPECIAL = np.concatenate([SPECIAL, -SPECIAL, np.float32([np.nan])])
EVERY_SIZE = np.arange(0, 2**32, 9973).astype(np.uint32).view(np.float32)

pytestmark = pytest.mark.parametrize("cpu", ["native", NARROW_CPU, WIDE_CPU])


def check(ours, exact, cpu, *arrays, tolerance=TOLERANCE):
    graph = sartor.Graph()
    graph.output("y", ours(*(graph.input(f"x{i}", a.shape) for i, a in enumerate(arrays))))
    actual = sartor.compile(graph, cpu=cpu).run({f"x{i}": a for i, a in enumerate(arrays)})["y"]
    with np.errstate(all="ignore"):
        expected = exact(*(a.astype(np.float64) for a in arrays))
        expected = np.where(np.isinf(rounded := expected.astype(np.float32)), rounded, expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=SMALLEST)
    np.testing.assert_array_equal(
        np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0])
    )


@pytest.mark.parametrize("name", ["log", "sin", "cos"])
def test_one_operand(name, cpu):
    quarter_turns = np.arange(700_000) * (np.pi / 2)
    x = np.concatenate([quarter_turns, np.linspace(0, 7, 100_000)]).astype(np.float32)
    check(getattr(sartor, name), getattr(np, name), cpu, np.concatenate([SPECIAL, EVERY_SIZE, x]))


def test_exp_keeps_subnormal_results(cpu):
    near_the_ends = np.concatenate([np.linspace(-106, -85, 200_000), np.linspace(88, 89, 9999)])
    check(sartor.exp, np.exp, cpu, np.concatenate([SPECIAL, EVERY_SIZE, np.float32(near_the_ends)]))


def test_one_plus_erf_keeps_its_negative_tail(cpu):
    x = np.float32(np.linspace(-9, 6, 300_001))
    x = np.concatenate([x, SPECIAL, EVERY_SIZE[abs(EVERY_SIZE) < 9], np.float32([-11, 11])])
    graph = sartor.Graph()
    graph.output("y", 1 + sartor.erf(graph.input("x", x.shape)))
    actual = sartor.compile(graph, cpu=cpu).run({"x": x})["y"]
    expected = scipy.special.erfc(-np.float64(x))
    tolerance = 5e-7 * (1 + np.nan_to_num(x).clip(-11, 0) ** 2)
    assert np.isclose(actual, expected, rtol=tolerance, atol=SMALLEST, equal_nan=True).all()


def test_gelu_keeps_its_negative_tail(cpu):
    def with_tanh(x):
        return x * scipy.special.expit((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3))

    # Both magnify the rounding of their argument up to 150 times.
    x = np.float32(np.linspace(-9, 9, 9999))
    check(sartor.gelu, lambda x: x * scipy.special.ndtr(x), cpu, x * 1.4, tolerance=5e-5)
    check(lambda x: sartor.gelu(x, "tanh"), with_tanh, cpu, x, tolerance=5e-5)


def test_softmax_keeps_subnormal_results(cpu):
    x = np.float32([np.zeros(9999), np.linspace(-110, -80, 9999)]).T.copy()
    check(
        sartor.softmax,
        lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
        cpu,
        x,
        tolerance=3e-6,
    )


@pytest.mark.parametrize("name", ["power", "arctan2"])
def test_two_operands(name, cpu):
    ours, exact = getattr(sartor, name), getattr(np, name)
    check(ours, exact, cpu, SPECIAL[:, None], SPECIAL)
    moderate = np.random.default_rng(0).normal(0, 3, (2, len(EVERY_SIZE))).astype(np.float32)
    x = np.concatenate([EVERY_SIZE, moderate[0], 1 + moderate[0] / 1000, moderate[0]])
    y = np.concatenate([moderate[1], moderate[1], moderate[1] * 9000, np.rint(moderate[1] * 9)])
    check(ours, exact, cpu, x, y)


@pytest.mark.parametrize("exponent", [0, 0.5, -0.5, -1, -2, 3, 4, 8, -8, 9, 1.5, np.inf, np.nan])
def test_power_by_a_number(exponent, cpu):
    def exact(x):
        return np.float_power(x, np.full_like(x, exponent))

    check(lambda x: x**exponent, exact, cpu, np.concatenate([SPECIAL, EVERY_SIZE[::7]]))


def test_power_is_exact_where_it_can_be(cpu):
    x, y = np.float32(np.meshgrid(np.arange(-10, 11), np.arange(8)))
    check(sartor.power, np.power, cpu, x, y, tolerance=0)
