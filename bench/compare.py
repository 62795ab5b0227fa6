"""Times Sartor, in both precisions, beside ONNX Runtime and OpenVINO.

Rounds are interleaved, and each engine's best median counts. A last table gives load times and
peak memory.
"""

import argparse
import statistics
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import engines
import loads
from suite import GROUPS, LOADS_ONLY, Workload
from worker import Start, Worker

EXACT, FAST, PINNED = "Sartor", "Sartor fast", "pinned"
PEER, OPENVINO, DEFAULT_OPENVINO = "ONNX Runtime", "OpenVINO f32", "OpenVINO as installed"
TIMED = [EXACT, FAST, PEER, OPENVINO, DEFAULT_OPENVINO]
TOLERANCES = {FAST: 1e-2, DEFAULT_OPENVINO: float("inf")}
FLOAT32_TOLERANCE = 1e-4
COLUMNS = [
    "model",
    *(f"{engine} ms" for engine in TIMED),
    "exact vs float32",
    "fast vs float32",
    "fast vs OpenVINO as installed",
    "error, exact / fast / OpenVINO as installed",
    "symbolic / pinned",
]


def error_of(actual: Start, expected: Start) -> float:
    pairs = zip(actual.outputs, expected.outputs, strict=True)
    return max(float(abs(a - e).max() / abs(e).max()) for a, e in pairs)


@dataclass
class Result:
    seconds: dict[str, float]
    starts: dict[str, Start]

    @property
    def speedups(self) -> list[float]:
        float32 = min(self.seconds[PEER], self.seconds[OPENVINO])
        fast = self.seconds[FAST]
        return [
            float32 / self.seconds[EXACT],
            float32 / fast,
            self.seconds[DEFAULT_OPENVINO] / fast,
        ]

    def cells(self) -> list[str]:
        errors = [
            error_of(self.starts[e], self.starts[PEER]) for e in (EXACT, FAST, DEFAULT_OPENVINO)
        ]
        pinned = self.seconds.get(PINNED)
        return [
            *(f"{self.seconds[engine] * 1e3:.2f}" for engine in TIMED),
            *(f"{speedup:.2f}x" for speedup in self.speedups),
            " / ".join(f"{error:.0e}" for error in errors),
            f"{self.seconds[EXACT] / pinned:.2f}" if pinned else "",
        ]


def measure(workload: Workload, threads: int, arguments: argparse.Namespace) -> Result:
    model = workload.path(arguments.folder)
    entrants: list[tuple[str, engines.Loader, Path]] = [
        (PEER, engines.load_onnxruntime, model),
        (EXACT, engines.load_sartor, model),
        (FAST, partial(engines.load_sartor, precision="fast"), model),
        (OPENVINO, engines.load_openvino, model),
        (DEFAULT_OPENVINO, engines.load_default_openvino, model),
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
            tolerance = TOLERANCES.get(name, FLOAT32_TOLERANCE)
            if not (error := error_of(workers[-1][1].start, workers[0][1].start)) <= tolerance:
                sys.exit(f"{path.name}: {name} differs from {PEER} by {error:.1e} > {tolerance}")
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
    means = map(
        statistics.geometric_mean, zip(*(result.speedups for result in results), strict=True)
    )
    print_row(["geometric mean", *[""] * len(TIMED), *(f"{mean:.2f}x" for mean in means)])
    return results


def print_speeds(groups: dict[str, dict[str, Workload]], arguments: argparse.Namespace) -> None:
    results: list[Result] = []
    for group, chosen in groups.items():
        bits = set()
        for threads in arguments.threads if chosen else []:
            print(f"\n{group}, threads: {threads}\n")
            table = print_table(chosen, threads, arguments)
            starts = [result.starts[engine] for result in table for engine in (EXACT, FAST)]
            bits.add(b"".join(x.tobytes() for start in starts for x in start.outputs))
            results += table
        if len(bits) > 1:
            sys.exit(f"{group}: Sartor's outputs depend on the number of threads")
    idle = max(result.starts[EXACT].idle_cores for result in results)
    print(f"\nFrom 10 ms after a run, Sartor used at most {idle:.1%} of a core.")
    print(", ".join(f"{e} {results[0].starts[e].version}" for e in (EXACT, PEER, OPENVINO)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export_models.py wrote the models")
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 1])
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the models' names")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.4, help="for each engine in each round")
    parser.add_argument("--loads", action="store_true", help="measure only loads and peak memory")
    parser.add_argument("--load-rounds", type=int, default=3)
    arguments = parser.parse_args()

    def selected(workloads: dict[str, Workload]) -> dict[str, Workload]:
        return {n: w for n, w in workloads.items() if any(part in n for part in arguments.only)}

    groups = {group: selected(GROUPS[group]) for group in arguments.groups}
    timed = {name: workload for chosen in groups.values() for name, workload in chosen.items()}
    workloads = timed | selected(LOADS_ONLY)
    if not workloads:
        sys.exit(f"no model's name holds any of {arguments.only}")
    if timed and not arguments.loads:
        print_speeds(groups, arguments)
    loads.print_table(workloads, arguments.folder, arguments.threads[0], arguments.load_rounds)


if __name__ == "__main__":
    main()
