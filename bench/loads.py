"""The time to load a model in a fresh process, and that process's peak memory."""

import compileall
import importlib.util
import statistics
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import engines
import numpy as np
from suite import Workload
from worker import Start, started

COLD, FAST, CACHED, PEER = "exact", "fast", "cached", "ONNX Runtime"
LOADERS = [COLD, FAST, CACHED, PEER]
COLUMNS = [
    "model",
    *(f"{loader} s" for loader in LOADERS),
    "filling the cache s",
    "exact / ONNX Runtime",
    "cached / ONNX Runtime",
    f"peak MB: {' / '.join(LOADERS)}",
]


@dataclass
class Loads:
    """Medians by loader."""

    seconds: dict[str, float]
    megabytes: dict[str, float]
    filling_seconds: float

    def ratio(self, loader: str) -> float:
        return self.seconds[loader] / self.seconds[PEER]

    def cells(self) -> list[str]:
        return [
            *(f"{self.seconds[loader]:.3f}" for loader in LOADERS),
            f"{self.filling_seconds:.2f}",
            *(f"{self.ratio(loader):.2f}" for loader in (COLD, CACHED)),
            " / ".join(f"{self.megabytes[loader]:.0f}" for loader in LOADERS),
        ]


def measure(workload: Workload, folder: Path, threads: int, rounds: int) -> Loads:
    def start(load: engines.Loader) -> Start:
        with started([(load, workload.path(folder))], workload.inputs, threads) as (worker,):
            return worker.start

    with tempfile.TemporaryDirectory() as cache:
        loaders: dict[str, engines.Loader] = {
            COLD: engines.load_sartor,
            FAST: partial(engines.load_sartor, precision="fast"),
            CACHED: partial(engines.load_sartor, cache=Path(cache)),
            PEER: engines.load_onnxruntime,
        }
        starts = {name: [start(load)] for name, load in loaders.items() if name != CACHED}
        filling = start(loaders[CACHED])
        starts[CACHED] = [start(loaders[CACHED])]
        for _ in range(rounds - 1):
            for name, load in loaders.items():
                starts[name].append(start(load))
    if not all(map(np.array_equal, starts[CACHED][-1].outputs, starts[COLD][0].outputs)):
        sys.exit(f"{workload.file}: the cached program's outputs differ from the compiled one's")
    return Loads(
        {name: statistics.median(s.load_seconds for s in each) for name, each in starts.items()},
        {name: statistics.median(s.peak_megabytes for s in each) for name, each in starts.items()},
        filling.load_seconds,
    )


def compile_bytecode() -> None:
    """As pip does for an installed package. A build folder may have none."""
    package = importlib.util.find_spec("sartor")
    assert package and package.origin
    compileall.compile_dir(Path(package.origin).parent, quiet=2)


def print_summary(results: dict[str, Loads]) -> None:
    mean = statistics.geometric_mean(loads.ratio(COLD) for loads in results.values())
    lag, lagging = max((r.seconds[COLD] - r.seconds[PEER], name) for name, r in results.items())
    ratio, slowest = max((loads.ratio(CACHED), name) for name, loads in results.items())
    extra = statistics.median(r.megabytes[COLD] - r.megabytes[PEER] for r in results.values())
    print(f"\nCold load: {mean:.2f}x {PEER}'s time (geometric mean).")
    print(f"Worst lag: {lag:+.2f} s ({lagging}).")
    print(f"Worst cached load: {ratio:.2f}x {PEER}'s time ({slowest}).")
    print(f"Peak memory: {extra:+.0f} MB against {PEER}'s (median).")


def print_table(workloads: dict[str, Workload], folder: Path, threads: int, rounds: int) -> None:
    """It leaves out the workloads that repeat an earlier one's file."""
    compile_bytecode()
    print(f"\nloads, threads: {threads}\n")
    print("|", " | ".join(COLUMNS), "|\n" + "| --- " * len(COLUMNS) + "|")
    results: dict[str, Loads] = {}
    for name, workload in workloads.items():
        if all(workloads[earlier].file != workload.file for earlier in results):
            results[name] = measure(workload, folder, threads, rounds)
            print("|", " | ".join([name, *results[name].cells()]), "|", flush=True)
    print_summary(results)
