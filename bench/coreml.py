"""Times converted Core ML models beside the ONNX forms of the same PyTorch models."""

import argparse
import statistics
from functools import partial
from pathlib import Path

import engines
import numpy as np
from suite import Arrays
from worker import Worker

FORMS = ["float32", "float16", "int4"]


def read_inputs(path: Path) -> Arrays:
    return {name: array for name, array in np.load(path).items() if name != "output"}


def measure(folder: Path, arguments: argparse.Namespace) -> list[str]:
    files = [("model.onnx", folder / "onnx_inputs.npz")]
    files += [(f"{form}.mlpackage", max(folder.glob("run*.npz"))) for form in FORMS]
    workers = [
        Worker(engines.load_sartor, folder / model, partial(read_inputs, inputs), arguments.threads)
        for model, inputs in files
    ]
    for _ in range(arguments.rounds):
        for worker in workers:
            worker.time_round(arguments.seconds)
    for worker in workers:
        worker.process.kill()
    onnx = workers[0].medians
    cells = [folder.name, f"{statistics.median(onnx) * 1000:.2f}"]
    for worker in workers[1:]:
        ratios = (own / other for own, other in zip(worker.medians, onnx, strict=True))
        cells.append(f"{statistics.median(ratios):.2f}")
    return [*cells, " / ".join(f"{worker.start.load_seconds:.1f}" for worker in workers)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="by default, all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=float, default=0.3)
    arguments = parser.parse_args()
    columns = ["model", "ONNX ms", *(f"{form} / ONNX" for form in FORMS), "seconds to compile each"]
    print("|", " | ".join(columns), "|\n|" + "---|" * len(columns))
    for folder in sorted(path.parent for path in arguments.folder.glob("*/model.onnx")):
        if folder.name in (arguments.names or [folder.name]):
            print("|", " | ".join(measure(folder, arguments)), "|", flush=True)


if __name__ == "__main__":
    main()
