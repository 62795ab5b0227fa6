"""Times int8 models beside ONNX Runtime and OpenVINO, and beside their float32 forms in Sartor."""

import argparse
import statistics
import sys
from functools import partial
from pathlib import Path

import engines
import numpy as np
from suite import SUITE
from worker import Worker, started

MODELS = {"ResNet-50": "resnet50-int8", "MobileNetV2": "mobilenetv2-int8", "MiniLM": "minilm-int8"}
COLUMNS = [
    "model",
    "Sartor ms",
    "ONNX Runtime ms",
    "OpenVINO ms",
    "vs the faster",
    "vs our float32",
    "from exact, Sartor / ONNX Runtime / OpenVINO / float32",
]


def error_of(worker: Worker, exact: Worker) -> float:
    actual, expected = worker.start.outputs[0], exact.start.outputs[0]
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def measure(name: str, arguments: argparse.Namespace) -> float:
    workload, model = SUITE[name], arguments.folder / f"{MODELS[name]}.onnx"
    entrants: list[tuple[engines.Loader, Path]] = [
        (partial(engines.load_onnxruntime, is_exact=True), model),
        (engines.load_sartor, workload.path(arguments.folder)),
        (engines.load_sartor, model),
        (engines.load_openvino, model),
        (engines.load_onnxruntime, model),
    ]
    if workload.family:
        entrants.append(
            (engines.load_onnxruntime, engines.optimized_for_onnxruntime(model, workload.family))
        )
    with started(entrants, workload.inputs, arguments.threads) as (exact, *workers):
        errors = [error_of(workers[i], exact) for i in (1, 3, 2, 0)]
        # A float between two products may round to another code, and that spreads.
        if not errors[0] < errors[-1]:
            sys.exit(f"{name}: Sartor differs from exact arithmetic by {errors[0]:.1e}")
        for _ in range(arguments.rounds):
            for worker in workers:
                worker.time_round(arguments.seconds)
    floats, own, openvino, *others = (min(worker.medians) for worker in workers)
    gain = min(openvino, *others) / own
    times = [f"{seconds * 1e3:.2f}" for seconds in (own, min(others), openvino)]
    cells = [
        name,
        *times,
        f"{gain:.2f}x",
        f"{floats / own:.2f}x",
        " / ".join(f"{e:.1%}" for e in errors),
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.3)
    arguments = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|\n|" + "---|" * len(COLUMNS))
    gains = [measure(name, arguments) for name in arguments.only]
    print(f"| geometric mean | | | | {statistics.geometric_mean(gains):.2f}x | | |")


if __name__ == "__main__":
    main()
