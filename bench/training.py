"""Times a training step, with AdamW, beside PyTorch.

Rounds are interleaved, and each engine's best median counts.
"""

import argparse
import json
import signal
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

MODELS = ["mlp", "resnet18", "minilm", "lstm"]
PEERS = {"eager": "eager", "fused": "eager, fused AdamW", "compile": "torch.compile"}
TOLERANCE = 1e-2


class Worker:
    """It is stopped while another is timed."""

    def __init__(self, command: list[Any]) -> None:
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.start = self.report()
        self.rounds: list[dict[str, float]] = []

    def report(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"expected a report from {self.process.args!r}, got none")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def time_round(self, seconds: float) -> None:
        self.process.send_signal(signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        self.rounds.append(self.report())

    @property
    def seconds(self) -> float:
        return min(report["seconds"] for report in self.rounds)


def run_rounds(commands: dict[str, list[Any]], rounds: int, seconds: float) -> dict[str, Worker]:
    workers: dict[str, Worker] = {}
    try:
        for engine, command in commands.items():
            workers[engine] = Worker(command)
        for _ in range(rounds):
            for worker in workers.values():
                worker.time_round(seconds)
    finally:
        for worker in workers.values():
            worker.process.kill()
    return workers


def measure(name: str, arguments: argparse.Namespace) -> dict[str, Worker]:
    here = Path(__file__).parent
    rest = [arguments.folder, name, f"--threads={arguments.threads}"]
    precision = f"--precision={arguments.precision}"
    commands = {"sartor": [sys.executable, here / "training_sartor.py", precision, *rest]}
    for peer in arguments.peers:
        commands[peer] = [arguments.torch, here / "training_torch.py", peer, *rest]
    return run_rounds(commands, arguments.rounds, arguments.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("torch", help="a Python that has PyTorch")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--precision", choices=["exact", "fast"], default="exact")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5)
    arguments = parser.parse_args()
    columns = ["model", "Sartor ms", *(f"{PEERS[peer]} ms" for peer in arguments.peers)]
    columns += ["peak MB", "s to the first step"]
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    speedups: dict[str, list[float]] = {peer: [] for peer in arguments.peers}
    for name in arguments.models:
        workers = measure(name, arguments)
        ours, *peers = workers.values()
        for peer in peers:
            np.testing.assert_allclose(ours.start["losses"], peer.start["losses"], TOLERANCE)
        cells = [name, f"{ours.seconds * 1e3:.1f}"]
        cells += [f"{p.seconds * 1e3:.1f} ({p.seconds / ours.seconds:.2f}x)" for p in peers]
        cells.append(" / ".join(f"{w.rounds[-1]['megabytes']:.0f}" for w in workers.values()))
        cells.append(" / ".join(f"{w.start['seconds']:.1f}" for w in workers.values()))
        print("| " + " | ".join(cells) + " |", flush=True)
        for engine, gains in speedups.items():
            gains.append(workers[engine].seconds / ours.seconds)
    means = [f"{statistics.geometric_mean(gains):.2f}x" for gains in speedups.values()]
    print("| geometric mean | | " + " | ".join(means) + " | | |")


if __name__ == "__main__":
    main()
