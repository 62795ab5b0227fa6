"""Times causal attention against unmasked attention, in both precisions.

Rounds are interleaved, and each program's best median counts.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
from suite import Arrays
from timing import times_for

import sartor

HEADS, HEAD_SIZE = 12, 64
ROUND_SECONDS = 0.2


def runner(inputs: Arrays, causal: bool, precision: str, threads: int) -> Callable[[], object]:
    graph = sartor.Graph()
    tensors = [graph.input(name, array.shape) for name, array in inputs.items()]
    mask = tensors[3] if len(tensors) > 3 else None
    graph.output("y", sartor.attention(tensors[0], tensors[1], tensors[2], mask, causal=causal))
    return partial(sartor.compile(graph, precision=precision, threads=threads).run, inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=2048)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    tokens, random = arguments.tokens, np.random.default_rng(0)
    shape = (1, HEADS, tokens, HEAD_SIZE)
    plain: Arrays = {name: random.standard_normal(shape, np.float32) for name in "qkv"}
    bias = np.triu(np.full((tokens, tokens), np.finfo(np.float32).min), 1)
    cases = [(plain, False), (plain, True), (plain | {"mask": bias}, False)]

    print("| precision | unmasked ms | causal ms | the same mask as a tensor ms |")
    print("|---|---|---|---|")
    for precision in "exact", "fast":
        runs = [runner(inputs, causal, precision, arguments.threads) for inputs, causal in cases]
        rounds = [
            [statistics.median(times_for(run, ROUND_SECONDS)) for run in runs]
            for _ in range(arguments.rounds)
        ]
        unmasked, *others = map(min, zip(*rounds, strict=True))
        cells = [f"{seconds * 1e3:.1f} ({seconds / unmasked:.2f})" for seconds in others]
        print(f"| {precision} | {unmasked * 1e3:.1f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
