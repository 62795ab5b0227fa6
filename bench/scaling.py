"""Simulates how far batch-1 models speed up on many cores, by `sartor bench --simulate-threads`."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from suite import SUITE, Workload

MODELS = ["ResNet-50", "BERT-base", "ViT-B/16", "MiniLM"]


def simulate(workload: Workload, precision: str, arguments: argparse.Namespace) -> list[Any]:
    with tempfile.NamedTemporaryFile(suffix=".npz") as inputs:
        arrays: dict[str, Any] = workload.inputs()
        np.savez(inputs.name, **arrays)
        command = [arguments.sartor, "bench", workload.path(arguments.folder), "-i", inputs.name]
        command += ["--precision", precision, "--threads", "1", "--seconds", arguments.seconds]
        command += ["--simulate-threads", arguments.threads, "--json"]
        runs: list[Any] = json.loads(subprocess.check_output(command))["simulation"]
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of the models")
    parser.add_argument("sartor", type=Path, help="the command-line tool")
    parser.add_argument("--models", nargs="+", default=MODELS, choices=SUITE)
    parser.add_argument("--threads", default="4,16,64")
    parser.add_argument("--seconds", default="2")
    arguments = parser.parse_args()
    counts = arguments.threads.split(",")

    print("Simulated on one core, with assumed barriers and no limit on memory bandwidth.\n")
    print(f"| model | precision | 1 thread ms | {' | '.join(f'{n} threads' for n in counts)} |")
    print("|---" * (3 + len(counts)) + "|")
    for name in arguments.models:
        for precision in "exact", "fast":
            runs = simulate(SUITE[name], precision, arguments)
            gains = " | ".join(f"{run['speedup']:.1f}x" for run in runs)
            print(
                f"| {name} | {precision} | {runs[0]['one_thread_ms']:.2f} | {gains} |", flush=True
            )


if __name__ == "__main__":
    main()
