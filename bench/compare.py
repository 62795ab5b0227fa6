"""Times Sartor beside ONNX Runtime and OpenVINO.

Rounds are interleaved, and each engine's best median counts.
"""

import argparse
import statistics
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import engines
from suite import GROUPS, Workload
from worker import Start, Worker

TOLERANCE = 1e-4
SARTOR, PINNED, PEER, OPENVINO = "Sartor", "pinned", "ONNX Runtime", "OpenVINO"
COLUMNS = [
    "model",
    "Sartor ms",
    "ONNX Runtime ms",
    "OpenVINO ms",
    "vs the faster",
    "symbolic / pinned",
    "load s, Sartor / ONNX Runtime",
    "peak MB, Sartor / ONNX Runtime",
    "error",
]


def error_of(actual: Start, expected: Start) -> float:
    pairs = zip(actual.outputs, expected.outputs, strict=True)
    return max(float(abs(a - e).max() / abs(e).max()) for a, e in pairs)


@dataclass
class Result:
    seconds: dict[str, float]
    starts: dict[str, Start]

    @property
    def speedup(self) -> float:
        return min(self.seconds[PEER], self.seconds[OPENVINO]) / self.seconds[SARTOR]

    def cells(self) -> list[str]:
        ours, theirs = self.starts[SARTOR], self.starts[PEER]
        pinned = self.seconds.get(PINNED)
        return [
            *(f"{self.seconds[engine] * 1e3:.2f}" for engine in (SARTOR, PEER, OPENVINO)),
            f"{self.speedup:.2f}x",
            f"{self.seconds[SARTOR] / pinned:.2f}" if pinned else "",
            f"{ours.load_seconds:.2f} / {theirs.load_seconds:.2f}",
            f"{ours.peak_megabytes:.0f} / {theirs.peak_megabytes:.0f}",
            f"{error_of(ours, theirs):.0e}",
        ]


def measure(workload: Workload, threads: int, arguments: argparse.Namespace) -> Result:
    model = workload.path(arguments.folder)
    entrants: list[tuple[str, engines.Loader, Path]] = [
        (PEER, engines.load_onnxruntime, model),
        (SARTOR, engines.load_sartor, model),
        (OPENVINO, engines.load_openvino, model),
    ]
    if workload.pins:
        entrants.append((PINNED, partial(engines.load_sartor, dims=workload.pins), model))
    if workload.family:
        optimized = engines.optimized_for_onnxruntime(model, workload.family)
        entrants.append((PEER, engines.load_onnxruntime, optimized))
    workers: list[tuple[str, Worker]] = []
    try:
        for name, load, path in entrants:
            workers.append((name, Worker(load, path, workload.inputs, threads)))
            if not (error := error_of(workers[-1][1].start, workers[0][1].start)) <= TOLERANCE:
                sys.exit(f"{path.name}: {name} differs from {PEER} by {error:.1e} > {TOLERANCE}")
        for _ in range(arguments.rounds):
            for _, worker in workers:
                worker.time_round(arguments.seconds)
    finally:
        for _, worker in workers:
            worker.process.kill()
    result = Result({}, {})
    for name, worker in workers:
        result.starts.setdefault(name, worker.start)
        result.seconds[name] = min(*worker.medians, result.seconds.get(name, float("inf")))
    return result


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells + [""] * (len(COLUMNS) - len(cells))), "|", flush=True)


def print_table(
    workloads: dict[str, Workload], threads: int, arguments: argparse.Namespace
) -> list[Result]:
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    results = []
    for name, workload in workloads.items():
        results.append(measure(workload, threads, arguments))
        print_row([name, *results[-1].cells()])
    mean = statistics.geometric_mean(result.speedup for result in results)
    print_row(["geometric mean", "", "", "", f"{mean:.2f}x"])
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export_models.py wrote the models")
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 1])
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the models' names")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.4, help="for each engine in each round")
    arguments = parser.parse_args()

    results: list[Result] = []
    for group in arguments.groups:
        chosen = {n: w for n, w in GROUPS[group].items() if any(p in n for p in arguments.only)}
        bits = set()
        for threads in arguments.threads if chosen else []:
            print(f"\n{group}, threads: {threads}\n")
            table = print_table(chosen, threads, arguments)
            bits.add(b"".join(x.tobytes() for r in table for x in r.starts[SARTOR].outputs))
            results += table
        if len(bits) > 1:
            sys.exit(f"{group}: Sartor's outputs depend on the number of threads")
    if not results:
        sys.exit(f"no model's name holds any of {arguments.only}")
    idle = max(result.starts[SARTOR].idle_cores for result in results)
    print(f"\nFrom 10 ms after a run, Sartor used at most {idle:.1%} of a core.")
    print(", ".join(f"{e} {results[0].starts[e].version}" for e in (SARTOR, PEER, OPENVINO)))


if __name__ == "__main__":
    main()
