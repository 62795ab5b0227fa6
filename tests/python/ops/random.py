import math
from statistics import NormalDist

import numpy as np
from harness import Case, Refusal
from support import normal

import sartor as s

# Counters, keys and results from the known-answer file of Philox's authors.
ONES = 2**64 - 1
KNOWN_ANSWERS = [
    ([0, 0, 0], [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([ONES, ONES, ONES], [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x85A308D3_243F6A88, 0x03707344_13198A2E, 0x299F31D0_A4093822],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]
# Its counter carries into the high half after two steps.
STATE = np.array([ONES - 1, 7, 0x1234_5678_9ABC], np.uint64)


def philox(counter, key):
    a, b, c, d = (counter >> shift & 0xFFFFFFFF for shift in range(0, 128, 32))
    for i in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a = (second >> 32 ^ b ^ key + i * 0x9E3779B9) & 0xFFFFFFFF
        c = (first >> 32 ^ d ^ (key >> 32) + i * 0xBB67AE85) & 0xFFFFFFFF
        b, d = second & 0xFFFFFFFF, first & 0xFFFFFFFF
    return a, b, c, d


def bits(state, *shape):
    low, high, key = map(int, state)
    first, count = high << 64 | low, math.prod(shape)
    end = first + -(-count // 4)
    words = [word for counter in range(first, end) for word in philox(counter, key)]
    after = np.array([end & ONES, end >> 64 & ONES, key], np.uint64)
    return np.array(words[:count], np.uint32).reshape(shape), after


def fractions(state, *shape):
    words, after = bits(state, *shape)
    return (words >> 8) / 2**24, after


def long_fractions(state, *shape):
    (high, low), after = bits(state, 2, *shape)
    return (high >> 11) / 2**21 + low / 2**53, after


def uniform(state, x):
    u, after = fractions(state, *x.shape)
    return u * 5 - 2, after


def box_muller(state, x):
    (u, v), after = fractions(state, 2, -(-x.size // 2))
    points = np.sqrt(-2 * np.log1p(-u)) * np.exp(2j * np.pi * v)
    return np.append(points.real, points.imag)[: x.size].reshape(x.shape) * 3 + 1, after


def truncated(state):
    u, after = long_fractions(state, 200)
    curve = NormalDist(1, 3)
    first = curve.cdf(1 - 3 * 0.5)
    return np.array([curve.inv_cdf(first + f * (1 - first)) for f in u]), after


def bernoulli(state, p):
    u, after = fractions(state, *p.shape)
    return u < p, after


def categorical(state, logits):
    u, after = long_fractions(state, len(logits), 40)
    shares = np.cumsum(np.exp(logits), 1)
    return (shares[:, None, :] <= (u * shares[:, -1:])[..., None]).sum(-1), after


def dropout(state, x):
    u, after = fractions(state, *x.shape)
    return x * (u >= 0.25) / 0.75, after


CANCELLING = ("random_normal", "random_uniform")
CASES = [
    Case("random_state", s.random_state, lambda _: np.uint64([0, 0, ONES]), [np.array(-1)]),
    Case(
        "random_bits known answers",
        lambda *states: [s.random_bits(state, [4])[0] for state in states],
        lambda *_: [np.uint32(words) for _, words in KNOWN_ANSWERS],
        [np.array(state, np.uint64) for state, _ in KNOWN_ANSWERS],
    ),
    Case(
        "random_uniform",
        lambda state, x: s.random_uniform(state, x.shape, -2, 3),
        uniform,
        [STATE, normal(3, 25)],
    ),
    Case(
        "random_normal",
        lambda state, x: s.random_normal(state, x.shape, 1, 3),
        box_muller,
        [STATE, normal(3, 25)],
    ),
    Case(
        "random_truncated_normal",
        lambda state: s.random_truncated_normal(state, [200], 1, 3, -0.5, np.inf, "float64"),
        truncated,
        [STATE],
        tolerance=1e-12,
    ),
    Case("random_bernoulli", s.random_bernoulli, bernoulli, [STATE, normal(4, 19)]),
    Case(
        "random_categorical",
        lambda state, logits: s.random_categorical(state, logits, 40),
        categorical,
        [STATE, np.float32([[-np.inf, 1, 0, -np.inf], [200, 201, 199, 200]])],
    ),
    Case("dropout", lambda state, x: s.dropout(state, x, 0.25), dropout, [STATE, normal(4, 19)]),
]

A_STATE = ([3], "uint64")
REFUSALS = [
    Refusal(s.random_state, [([1], "int64")], "the seed must be a scalar, got int64[1]"),
    Refusal(lambda r: s.random_bits(r, [1]), [[3]], "the state must be uint64[3], got float32[3]"),
    Refusal(lambda r: s.random_bits(r, [1]), [([2], "uint64")], "state's length (2) must be 3"),
    Refusal(lambda r: s.random_bits(r, [-5]), [A_STATE], "sizes must be 0 or more, got -5"),
    Refusal(lambda r: s.random_uniform(r, [1], 2), [A_STATE], "low at most high, got 2 and 1"),
    Refusal(lambda r: s.random_normal(r, [1], 0, -1), [A_STATE], "0 or more, got 0 and -1"),
    Refusal(lambda r: s.random_normal(r, [1], dtype="int8"), [A_STATE], "bits or more, got int8"),
    Refusal(
        lambda r: s.random_truncated_normal(r, [1], lower=7, upper=8),
        [A_STATE],
        "of the distribution, got 7 to 8",
    ),
    Refusal(s.random_categorical, [A_STATE, [2, 0]], "a draw needs 1 class or more, got 0"),
    Refusal(lambda r, x: s.dropout(r, x, 1), [A_STATE, [2]], "from 0 to below 1, got 1"),
]
