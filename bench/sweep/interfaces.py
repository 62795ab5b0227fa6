"""Opens a problem in Sartor and in its peer, through Python, C++, C or the command line."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import sartor
from sweep.problems import Problem, Runner, open_session, run_once

BIN = Path(__file__).parents[2] / "build" / "bin"
ROUND_SECONDS = 0.012
LIBRARIES, COMMANDS = ("c++", "c"), ("sartor", "sartor-run")

# ONNX Runtime has no command of its own, so this script stands for one.
PEER_COMMAND = """
import sys, numpy, onnxruntime
model, inputs, outputs, threads = sys.argv[1:]
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(threads)
session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
numpy.savez(outputs, *session.run(None, dict(numpy.load(inputs))))
"""


@dataclass(frozen=True)
class Engine:
    results: Callable[[], list[Any]]
    """The outputs of a run. It is called once, before any round."""
    time_round: Callable[[], float]
    """The median seconds of a run, over one short round."""


def through(interface: str, problem: Problem) -> Problem | None:
    """A problem for Python, moved to another interface. None if that cannot express it."""
    if problem.interface != "python" or problem.needs_python or problem.drive is not run_once:
        return None
    # Only ONNX Runtime has a peer that is a process of its own.
    if interface in COMMANDS and not problem.model:
        return None
    return replace(problem, interface=interface)


def median_seconds(run: Callable[[], object]) -> float:
    times: list[float] = []
    total = 0.0
    while total < ROUND_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return statistics.median(times)


def in_process(run: Runner) -> Engine:
    return Engine(lambda: list(run()), lambda: median_seconds(run))


def read_arrays(path: Path) -> list[Any]:
    with np.load(path) as arrays:
        return list(arrays.values())


def bound_peer(model: bytes, problem: Problem, threads: int) -> Engine:
    """ONNX Runtime with its inputs and outputs bound beforehand, which is close to its C API."""
    session = open_session(model, threads)
    binding = session.io_binding()
    for name, array in problem.inputs.items():
        binding.bind_cpu_input(name, array)
    outputs = session.run(None, problem.inputs)
    for port, a in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(port.name, "cpu", 0, a.dtype, a.shape, a.ctypes.data)
    return Engine(
        lambda: outputs, lambda: median_seconds(lambda: session.run_with_iobinding(binding))
    )


def command(arguments: list[Any], outputs: Path) -> Engine:
    def run() -> None:
        subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.DEVNULL)

    def results() -> list[Any]:
        run()
        return read_arrays(outputs)

    return Engine(results, lambda: median_seconds(run))


@contextmanager
def native_caller(arguments: list[Any], outputs: Path) -> Iterator[Engine]:
    """Starts bench/sweep/calls.cpp, which answers each line with the time of one round."""
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, arguments)), stdin=pipe, stdout=pipe, text=True) as child:

        def time_round() -> float:
            assert child.stdin and child.stdout
            print(ROUND_SECONDS, file=child.stdin, flush=True)
            return float(child.stdout.readline())

        time_round()
        yield Engine(lambda: read_arrays(outputs), time_round)


@contextmanager
def open_engines(problem: Problem, threads: int, folder: Path) -> Iterator[tuple[Engine, Engine]]:
    """Sartor, and its peer. `folder` takes the files that other processes need."""
    program = sartor.compile(problem.graph, threads=threads, cache=False)
    if problem.interface == "python":
        ours = in_process(problem.drive(program, problem.inputs))
        yield ours, in_process(problem.open_peer(threads))
        return
    model, package = folder / "model.onnx", folder / "model.sartor"
    inputs, outputs = folder / "inputs.npz", folder / "outputs.npz"
    program.save(package)
    np.savez(inputs, allow_pickle=False, **problem.inputs)
    if problem.interface in LIBRARIES:
        arguments = [BIN / "bench_calls", problem.interface, package, inputs, outputs, threads]
        with native_caller(arguments, outputs) as ours:
            if problem.model:
                yield ours, bound_peer(problem.model, problem, threads)
            else:
                yield ours, in_process(problem.open_peer(threads))
        return
    assert problem.model
    model.write_bytes(problem.model)
    start: dict[str, list[object]] = {
        "sartor": [BIN / "sartor", "run", model],
        "sartor-run": [BIN / "sartor-run", package],
    }
    options: list[object] = ["-i", inputs, "-o", outputs, "--threads", threads]
    peer = [sys.executable, "-c", PEER_COMMAND, model, inputs, outputs, threads]
    yield command([*start[problem.interface], *options], outputs), command(peer, outputs)
