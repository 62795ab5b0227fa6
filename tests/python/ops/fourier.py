from functools import partial

import numpy as np
from harness import Case, Refusal
from support import normal

import sartor as s


def case(name, x, **options):
    def build(x):
        y = getattr(s, name)(x, **options)
        assert y.dtype == ("float32" if name == "irfft" else "complex64")
        return s.real(y), s.imag(y)

    def expected(x):
        y = getattr(np.fft, name)(x, **options)
        return np.float32(y.real), np.float32(y.imag)

    return Case(f"{name} {x.dtype} {x.shape} {options}", build, expected, [x])


def spectrum(*shape):
    return normal(*shape) + 1j * normal(*shape)


CANCELLING = ("dft", "fft", "ifft", "irfft", "rfft")
CASES = [
    Case(
        "dft",
        lambda x: s.dft(x, 12, 1, onesided=True),
        lambda x: np.fft.rfft(x, 12, 1).view(np.float64),
        [normal(2, 9, 1)],
    ),
    case("fft", spectrum(2, 120)),
    case("fft", normal(9, 3), n=37, axis=0, norm="forward"),
    case("ifft", spectrum(2, 11, 3), n=7, axis=1),
    case("rfft", normal(3, 15), norm="ortho"),
    case("rfft", normal(0, 8)),
    case("irfft", spectrum(2, 9)),
    case("irfft", spectrum(4, 3), n=13, axis=-2, norm="forward"),
]

REFUSALS = [
    Refusal(s.fft, [([4], "float64")], "floats of 32 bits at most, got float64[4]"),
    Refusal(s.rfft, [([4], "complex64")], "x must hold real numbers, got complex64[4]"),
    Refusal(partial(s.fft, n=0), [[4]], "the transform's length must be 1 or more, got 0"),
    Refusal(partial(s.ifft, axis=1), [[4]], "got 1"),
    Refusal(partial(s.irfft, norm="none"), [[4]], 'backward, ortho, forward, got "none"'),
]
