"""Compiles a small trained model, and has it name four freshly drawn shapes."""

import statistics
import time
import timeit
from pathlib import Path

import numpy as np
from drawing import SHAPES, SIZE, draw

import sartor


def main() -> None:
    start = time.perf_counter()
    program = sartor.compile(sartor.load(Path(__file__).with_name("shapes.onnx")))
    compile_seconds = time.perf_counter() - start

    random = np.random.default_rng(1)
    inputs = {"pictures": np.stack([draw(shape, random) for shape in SHAPES])}
    probabilities = program.run(inputs)["probabilities"]
    run_seconds = statistics.median(
        timeit.repeat(lambda: program.run(inputs), number=1, repeat=200)
    )

    # A character is about twice as high as it is wide.
    for row in np.concatenate(inputs["pictures"][:, 0, ::2], axis=1):
        print("".join("#" if pixel > 0.5 else " " for pixel in row).rstrip())
    print(
        "".join(f"{SHAPES[p.argmax()]} {p.max():.1%}".center(SIZE) for p in probabilities).rstrip()
    )
    print(f"\nCompiled in {compile_seconds * 1e3:.0f} ms; ran in {run_seconds * 1e3:.3f} ms.")


if __name__ == "__main__":
    main()
