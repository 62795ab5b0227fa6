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


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sin", "cos"])
def test_float64(name, cpu):
    every_size = np.random.default_rng(0).integers(0, 2**64, 100_000, np.uint64).view(np.float64)
    ranges = [np.linspace(-limit, limit, 100_001) for limit in (2, 20, 750)]
    x = np.concatenate([SPECIAL, [5e-324], every_size, *ranges, np.arange(700_000) * (np.pi / 2)])
    graph = sartor.Graph()
    graph.output("y", getattr(sartor, name)(graph.input("x", x.shape, "float64")))
    actual = sartor.compile(graph, cpu=cpu).run({"x": x})["y"]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.longdouble)).astype(np.float64)
    np.testing.assert_allclose(actual, expected, rtol=7e-16, atol=5e-324)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_integer_quotients_through_floats_are_exact(dtype, cpu):
    limits, random = np.iinfo(dtype), np.random.default_rng(0)
    spread = random.integers(limits.min, limits.max, 300) >> random.integers(0, limits.bits, 300)
    x = np.r_[spread, limits.min, limits.min + 1, limits.max - 1, limits.max, 1, -1].astype(dtype)
    a, b = x[:, None], x[x != 0]
    graph = sartor.Graph()
    operands = graph.input("a", a.shape, dtype), graph.input("b", b.shape, dtype)
    graph.output("y", sartor.truncate_divide(*operands))
    wide = a.astype(np.int64)
    expected = ((wide - np.fmod(wide, b)) // b).astype(dtype)
    np.testing.assert_array_equal(
        sartor.compile(graph, cpu=cpu).run({"a": a, "b": b})["y"], expected
    )


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_powers_of_64_bits_wrap(dtype, cpu):
    random = np.random.default_rng(0)
    base = np.r_[-4:5, random.integers(-(2**63), 2**63, 40)].astype(dtype)
    exponent = (random.integers(0, 2**64, 64, np.uint64) >> np.arange(64, dtype=np.uint64)).astype(
        dtype
    )
    exponent = np.append(exponent[exponent >= 0], np.array([0, 2**14, 2**15, 3 * 2**14], dtype))
    graph = sartor.Graph()
    graph.output("y", graph.input("a", [49, 1], dtype) ** graph.input("b", exponent.shape, dtype))
    actual = sartor.compile(graph, cpu=cpu).run({"a": base[:, None], "b": exponent})["y"]
    expected = [[pow(int(a), int(b), 2**64) for b in exponent] for a in base]
    assert actual.view(np.uint64).tolist() == expected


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
