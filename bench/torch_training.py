"""Times an ordinary PyTorch training loop, in eager mode and over a module that Sartor compiles.

Each runs in a process of its own. Rounds are interleaved, and the best median counts.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from training import run_rounds

OPTIMIZERS = {"AdamW": ("eager", "backend"), "fused AdamW": ("fused", "backend-fused")}
TOLERANCE = 1e-3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["resnet18", "minilm"])
    parser.add_argument("--optimizers", nargs="+", choices=OPTIMIZERS, default=list(OPTIMIZERS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5)
    arguments = parser.parse_args()
    script = Path(__file__).with_name("training_torch.py")
    columns = ["model", "optimiser", "eager ms", "compiled ms", "peak MB", "s to the first step"]
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for name in arguments.models:
        for optimizer in arguments.optimizers:
            commands = {
                engine: [
                    sys.executable,
                    script,
                    engine,
                    ".",
                    name,
                    f"--threads={arguments.threads}",
                ]
                for engine in OPTIMIZERS[optimizer]
            }
            both = eager, ours = run_rounds(commands, arguments.rounds, arguments.seconds).values()
            np.testing.assert_allclose(ours.start["losses"], eager.start["losses"], TOLERANCE)
            cells = [name, optimizer, f"{eager.seconds * 1e3:.1f}"]
            cells.append(f"{ours.seconds * 1e3:.1f} ({eager.seconds / ours.seconds:.2f}x)")
            cells.append(" / ".join(f"{w.rounds[-1]['megabytes']:.0f}" for w in both))
            cells.append(" / ".join(f"{w.start['seconds']:.1f}" for w in both))
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
