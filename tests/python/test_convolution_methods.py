"""Winograd's algorithm and bands of rows, which only layers of some size take."""

import numpy as np
import pytest
from kernel_checks import check_on_every_target, methods, profile
from support import NARROW_CPU, assert_close, make_model, node, normal, run_onnxruntime

import sartor


def layer(shape, filters, pads):
    """Its input goes through a convolution too, and so arrives with its channels last."""
    channels = shape[1]
    nodes = [
        node("Conv", "x w0", "data"),
        node("Conv", "data w1 bias", "sum", pads=pads),
        node("Relu", "sum"),
    ]
    weights = {"w0": normal(channels, channels, 1, 1), "w1": normal(filters, channels, 3, 3)}
    return make_model(nodes, {"x": shape}, weights=weights | {"bias": normal(filters)})


@pytest.mark.parametrize(
    ("shape", "filters", "pads"),
    [
        ([1, 64, 16, 16], 64, [1, 1, 1, 1]),
        ([2, 67, 21, 18], 93, [1, 1, 1, 1]),
        ([1, 48, 29, 31], 80, [0, 0, 0, 0]),
        ([1, 64, 23, 14], 64, [2, 0, 1, 3]),
        ([1, 256, 7, 7], 200, [1, 1, 1, 1]),
        ([3, 160, 13, 15], 136, [1, 1, 1, 1]),
    ],
)
def test_winograd(shape, filters, pads, tmp_path):
    model, inputs = layer(shape, filters, pads), {"x": normal(*shape)}
    assert "winograd" in methods(model, inputs, tmp_path, f"--cpu={NARROW_CPU}")
    check_on_every_target(model, [inputs], tmp_path)


def test_winograd_at_any_size(tmp_path):
    model = layer(["n", 64, "height", "width"], 72, [1, 1, 1, 1])
    sizes = [(1, 1, 1), (0, 5, 5), (1, 3, 50), (2, 40, 37), (5, 2, 1), (1, 9, 10)]
    runs = [{"x": normal(n, 64, height, width)} for n, height, width in sizes]
    assert "winograd" in methods(model, runs[-1], tmp_path)
    check_on_every_target(model, runs, tmp_path)


@pytest.mark.parametrize("winograd", [True, False])
def test_an_infinity_stays_within_its_windows(winograd, tmp_path):
    model = layer([1, 64, 16, 16], 64, [1, 1, 1, 1])
    inputs = {"x": normal(1, 64, 16, 16)}
    inputs["x"][0, 0, 5, 5] = np.inf
    flags = [f"--cpu={NARROW_CPU}"] + ["--no-winograd"] * (not winograd)
    assert ("winograd" in methods(model, inputs, tmp_path, *flags)) == winograd
    program = sartor.compile(sartor.load(model.SerializeToString()), winograd=winograd)
    actual = program.run(inputs)["y"]
    expected = run_onnxruntime(model, inputs)[0]
    for image in (actual, expected):
        image[:, :, 4:7, 4:7] = 0
    assert_close(actual, expected, cancels=True)


def inverted_block(shape, width, window, expands=True, projects=True):
    channels = shape[1]
    nodes = [node("Conv", "x w0", "data")]
    weights = {"w0": normal(channels, channels, 1, 1), "bias": normal(width)}
    if expands:
        nodes += [node("Conv", "data w1 bias", "sum"), node("Relu", "sum", "wide")]
        weights["w1"] = normal(width, channels, 1, 1)
    else:
        nodes += [node("Concat", " ".join(["data"] * (width // channels)), "wide", axis=1)]
    if "kernel_shape" in window:
        nodes += [node("MaxPool", "wide", "mixed", **window)]
    else:
        weights["w2"] = normal(width, 1, *window.pop("kernel"))
        nodes += [node("Conv", "wide w2 bias", "mixed", group=width, **window)]
    nodes += [node("Relu", "mixed", "active")]
    weights["w3"] = normal(20, width, 1, 1) if projects else normal(20, width, 2, 2)
    return make_model([*nodes, node("Conv", "active w3")], {"x": shape}, weights=weights)


@pytest.mark.parametrize(
    ("window", "options"),
    [
        ({"kernel": [3, 3], "pads": [1, 1, 1, 1]}, {}),
        ({"kernel": [3, 3], "pads": [0, 0, 1, 1], "strides": [2, 2]}, {}),
        ({"kernel": [5, 5], "pads": [2, 2, 2, 2]}, {"projects": False}),
        ({"kernel": [3, 3], "pads": [1, 1, 1, 1]}, {"expands": False}),
        ({"kernel": [3, 2], "pads": [2, 0, 3, 1], "dilations": [2, 3]}, {}),
        ({"kernel": [1, 3], "strides": [3, 1]}, {}),
        ({"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "strides": [2, 2]}, {}),
    ],
)
@pytest.mark.parametrize("shape", [[2, 9, 37, 35], ["n", 9, "height", "width"]])
def test_bands(shape, window, options, tmp_path):
    model = inverted_block(shape, 63, dict(window), **options)
    sizes = [(1, 4, 4), (3, 7, 90)] if shape[0] == "n" else []
    runs = [{"x": normal(n, 9, height, width)} for n, height, width in [*sizes, (2, 37, 35)]]
    assert "depth_first" in methods(model, runs[-1], tmp_path)
    check_on_every_target(model, runs, tmp_path)


@pytest.mark.parametrize(
    ("shape", "weights", "options", "method"),
    [
        ((2, 37, 14, 18), (45, 37, 3, 3), {"pads": [1] * 4}, "winograd"),
        ((20, 64, 6, 6), (64, 64, 3, 3), {}, "winograd"),
        ((2, 9, 7, 8), (21, 9, 3, 3), {"strides": [2, 1]}, "convolve"),
        ((2, 18, 7, 8), (38, 9, 5, 4), {"group": 2}, "convolve"),
        ((2, 9, 11), (32, 9, 2), {}, "convolve"),
    ],
)
def test_weights_that_each_run_gives(shape, weights, options, method, tmp_path):
    model = make_model([node("Conv", "x w", **options)], {"x": list(shape), "w": list(weights)})
    inputs = {"x": normal(*shape), "w": normal(*weights)}
    assert methods(model, inputs, tmp_path, f"--cpu={NARROW_CPU}").count(method) == 1
    check_on_every_target(model, [inputs], tmp_path)


def test_deep_filters_that_each_run_gives(tmp_path):
    inputs = {"x": normal(3, 256, 2, 2), "w": normal(75, 256, 3, 3)}
    shapes = {name: list(array.shape) for name, array in inputs.items()}
    model = make_model([node("Conv", "x w", pads=[1] * 4, strides=[1, 2])], shapes)
    check_on_every_target(model, [inputs], tmp_path)


@pytest.mark.parametrize(
    "steps", [{}, {"pads": [2, 0, 1, 3]}, {"pads": [1] * 4, "strides": [2, 3], "dilations": [2, 1]}]
)
def test_a_filter_of_one_channel_is_a_sum_of_slices(steps, tmp_path):
    weights = {"w": normal(1, 1, 5, 6), "bias": normal(1)}
    model = make_model(
        [node("Conv", "x w bias", **steps)], {"x": [2, 1, "h", "w"]}, weights=weights
    )
    runs = [{"x": normal(2, 1, *size)} for size in [(9, 8), (20, 71)]]
    assert "convolve" not in methods(model, runs[-1], tmp_path)
    check_on_every_target(model, runs, tmp_path)


@pytest.mark.parametrize(
    ("sizes", "options", "taps"),
    [
        ([4, 20], {"dilations": [4, 4], "pads": [4] * 4}, 3),
        ([5, 20], {"dilations": [4, 4], "pads": [4] * 4}, 9),
        ([4, "width"], {"dilations": [4, 4], "pads": [4] * 4, "group": 2}, 3),
        ([1, 1], {"pads": [1] * 4}, 1),
        ([1, 1], {"pads": [1] * 4, "group": 32}, 1),
        ([2, 2], {"strides": [2, 2], "pads": [1] * 4}, 4),
        ([2, 3], {"dilations": [2, 3], "pads": [3, 0, 0, 4]}, 2),
    ],
)
@pytest.mark.parametrize("is_constant", [True, False])
def test_taps_that_read_only_padding_are_left_out(sizes, options, taps, is_constant, tmp_path):
    weights = {"w": normal(32, 32 // options.get("group", 1), 3, 3)}
    inputs = {"x": normal(2, 32, *[9 if size == "width" else size for size in sizes])}
    ports = {"x": [2, 32, *sizes]}
    if not is_constant:
        ports, inputs = ports | {"w": list(weights["w"].shape)}, inputs | weights
    model = make_model(
        [node("Conv", "x w", **options)], ports, weights=weights if is_constant else {}
    )
    results = run_onnxruntime(model, inputs)[0].size
    operations = max(k["gflops"] * k["median_ms"] * 1e6 for k in profile(model, inputs, tmp_path))
    assert round(operations) == 2 * results * weights["w"].shape[1] * taps
    check_on_every_target(model, [inputs], tmp_path)
