"""Times Sartor beside ONNX Runtime and OpenVINO.

Each engine has a process of its own, which is stopped while another is timed, so that no spinning
thread takes a rival's core. Rounds are interleaved, and each engine's best median counts.
"""

import argparse
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from engines import ENGINES
from suite import MODELS, count_flops, inputs_for

TOLERANCE = 1e-4
WARM_UP_RUNS = 3
FMA_PEAK = Path(__file__).parents[1] / "build" / "bin" / "fma-peak"


def serve(engine: str, model: Path, threads: int, pipe: Connection) -> None:
    inputs = inputs_for(model)
    start = time.perf_counter()
    version, run = ENGINES[engine](model, threads)
    pipe.send((version, time.perf_counter() - start, np.array(run(inputs))))
    while seconds := pipe.recv():
        times: list[float] = []
        while sum(times[WARM_UP_RUNS:]) < seconds:
            start = time.perf_counter()
            run(inputs)
            times.append(time.perf_counter() - start)
        pipe.send(statistics.median(times[WARM_UP_RUNS:]))


class Worker:
    def __init__(self, engine: str, model: Path, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(engine, model, threads, far_end))
        self.process.start()
        far_end.close()
        self.version, self.load_seconds, self.output = self.pipe.recv()
        self.medians: list[float] = []
        self.signal(signal.SIGSTOP)

    def signal(self, number: int) -> None:
        assert self.process.pid
        os.kill(self.process.pid, number)

    def time_round(self, seconds: float) -> None:
        self.signal(signal.SIGCONT)
        self.pipe.send(seconds)
        self.medians.append(self.pipe.recv())
        self.signal(signal.SIGSTOP)


@dataclass
class Result:
    sartor: float
    onnxruntime: float
    openvino: float
    load_seconds: float
    error: float
    peak_gflops: float
    versions: str


def measure(model: Path, threads: int, rounds: int, seconds: float) -> Result:
    workers: dict[str, Worker] = {}
    try:
        for engine in ENGINES:
            if model.stem == "minilm" or not engine.endswith("optimized"):
                workers[engine] = Worker(engine, model, threads)
        expected = workers["ONNX Runtime"].output
        errors = {
            e: abs(w.output - expected).max() / abs(expected).max() for e, w in workers.items()
        }
        for engine, error in errors.items():
            if not error <= TOLERANCE:
                sys.exit(f"{model.name}: {engine} differs from ONNX Runtime by {error:.1e}")
        peaks = []
        for _ in range(rounds):
            peaks.append(float(subprocess.check_output([FMA_PEAK, str(threads)])))
            for worker in workers.values():
                worker.time_round(seconds)
    finally:
        for worker in workers.values():
            worker.process.kill()

    def best(name: str) -> float:
        return min(min(w.medians) for engine, w in workers.items() if engine.startswith(name))

    names = ("Sartor", "ONNX Runtime", "OpenVINO")
    sartor, onnxruntime, openvino = map(best, names)
    versions = ", ".join(f"{name} {workers[name].version}" for name in names)
    load_seconds = workers["Sartor"].load_seconds
    return Result(
        sartor, onnxruntime, openvino, load_seconds, errors["Sartor"], max(peaks), versions
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export_models.py wrote the models")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.7, help="for each engine in each round")
    arguments = parser.parse_args()

    columns = "model|Sartor ms|ONNX Runtime ms|OpenVINO ms|vs ONNX Runtime|vs OpenVINO"
    columns += "|share of FMA peak|load and compile s|error"
    print(f"| {columns.replace('|', ' | ')} |\n|{'---|' * (columns.count('|') + 1)}")
    results = []
    for name, file in MODELS.items():
        model = arguments.folder / file
        r = measure(model, arguments.threads, arguments.rounds, arguments.seconds)
        share = count_flops(model) / r.sartor / 1e9 / r.peak_gflops
        print(
            f"| {name} | {r.sartor * 1e3:.2f} | {r.onnxruntime * 1e3:.2f} | {r.openvino * 1e3:.2f}"
            f" | {r.onnxruntime / r.sartor:.2f}x | {r.openvino / r.sartor:.2f}x"
            f" | {share:.0%} of {r.peak_gflops:.0f} GFLOP/s"
            f" | {r.load_seconds:.2f} | {r.error:.0e} |",
            flush=True,
        )
        results.append(r)
    versus_onnxruntime = statistics.geometric_mean(r.onnxruntime / r.sartor for r in results)
    versus_openvino = statistics.geometric_mean(r.openvino / r.sartor for r in results)
    print(f"| geometric mean | | | | {versus_onnxruntime:.2f}x | {versus_openvino:.2f}x | | | |")
    print(f"\n{arguments.threads} threads; {results[0].versions}")


if __name__ == "__main__":
    main()
