"""Paths, and small helpers that many tests share."""

import json
import os
import platform
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import sartor

ROOT = Path(__file__).parents[2]
BUILD = ROOT / os.environ.get("SARTOR_BUILD", "build")
BIN = BUILD / "bin"
# The narrowest vectors that this machine runs.
NARROW_CPU = "x86-64-v3" if platform.machine() == "x86_64" else "native"
# AVX-512's tiles, in instructions that every x86 test machine has.
WIDE_CPU = "test:avx512-tiles" if platform.machine() == "x86_64" else "native"
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 2.5, -2.5, 1e-30], np.float32)
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def normal(*shape, dtype="float32"):
    """Each call gives other values, and each test run the same."""
    normal.calls += 1
    return np.random.default_rng(normal.calls).standard_normal(shape).astype(dtype)


normal.calls = 0


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(len(shape)).integers(limits.min, limits.max, shape, dtype, True)
    values.flat[:2] = limits.min, limits.max
    return values


def compile_guarded(graph, side, **options):
    with mock.patch.dict(os.environ, SARTOR_GUARD=side):
        return sartor.compile(graph, **options)


def assert_close(actual, expected, rtol=2e-6, *, atol=0, cancels=False):
    """The same type and shape, and each float within `rtol` of its own value, or within `atol`.

    Pass `cancels` where the elements are sums of terms of both signs, as in a matmul. Such a sum
    carries the rounding of its terms, however small it is, so `rtol` then applies to `term_size`
    for any element below that.
    """
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
    actual, expected = (x[is_finite].astype(np.float64) for x in (actual, expected))
    sizes = np.maximum(np.abs(expected), term_size(expected) if cancels else 0)
    bounds = np.maximum(rtol * sizes, atol)
    is_wrong = ~(np.abs(actual - expected) <= bounds)
    if is_wrong.any():
        first = is_wrong.argmax()
        raise AssertionError(
            f"{is_wrong.sum()} of {is_finite.size} elements differ. The first, at "
            f"{np.argwhere(is_finite)[first].tolist()}: expected {expected[first]:.9g} within "
            f"{bounds[first]:.3g}, got {actual[first]:.9g}"
        )


def term_size(sums):
    """Estimates the size of the terms from the median sum, which a few large sums do not move.

    For normally distributed sums, 8 medians are about 5 standard deviations.
    """
    sizes = np.abs(sums[sums != 0])
    return min(8 * np.median(sizes), sizes.max()) if sizes.size else 0


def assert_close_in_norm(actual, expected, tolerance):
    """Within `tolerance` of the largest value: the measure that the docs give for whole models."""
    expected = np.asarray(expected)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    assert_close(actual, expected, 0, atol=tolerance * float(largest))


def run_tool(name, *arguments):
    return subprocess.run(
        [BIN / name, *map(str, arguments)], capture_output=True, text=True, errors="replace"
    )


def without_preload():
    """The environment for a program that cannot share its address space with a sanitizer."""
    return {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


def compile_package(model, cpu, folder):
    """Writes model.sartor, from a path or an ONNX model."""
    graph = sartor.load(model if isinstance(model, Path) else model.SerializeToString())
    sartor.compile(graph, cpu=cpu).save(folder / "model.sartor")


def run_emulated(folder, inputs, *options):
    """Runs the aarch64 code of model.sartor, and gives its first output."""
    command = ["qemu-aarch64", BUILD / "aarch64/bin/sartor-run", folder / "model.sartor", "--json"]
    for i, (name, array) in enumerate(inputs.items()):
        np.save(folder / f"input{i}.npy", array)
        command += ["-i", f"{name}={folder}/input{i}.npy"]
    command += [*options, "-o", folder / "outputs"]
    report = subprocess.check_output(command, env=without_preload())
    return np.load(folder / f"outputs/{json.loads(report)['outputs'][0]['name']}.npy")


def build_project(folder, prefix):
    """With the system's compiler, against the installed library. Gives the build folder."""
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", "-GNinja", "--log-level=WARNING"]
    subprocess.run(["cmake", "-S", folder, "-B", folder / "build", *flags], check=True)
    subprocess.run(["ninja", "-C", folder / "build"], check=True)
    return folder / "build"


def make_model(nodes, inputs, outputs=("y",), weights=None, opset=20):
    """`inputs` maps each name to a shape, or to a shape and an element type."""

    def declare(name, spec):
        shape, dtype = spec if isinstance(spec, tuple) else (spec, "float32")
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )

    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, spec) for name, spec in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def node(op, inputs, outputs="y", **attributes):
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    inputs = {name: np.asarray(x) if np.isscalar(x) else x for name, x in inputs.items()}
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
