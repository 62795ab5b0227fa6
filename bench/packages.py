"""Times packages beside programs compiled in place, and weighs them beside ONNX Runtime."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import engines
import numpy as np
from suite import SUITE, Workload
from worker import Worker

BIN = Path(__file__).parents[1] / "build/bin"
COLUMNS = [
    "model",
    "package MB",
    "first result ms",
    "less one run",
    "run ms",
    "package / in place",
    "peak MB, `sartor-run`",
    "ONNX Runtime",
    "less Python",
]


def seconds_to_finish(command: list[str | Path]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def load_nothing(model: Path, threads: int) -> tuple[str, engines.Runner]:
    return "", lambda inputs: []


def best_medians(workers: list[Worker], arguments: argparse.Namespace) -> list[float]:
    for _ in range(arguments.rounds):
        for worker in workers:
            worker.time_round(arguments.seconds)
    return [min(worker.medians) for worker in workers]


def measure(workload: Workload, scratch: Path, arguments: argparse.Namespace) -> list[str]:
    model, package, inputs = workload.path(arguments.folder), scratch / "p", scratch / "in.npz"
    seconds_to_finish([BIN / "sartor", "compile", model, "-o", package, "--no-cache"])
    np.savez(inputs, allow_pickle=False, **workload.inputs())
    run: list[str | Path] = [BIN / "sartor-run", package, "-i", inputs]
    run += ["--map-file"] if arguments.map_file else []
    run += ["--threads", str(arguments.threads)]
    first = statistics.median(seconds_to_finish(run) for _ in range(arguments.rounds))
    report = json.loads(subprocess.check_output([*run, "--bench", "--seconds=0", "--json"]))

    entrants: list[tuple[engines.Loader, Path]] = [
        (engines.load_package, package),
        (engines.load_sartor, model),
        (engines.load_onnxruntime, model),
        (load_nothing, model),
    ]
    workers = [Worker(load, path, workload.inputs, arguments.threads) for load, path in entrants]
    try:
        packaged, in_place = best_medians(workers[:2], arguments)
    finally:
        for worker in workers:
            worker.process.kill()
    loaded, compiled, peer, python = (worker.start for worker in workers)
    if [x.tobytes() for x in loaded.outputs] != [x.tobytes() for x in compiled.outputs]:
        sys.exit(f"{model.name}: the package gives other bits than the program")
    peaks = [report["peak_mb"], peer.peak_megabytes, peer.peak_megabytes - python.peak_megabytes]
    return [
        f"{package.stat().st_size / 2**20:.0f}",
        f"{first * 1e3:.0f}",
        f"{(first - packaged) * 1e3:.0f}",
        f"{packaged * 1e3:.2f}",
        f"{packaged / in_place:.3f}",
        *(f"{peak:.0f}" for peak in peaks),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export_models.py wrote the models")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the models' names")
    parser.add_argument("--map-file", action="store_true", help="pass that to sartor-run")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.4, help="for each engine in each round")
    arguments = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for name, workload in SUITE.items():
        if any(part in name for part in arguments.only):
            with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
                cells = measure(workload, Path(scratch), arguments)
            print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
