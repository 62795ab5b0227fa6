"""Times single operators against ONNX Runtime or NumPy, to find those that are slow in Sartor."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from operator_cases import CASES, Case, NumpyCase

import sartor

# The newest ONNX Runtime, apart from the pinned one that the tests use.
sys.path.insert(0, str(Path(__file__).parents[1] / ".cache" / "peers"))

Runner = Callable[[], list[NDArray[Any]]]

ROUNDS = 7
ROUND_SECONDS = 0.012
LEAST_RUNS = 3
TOLERANCE = 1e-4


def load_runners(case: Case | NumpyCase, threads: int) -> tuple[Runner, Runner]:
    import onnxruntime

    if isinstance(case, NumpyCase):
        graph, arrays = case.build()
        built = sartor.compile(graph, threads=threads, cache=False)
        return lambda: list(built.run(arrays).values()), lambda: [case.peer(*arrays.values())]

    model, inputs = case.build()
    program = sartor.compile(sartor.load(model), threads=threads, cache=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: list(program.run(inputs).values()), lambda: session.run(None, inputs)


def agree(ours: Runner, theirs: Runner) -> bool:
    return all(
        actual.shape == wanted.shape
        and np.allclose(actual, wanted, rtol=0, atol=TOLERANCE * np.abs(wanted).max())
        for actual, wanted in zip(ours(), theirs(), strict=True)
    )


def wait_for_spinning_threads() -> None:
    """An engine's workers spin for a while after a run, and would take the other's cores."""
    pause = 0.005
    for _ in range(100):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def median_milliseconds(run: Runner) -> float:
    run()
    times: list[float] = []
    while len(times) < LEAST_RUNS or sum(times) < ROUND_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def best_times(runners: tuple[Runner, ...], threads: int) -> list[float]:
    best = [float("inf")] * len(runners)
    for _ in range(ROUNDS):
        for i, run in enumerate(runners):
            if threads > 1:
                wait_for_spinning_threads()
            best[i] = min(best[i], median_milliseconds(run))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="time only the names that hold one of these")
    parser.add_argument(
        "--threads", type=int, default=1, help="NumPy follows OPENBLAS_NUM_THREADS instead"
    )
    arguments = parser.parse_args()

    print("| operator | Sartor ms | peer ms | ratio |\n|---|--:|--:|--:|")
    wrong = []
    for name, case in CASES.items():
        if not any(part.lower() in name.lower() for part in arguments.filters or [""]):
            continue
        runners = load_runners(case, arguments.threads)
        if not agree(*runners):
            wrong.append(name)
        ours, theirs = best_times(runners, arguments.threads)
        print(f"| {name} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f} |", flush=True)
    if wrong:
        sys.exit(f"the results differ from the peer's for: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
