"""A 3x3 convolution's error follows each output's own window, and exact sums stay exact."""

import numpy as np
import pytest
from kernel_checks import methods
from numpy.lib.stride_tricks import sliding_window_view
from support import NARROW_CPU, WIDE_CPU, compile_guarded, make_model, node, normal

import sartor

CHANNELS, FILTERS = 67, 72
CPUS = ["native", NARROW_CPU, WIDE_CPU]


def exact(x, weights, pad):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = sliding_window_view(padded, (3, 3), (2, 3))
    with np.errstate(invalid="ignore"):
        return np.einsum("ncyxij,fcij->nfyx", windows, weights.astype(np.float64), optimize=True)


def convolution(shape, weights, pad, is_constant):
    inputs = {"x": list(shape)} | ({} if is_constant else {"w": list(weights.shape)})
    constants = {"w": weights} if is_constant else {}
    return make_model([node("Conv", "x w", pads=[pad] * 4)], inputs, weights=constants)


def runner(model, cpu):
    graph = sartor.load(model.SerializeToString())
    programs = [compile_guarded(graph, "end", cpu=cpu, threads=count) for count in (1, 3)]

    def run(x, weights):
        given = {name: {"x": x, "w": weights}[name] for name in graph.inputs}
        first, second = (program.run(given)["y"] for program in programs)
        assert first.tobytes() == second.tobytes()
        return first

    return run


def awkward_images(shape):
    for value in np.nan, np.inf, 1e4, 1e9, 1e30:
        x = normal(*shape)
        x[0, 5, 4, 6] = x[0, -1, -1, -1] = x[-1, 0, 0, 0] = value
        yield x
    for scale in 1, 1e-30:
        x = normal(*shape) * np.float32(scale)
        x[:, :, 3:8, 2:9] = 0
        x[:, :, :, -4:] *= 1e-5
        yield x
    yield normal(*shape) * np.logspace(-15, 15, shape[3], dtype=np.float32)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(
    ("shape", "pad", "is_constant"),
    [((2, 21, 18), 1, True), ((2, 21, 18), 0, False), ((1, 9, 10), 2, True)],
)
def test_errors_follow_the_window(shape, pad, is_constant, cpu, tmp_path):
    shape, weights = (shape[0], CHANNELS, *shape[1:]), normal(FILTERS, CHANNELS, 3, 3)
    model = convolution(shape, weights, pad, is_constant)
    given = {"x": normal(*shape)} | ({} if is_constant else {"w": weights})
    assert "winograd" in methods(model, given, tmp_path, f"--cpu={NARROW_CPU}")
    run = runner(model, cpu)
    for x in awkward_images(shape):
        actual, expected = run(x, weights), exact(x, weights, pad)
        is_finite = np.isfinite(expected)
        np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
        bound = 1e-5 * exact(np.abs(x), np.abs(weights), pad)
        assert (np.abs(actual[is_finite] - expected[is_finite]) <= bound[is_finite]).all()
    impulse = np.zeros(shape, np.float32)
    impulse[0, 3, 5, 5] = 1
    np.testing.assert_array_equal(run(impulse, weights), exact(impulse, weights, pad))


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("kind", ["ones", "integers", "sixteenths", "positive", "infinite"])
def test_one_unsafe_filter_among_others(kind, is_constant, cpu):
    weights, shape = normal(FILTERS, CHANNELS, 3, 3), (2, CHANNELS, 20, 20)
    x, last = np.abs(np.rint(normal(*shape) * 3)), weights[-1]
    if kind == "positive":
        x[:, 0, 5:11, 5:11] = 0
        last[0], last[1:] = np.abs(last[0]), 0
    elif kind == "infinite":
        x += 1
        last[2, 1, 1] = np.inf
    else:
        last[...] = 1 if kind == "ones" else np.rint(last * 9) / (1 if kind == "integers" else 16)
    actual = runner(convolution(shape, weights, 1, is_constant), cpu)(x, weights)[:, -1]
    expected = exact(x, weights[-1:], 1)[:, 0]
    np.testing.assert_allclose(actual, expected, rtol=1e-6 if kind == "positive" else 0)


def test_layers_of_one_shape_choose_by_their_own_weights(tmp_path):
    shape = [1, 64, 16, 16]
    nodes = [node("Conv", f"x{i} w{i}", f"x{i + 1}", pads=[1] * 4) for i in range(5)]
    weights = {f"w{i}": normal(64, 64, 3, 3) for i in range(5)}
    weights["w2"] = np.ones_like(weights["w2"])
    weights["w3"][7] = 0  # A filter of zeros is safe.
    model = make_model(nodes, {"x0": shape}, ["x5"], weights)
    chosen = methods(model, {"x0": normal(*shape)}, tmp_path, f"--cpu={NARROW_CPU}")
    assert [name for name in chosen if name != "loop"][1:4] == ["winograd", "convolve", "winograd"]
