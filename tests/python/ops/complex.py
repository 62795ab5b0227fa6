"""Results are compared as their two parts, since the harness has a tolerance for floats alone."""

import numpy as np
from harness import Case, Refusal, like_numpy, on_both
from support import normal

import sartor as s


def numbers(*shape):
    return normal(*shape) + 1j * normal(*shape)


def in_parts(name, function, *arrays, **options):
    def parts(module, *x):
        result = function(module, *x)
        return module.real(result), module.imag(result)

    return on_both(f"{name} complex64", parts, list(arrays), **options)


EXTREME = np.complex64([0, 1, 1j, 3e30 + 4e30j, 3e-30 - 4e-30j, np.inf, complex(np.nan, np.inf)])

CANCELLING = ("matmul", "multiply", "sum")
CASES = [
    Case("complex", s.complex, lambda a, b: np.complex64(a + 1j * b), [normal(3, 1), normal(19)]),
    *(
        like_numpy(name, x)
        for name in ["real", "imag", "conjugate"]
        for x in [numbers(3, 19), normal(19)]
    ),
    like_numpy("abs", numbers(19)),
    on_both("abs extreme", lambda m, x: m.log(m.abs(x)), [EXTREME]),
    like_numpy("negative", numbers(19)),
    like_numpy("add", numbers(3, 1), numbers(19)),
    like_numpy("subtract", numbers(3, 19), numbers(19)),
    like_numpy("equal", EXTREME[:, None], EXTREME.conj()),
    in_parts("multiply", lambda m, a, b: a * b * (0.5 - 2j) * 0.1, numbers(3, 1), numbers(19)),
    in_parts("divide", lambda m, a, b: a / b, numbers(3, 19), numbers(19)),
    in_parts("divide extreme", lambda m, a, b: a / b, EXTREME[:5], EXTREME[[0, 0, 5, 3, 4]]),
    in_parts("sum", lambda m, x: m.sum(x, axis=1), numbers(3, 19)),
    in_parts("matmul", lambda m, a, b: a @ b, numbers(2, 5, 7), numbers(7, 19)),
    on_both("astype to complex", lambda m, x: x.astype("complex64"), [np.arange(19)]),
    on_both("astype complex to bool", lambda m, x: x.astype(bool), [EXTREME]),
    Case("astype complex", lambda x: x.astype("f8"), lambda x: x.real.astype("f8"), [numbers(19)]),
]

COMPLEX = ([2], "complex64")
REFUSALS = [
    Refusal(s.complex, [([2], "float64")] * 2, "the parts must hold float32, got float64[2]"),
    Refusal(s.exp, [COMPLEX], "x must hold real numbers, got complex64[2]"),
    Refusal(s.max, [([3], "complex64")], "x must hold real numbers, got complex64[3]"),
    Refusal(s.less, [COMPLEX] * 2, "x1 must hold real numbers, got complex64[2]"),
]
