"""Times GPT-2's decode step beside ONNX Runtime and OpenVINO, and generates from its packages."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import decoders
import engines
import numpy as np
from suite import decode_inputs
from worker import started

BIN = Path(__file__).parents[1] / "build/bin"
# The file, whether activations are rounded to 8 bits, and how far the logits may differ.
FORMS = {
    "float32": ("gpt2", False, 1e-4),
    "int4": ("gpt2-int4", False, 1e-4),
    "int4, int8 activations": ("gpt2-int4-int8", True, 5e-2),
}
COLUMNS = [
    "weights",
    "cached",
    "Sartor ms",
    "ONNX Runtime ms",
    "OpenVINO ms",
    "vs the faster",
    "GB/s, Sartor / reading",
]
# Every matrix of the 12 layers and the head, in float32.
WEIGHT_BYTES = 4 * 768 * (12 * 12 * 768 + 50257)
POSITION_BYTES = 4 * 768 * 2 * 12


def read_bandwidth(threads: int) -> float:
    return float(subprocess.check_output([BIN / "bench_bandwidth", str(threads)]))


def time_step(form: str, cached: int, arguments: argparse.Namespace) -> list[str]:
    file, rounds, tolerance = FORMS[form]
    model = arguments.folder / f"{file}.onnx"
    entrants: list[tuple[engines.Loader, Path]] = [
        (partial(decoders.load_sartor, rounds_activations=rounds), model),
        (engines.load_onnxruntime, model),
        (engines.load_onnxruntime, engines.optimized_for_onnxruntime(model, "gpt2")),
        (partial(engines.load_openvino, rounds_activations=rounds), model),
        (partial(decoders.load_openvino, rounds_activations=rounds), model),
    ]
    readings = []
    with started(entrants, partial(decode_inputs, 1, cached), arguments.threads) as workers:
        expected = workers[1].start.outputs[0]
        for number, worker in enumerate(workers):
            error = abs(worker.start.outputs[0] - expected).max() / abs(expected).max()
            if not error <= tolerance:
                sys.exit(f"{file}: engine {number} differs from ONNX Runtime by {error:.1e}")
        for _ in range(arguments.rounds):
            for worker in workers:
                worker.time_round(arguments.seconds)
            readings += [read_bandwidth(arguments.threads)] if form == "float32" else []
    own, *others = (min(worker.medians) for worker in workers)
    cells = [
        form,
        str(cached),
        *(f"{t * 1e3:.2f}" for t in (own, min(others[:2]), min(others[2:]))),
    ]
    rate = (WEIGHT_BYTES + POSITION_BYTES * cached) / own / 1e9
    share = f"{rate:.1f} / {max(readings):.1f} ({rate / max(readings):.0%})" if readings else ""
    return [*cells, f"{min(others) / own:.2f}x", share]


def generate_from_package(file: str, folder: Path, threads: int) -> str:
    import sartor

    tokens = np.load(folder / "gpt2-tokens.npz")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        package = Path(scratch, "decoder.sartor")
        sartor.compile(decoders.stateful_graph(folder / f"{file}.onnx"), cache=False).save(package)
        command = [
            BIN / "bench_decode_package",
            package,
            str(threads),
            "64",
            *map(str, tokens["prompt"]),
        ]
        report = json.loads(subprocess.check_output([str(part) for part in command]))
    same = np.append(report["tokens"] == tokens["generated"], False).argmin()
    if file == "gpt2" and same < 64:
        sys.exit(f"{file}: only {same} of 64 tokens are PyTorch's")
    return (
        f"| {file} | {same} | {report['tokens_per_second']:.0f} | {report['peak_megabytes']:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--cached", type=int, nargs="+", default=[128, 1000])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.4)
    arguments = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|\n|" + "---|" * len(COLUMNS))
    for form in arguments.only:
        for cached in arguments.cached:
            print("|", " | ".join(time_step(form, cached, arguments)), "|", flush=True)
    print(
        "\n| package | first tokens that are PyTorch's, of 64 | tokens/s | peak MB |"
        "\n|---|---|---|---|"
    )
    for file in ["gpt2", "gpt2-int4"]:
        print(generate_from_package(file, arguments.folder, arguments.threads), flush=True)


if __name__ == "__main__":
    main()
