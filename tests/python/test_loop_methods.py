"""The ways in which a stitched loop loads and stores: tails, short rows and lookups."""

import numpy as np
import pytest
from kernel_checks import check_on_every_target, methods
from support import make_model, node, normal

import sartor


@pytest.mark.parametrize("channels", [2, 3, 4])
@pytest.mark.parametrize("pixels", [37, 4100, "pixels"])
def test_short_rows_are_interleaved(channels, pixels, tmp_path):
    nodes = [node("Transpose", "x", "turned"), node("Mul", "turned scale")]
    model = make_model(nodes, {"x": [channels, pixels]}, weights={"scale": normal(channels)})
    lengths = [1, 8, 16, 35] if pixels == "pixels" else [pixels]
    check_on_every_target(model, [{"x": normal(channels, n)} for n in lengths], tmp_path)


def test_tails_of_every_kind_leave_their_neighbours(tmp_path):
    widths = [3, 5, 7, 13, 65, 72, 79, 81, 97, 111]
    nodes = [node("Sigmoid", f"x{n}", f"y{n}") for n in widths]
    nodes.append(node("Concat", " ".join(f"y{n}" for n in widths), axis=1))
    model = make_model(nodes, {f"x{n}": [3, n] for n in widths})
    check_on_every_target(model, [{f"x{n}": normal(3, n) for n in widths}], tmp_path)


def test_lookups_in_any_order(tmp_path):
    rising = np.arange(45) * 3 // 2
    dipping = abs(np.arange(45) - 20)
    scattered = np.arange(45) * 29 % 70
    orders = [rising, rising[::-1], rising - 70, dipping, scattered, scattered - 35]
    runs = [{"x": normal(3, 70), "places": places.astype(np.float32)} for places in orders]
    nodes = [node("Cast", "places", "indices", to=7), node("Gather", "x indices", axis=1)]
    check_on_every_target(make_model(nodes, {"x": [3, 70], "places": [45]}), runs, tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [2, 0, 2, 1], "ceil_mode": 1},
        {"kernel_shape": [2, 3], "dilations": [3, 1], "pads": [1, 1, 1, 1]},
    ],
)
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_a_small_pool_of_planes(op, options, tmp_path):
    model = make_model([node(op, "x", **options)], {"x": ["batch", 3, 9, 70]})
    # Negative data would show a zero of the padding.
    check_on_every_target(model, [{"x": normal(2, 3, 9, 70) - 4}], tmp_path)


@pytest.mark.parametrize("taps", [3, 9, 16, 25, 49])
@pytest.mark.parametrize("channels", [37, 300, "channels"])
def test_short_rows_of_a_transposed_operand_are_joined(taps, channels, tmp_path):
    nodes = [node("Transpose", "x", "turned", perm=[0, 2, 1]), node("Add", "turned plain")]
    model = make_model(nodes, {"x": [2, taps, channels], "plain": [2, channels, taps]})
    counts = [1, 32, 261] if channels == "channels" else [channels]
    runs = [{"x": normal(2, taps, n), "plain": normal(2, n, taps)} for n in counts]
    check_on_every_target(model, runs, tmp_path)


def test_indices_that_are_far_apart(tmp_path):
    rising = np.arange(45) * 11
    orders = [rising, rising[::-1].copy(), rising - 250]
    model = make_model([node("Gather", "x at", axis=1)], {"x": [3, 500], "at": ([45], "int64")})
    check_on_every_target(model, [{"x": normal(3, 500), "at": at} for at in orders], tmp_path)
    program = sartor.compile(sartor.load(model.SerializeToString()))
    with pytest.raises(sartor.Error, match="index 500 is out of range for an axis of size 500"):
        program.run({"x": normal(3, 500), "at": np.where(rising == 55, 500, rising)})


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "bool"])
@pytest.mark.parametrize("count", [45, "count"])
def test_lookups_at_int32_indices(dtype, count, tmp_path):
    table = (np.arange(700) * 37 % 5).astype(dtype)
    scattered = np.arange(45) * 293 % 700
    orders = [np.arange(45) + 655, np.arange(45) - 20, np.arange(45) // 2, scattered, -scattered]
    nodes = [node("Gather", "table indices", "picked"), node("Cast", "picked", to=1)]
    model = make_model(nodes, {"indices": ([count], "int32")}, weights={"table": table})
    runs = [{"indices": indices.astype(np.int32)} for indices in orders]
    check_on_every_target(model, runs, tmp_path)
    program = sartor.compile(sartor.load(model.SerializeToString()))
    for place, bad in [(3, 700), (20, -701), (44, 2**31 - 1), (0, -(2**31))]:
        indices = np.where(np.arange(45) == place, bad, scattered).astype(np.int32)
        with pytest.raises(sartor.Error, match=f"index {bad} is out of range .* size 700"):
            program.run({"indices": indices})


def test_a_chain_of_lookups_is_cut_after_every_second(tmp_path):
    nodes = []
    for step in range(6):
        nodes.append(node("Gather", f"table at{step}", f"found{step}"))
        nodes.append(node("Neg", f"found{step}", f"at{step + 1}"))
    nodes.append(node("Cast", "at6", to=1))
    table = np.random.default_rng(0).permutation(500)
    inputs = {"at0": np.arange(2500) * 7 % 500}
    model = make_model(nodes, {"at0": ([2500], "int64")}, weights={"table": table})
    assert methods(model, inputs, tmp_path) == ["loop"] * 3
    check_on_every_target(model, [inputs], tmp_path)


def test_threads_divide_the_long_axis_of_a_transpose(tmp_path):
    model = make_model([node("Transpose", "x", perm=[0, 2, 1])], {"x": [3, 700, 75]})
    check_on_every_target(model, [{"x": normal(3, 700, 75)}], tmp_path)
