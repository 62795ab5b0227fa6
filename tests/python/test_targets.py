"""Whole models on each instruction set, and the code that is generated for it."""

import math
import re

import numpy as np
import pytest
from package_files import innermost_loops
from small_models import MODELS
from support import (
    NARROW_CPU,
    WIDE_CPU,
    assert_close,
    compile_package,
    make_model,
    node,
    normal,
    run_emulated,
    run_onnxruntime,
)

import sartor


@pytest.mark.parametrize("cpu", ["native", NARROW_CPU, WIDE_CPU])
@pytest.mark.parametrize("name", MODELS)
def test_one_program_serves_every_shape_with_the_same_bits_on_any_threads(name, cpu):
    create, make_inputs, shapes = MODELS[name]
    model = create()
    graph = sartor.load(model.SerializeToString())
    programs = [sartor.compile(graph, cpu=cpu, threads=threads) for threads in (1, 2, 5)]
    for shape in shapes * 2:
        inputs = make_inputs(*shape)
        first, *others = (program.run(inputs)["y"] for program in programs)
        assert_close(first, run_onnxruntime(model, inputs)[0], 1e-5, cancels=True)
        assert all(other.tobytes() == first.tobytes() for other in others)


@pytest.mark.parametrize("name", MODELS)
def test_neon_under_emulation(name, tmp_path):
    create, make_inputs, shapes = MODELS[name]
    model = create()
    compile_package(model, "aarch64", tmp_path)
    for shape in shapes:
        inputs = make_inputs(*shape)
        assert_close(
            run_emulated(tmp_path, inputs), run_onnxruntime(model, inputs)[0], 1e-5, cancels=True
        )


def test_neon_shuffles_and_functions_under_emulation(tmp_path):
    nodes = [
        node("Transpose", "x", "turned"),
        node("Slice", "turned zero end one two", "halved"),
        node("Sin", "halved", "sine"),
        node("Abs", "sine", "size"),
        node("Pow", "size sine", "power"),
        node("Log", "power", "logarithm"),
        node("Atan", "logarithm", "angle"),
        node("Resize", "angle", "y", mode="nearest"),
    ]
    nodes[-1].input.extend(["", "scales"])
    bounds = {"zero": [0], "one": [1], "two": [2], "end": [99]}
    model = make_model(nodes, {"x": [37, 19]}, weights=bounds | {"scales": np.float32([2, 2])})
    compile_package(model, "aarch64", tmp_path)
    inputs = {"x": normal(37, 19)}
    assert_close(
        run_emulated(tmp_path, inputs), run_onnxruntime(model, inputs)[0], 1e-5, cancels=True
    )


@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64-v4", "aarch64"])
@pytest.mark.parametrize("name", MODELS)
def test_register_tiles_are_full_width_and_do_not_spill(name, cpu, tmp_path):
    compile_package(MODELS[name][0](), cpu, tmp_path)
    multiply, spill = {
        "x86-64-v3": (r"vfmadd\w+ps.*ymm", r"ymm\d+, .*\(%r[sb]p\)"),
        "x86-64-v4": (r"vfmadd\w+ps.*zmm", r"zmm\d+, .*\(%r[sb]p\)"),
        "aarch64": (r"fmla.*\.4s", r"st[rp]\sq.*\[sp"),
    }[cpu]
    tiles = [
        loop
        for loop in innermost_loops(tmp_path / "model.sartor", cpu)
        if sum(bool(re.match(multiply, line)) for line in loop) >= 18
    ]
    assert tiles
    assert [line for loop in tiles for line in loop if re.search(spill, line)] == []


@pytest.mark.parametrize(
    ("name", "exact", "limit", "tolerance"),
    [
        ("exp", np.exp, 87.3, 2.4e-7),
        ("tanh", np.tanh, 12, 4e-7),
        ("erf", np.vectorize(math.erf), 6, 2e-7),
    ],
)
def test_vector_math_is_accurate(name, exact, limit, tolerance):
    graph = sartor.Graph()
    graph.output("y", getattr(sartor, name)(graph.input("x", ["n"])))
    program = sartor.compile(graph)
    x = np.concatenate([np.linspace(-limit, limit, 400_001), np.geomspace(1e-37, 1, 9999)])
    x = x.astype(np.float32)
    np.testing.assert_allclose(program.run({"x": x})["y"], exact(x.astype(float)), rtol=tolerance)

    extremes = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 0, 88.73, -104])
    with np.errstate(over="ignore"):
        expected = exact(extremes.astype(float)).astype(np.float32)
    np.testing.assert_array_equal(program.run({"x": extremes})["y"], expected)
