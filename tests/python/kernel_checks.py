"""Checks that a model takes some method of the CPU back end, and is right on every target."""

import json

import numpy as np
import onnx
from support import (
    NARROW_CPU,
    WIDE_CPU,
    assert_close,
    compile_guarded,
    compile_package,
    run_emulated,
    run_onnxruntime,
    run_tool,
)

import sartor


def profile(model, inputs, folder, *flags):
    onnx.save(model, folder / "model.onnx")
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        flags += ("-i", f"{name}={folder / name}.npy")
    result = run_tool(
        "sartor", "bench", folder / "model.onnx", "--seconds=0", "--profile", "--json", *flags
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["kernels"]


def methods(model, inputs, folder, *flags):
    return [kernel["kernel"].split()[0] for kernel in profile(model, inputs, folder, *flags)]


def check_on_every_target(model, runs, folder, tolerance=1e-5):
    """`runs` lists inputs. NEON takes the last of them, and its first output alone."""
    graph = sartor.load(model.SerializeToString())
    alone = compile_guarded(graph, "end", threads=1)
    shared = compile_guarded(graph, "start", threads=3)
    narrow = compile_guarded(graph, "end", cpu=NARROW_CPU, threads=2)
    wide = compile_guarded(graph, "end", cpu=WIDE_CPU, threads=2)
    for inputs in runs:
        expected = run_onnxruntime(model, inputs)
        results = [list(program.run(inputs).values()) for program in (alone, shared, narrow, wide)]
        for wanted, first, second, *others in zip(expected, *results, strict=True):
            for result in (first, *others):
                assert_close(result, wanted, tolerance, cancels=True)
            assert second.tobytes() == first.tobytes()
    compile_package(model, "aarch64", folder)
    assert_close(run_emulated(folder, inputs), expected[0], tolerance, cancels=True)
