"""Times int8 models beside ONNX Runtime and OpenVINO, and beside their float32 forms in Sartor."""

import argparse
import statistics
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import engines
import numpy as np
from suite import HELD_OUT, SUITE
from worker import Worker, started

GROUPS = {
    "suite": {"ResNet-50": "resnet50", "MobileNetV2": "mobilenetv2", "MiniLM": "minilm"},
    "held-out": {name: workload.file for name, workload in HELD_OUT.items()},
}
MODELS = GROUPS["suite"] | GROUPS["held-out"]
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


def best_of(workers: list[Worker]) -> float:
    return min(min(worker.medians) for worker in workers)


def measure(name: str, arguments: argparse.Namespace) -> float:
    workload, model = (SUITE | HELD_OUT)[name], arguments.folder / f"{MODELS[name]}-int8.onnx"
    entrants: list[tuple[engines.Loader, Path]] = [
        (partial(engines.load_onnxruntime, is_exact=True), model),
        (engines.load_sartor, workload.path(arguments.folder)),
        (engines.load_sartor, model),
        (engines.load_onnxruntime, model),
    ]
    if workload.family:
        entrants.append(
            (engines.load_onnxruntime, engines.optimized_for_onnxruntime(model, workload.family))
        )
    with ExitStack() as stack:
        start = partial(started, make_inputs=workload.inputs, threads=arguments.threads)
        exact, floats, own, *others = stack.enter_context(start(entrants))
        openvino: list[Worker] = []
        with suppress(EOFError):  # OpenVINO crashes on some quantised models.
            openvino = stack.enter_context(start([(engines.load_openvino, model)]))
        # A float between two products may round to another code, and that spreads.
        if not error_of(own, exact) < error_of(floats, exact):
            sys.exit(f"{name}: Sartor differs from exact arithmetic by {error_of(own, exact):.1e}")
        for _ in range(arguments.rounds):
            for worker in [floats, own, *others, *openvino]:
                worker.time_round(arguments.seconds)
    gain = best_of(others + openvino) / best_of([own])
    times = [f"{best_of(w) * 1e3:.2f}" if w else "crashes" for w in ([own], others, openvino)]
    errors = [
        f"{error_of(w[0], exact):.1%}" if w else "-" for w in ([own], others, openvino, [floats])
    ]
    cells = [
        name,
        *times,
        f"{gain:.2f}x",
        f"{best_of([floats]) / best_of([own]):.2f}x",
        " / ".join(errors),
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
    for group, names in GROUPS.items():
        if gains := [measure(name, arguments) for name in names if name in arguments.only]:
            print(
                f"| geometric mean, {group} | | | | {statistics.geometric_mean(gains):.2f}x | | |"
            )


if __name__ == "__main__":
    main()
