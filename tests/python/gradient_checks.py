"""Checks gradients against central differences, in float64."""

import numpy as np
from harness import as_list, build_graph
from support import NARROW_CPU, compile_guarded

import sartor as s

STEPS = {8: (1e-6, 1e-5), 4: (3e-3, 1e-2), 2: (0.1, 0.1)}
"""The step and the tolerance, by the bytes of the narrowest float."""


def has_gradient(x):
    return x.dtype.name in {"float16", "bfloat16", "float32", "float64", "complex64"}


def weighted_sum(results):
    """A scalar in which each finite element counts, and neighbours differently."""
    terms = []
    for number, result in enumerate(filter(has_gradient, results)):
        for phase, part in enumerate(
            [s.real(result), s.imag(result)] if result.dtype.kind == "c" else [result]
        ):
            y = s.astype(part, "float64")
            place = sum((s.coordinates(y, axis) * (axis + 2) for axis in range(y.ndim)), s.size(y))
            weights = s.sin(s.astype(place, "float64") * 0.37 + (1 + number + phase / 2))
            terms.append(s.sum(s.where(s.isfinite(y), y, 0) * weights))
    return sum(terms[1:], terms[0])


def gradients_of(build, varied):
    return lambda *x: s.gradients(weighted_sum(as_list(build(*x))), [x[i] for i in varied])


def compiled(build, arrays, fixed, compile, **options):
    """A function of arrays. Every axis of those that are not `fixed` has a symbol of its own."""
    specs = [
        (a.shape if i in fixed else [f"x{i}_{axis}" for axis in range(a.ndim)], a.dtype)
        for i, a in enumerate(arrays)
    ]
    program = compile(build_graph(build, specs), **options)
    return lambda x: list(program.run({f"x{i}": a for i, a in enumerate(x)}).values())


def check_slopes(function, gradients, arrays, varied, step, tolerance):
    """Along two random directions for each array."""
    random = np.random.default_rng(0)
    noise = abs(function(arrays)[0]) + 1
    for i, gradient in zip(varied, gradients, strict=True):
        assert (gradient.shape, gradient.dtype) == (arrays[i].shape, arrays[i].dtype)
        for _ in range(2):
            direction = random.uniform(-1, 1, gradient.shape)
            if gradient.dtype.kind == "c":
                direction = direction + 1j * random.uniform(-1, 1, gradient.shape)
            ends = [
                np.asarray(arrays[i] + side * step * direction, gradient.dtype) for side in (1, -1)
            ]
            high, low = (function([*arrays[:i], end, *arrays[i + 1 :]])[0] for end in ends)
            with np.errstate(invalid="ignore"):
                moved = np.where(np.isfinite(arrays[i]), ends[0] - ends[1], 0)
            terms = (np.conj(gradient) * moved).real
            rounding = 200 * np.finfo(gradient.dtype).eps * noise
            assert abs(terms.sum() - (high - low)) <= tolerance * abs(terms).sum() + rounding, (
                f"x{i}: {terms.sum() / step / 2} against {(high - low) / step / 2}"
            )


def check_gradients(build, arrays, fixed=(), orders=2):
    """The first gradient as compiled at known and at symbolic sizes, and the second interpreted."""
    varied = [i for i, array in enumerate(arrays) if has_gradient(array)]
    known = range(len(arrays))
    step, tolerance = STEPS[min(arrays[i].real.itemsize for i in varied)]
    for order in range(orders):
        scalar = compiled(
            lambda *x, f=build: weighted_sum(as_list(f(*x))),
            arrays,
            known,
            s.compile,
            device="reference",
        )
        build = gradients_of(build, varied)
        programs = [
            compiled(build, arrays, known if order == 0 else fixed, s.compile, device="reference")
        ]
        if order == 0:
            programs.append(
                compiled(build, arrays, known, compile_guarded, side="start", cpu=NARROW_CPU)
            )
            programs.append(compiled(build, arrays, fixed, compile_guarded, side="end"))
        expected, *others = (program(arrays) for program in programs)
        check_slopes(scalar, expected, arrays, varied, step, tolerance)
        for gradients in others:
            for actual, wanted in zip(gradients, expected, strict=True):
                limit = np.finfo(wanted.dtype).eps ** 0.6 * max(abs(wanted).max(initial=0), 1)
                np.testing.assert_allclose(actual, wanted, rtol=0, atol=limit)
