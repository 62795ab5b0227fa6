"""Runs one compiled MiniLM at 1,000 different shapes, and reports its memory and its code."""

import argparse
import itertools
import random
from pathlib import Path

from suite import token_inputs

import sartor

SHAPES = list(itertools.product(range(1, 9), range(1, 513)))


def resident_megabytes() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) / 1024


def executable_mappings() -> set[str]:
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {line.split()[0] for line in lines if "x" in line.split()[1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--count", type=int, default=1000, help=f"{len(SHAPES)} runs every shape")
    arguments = parser.parse_args()

    program = sartor.compile(sartor.load(arguments.model), cache=False)
    # The arena grows to the largest run, so that one comes first.
    program.run(token_inputs(*SHAPES[-1]))
    code = executable_mappings()
    print(f"after the largest shape: {resident_megabytes():.1f} MB resident")
    for count, shape in enumerate(random.Random(0).sample(SHAPES, arguments.count), 1):
        program.run(token_inputs(*shape))
        if count % max(arguments.count // 5, 1) == 0:
            print(f"after {count} shapes: {resident_megabytes():.1f} MB resident", flush=True)
    print(f"executable mappings added: {len(executable_mappings() - code)}")


if __name__ == "__main__":
    main()
