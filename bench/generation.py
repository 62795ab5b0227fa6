"""Compares `LanguageModel` with llama.cpp on the same GGUF files: speed, memory and accuracy."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from gguf_models import gguf_file, smollm2_folder
from llama_cpp_tools import LlamaCpp, Rates, Workload, output_of, read_reference

import sartor

MODELS, MIXES = ["135M", "1B"], ["Q4_0", "Q4_K_M", "Q8_0"]
BATCHES = [1, 2, 3, 4, 5, 6, 7, 8, 16]
# Each speed's workload, and the rate that counts.
SPEEDS = {
    "prompt-512": (Workload(512, 1), "prompt"),
    "prompt-4096": (Workload(4096, 1), "prompt"),
    "decode": (Workload(128, 32), "decode"),
    "batch-8": (Workload(32, 16, 8), "decode"),
}
SEARCHED = [
    f"-fa {flash} -ub {ubatch} {repack}"
    for flash in ("on", "off")
    for ubatch in (128, 512, 2048)
    for repack in ("--repack", "--no-repack")
]
# In each round, a workload is repeated until it has had about this many tokens.
TOKENS_PER_ROUND = {"135M": 2000, "1B": 200}

GENERATE = """
import sys, sartor
path, threads, prompt, steps = sys.argv[1], *map(int, sys.argv[2:])
model = sartor.LanguageModel(path, threads=threads)
tokens = model.encode("It is a stone. " * prompt)[:prompt]
print(repr(model.decode(model.generate(tokens, max_tokens=steps, end_tokens=[]))), flush=True)
"""
# A child starts with its parent's peak, so the parent must be a small process.
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""

random = np.random.default_rng(0)


@dataclass
class Result:
    measure: str
    unit: str
    sartor: float
    llama_cpp: float | None = None
    note: str = ""

    def cells(self) -> list[str]:
        figures = [
            "" if x is None else f"{x:,.0f}" if x >= 1000 else f"{x:.4g}"
            for x in (self.sartor, self.llama_cpp)
        ]
        ratio = f"{self.sartor / self.llama_cpp:.2f}x" if self.llama_cpp else ""
        return [self.measure, self.unit, *figures, ratio, self.note]


def best_settings(mix: str, rate: str) -> str:
    """What --search finds on a Zen 5. Repacking turns off the tiled GEMM for K formats."""
    is_tiled = mix == "Q4_K_M" and rate == "prompt"
    return f"-fa on -ub 512 {'--no-repack' if is_tiled else '--repack'}"


def rates_of(model: sartor.LanguageModel, work: Workload) -> Rates:
    """The prompts are new, so the cache holds none of them. A second call finds them there."""
    prompts = random.integers(model.vocabulary_size, size=(work.batch, work.prompt)).tolist()
    start = time.perf_counter()
    model.generate_batch(prompts, max_tokens=1, end_tokens=[])
    middle = time.perf_counter()
    model.generate_batch(prompts, max_tokens=work.steps, end_tokens=[])
    seconds = (middle - start, time.perf_counter() - middle)
    return Rates(work.batch * work.prompt / seconds[0], work.batch * work.steps / seconds[1])


def kl_divergence(model: sartor.LanguageModel, reference: Path) -> float:
    """As llama-perplexity computes it, without the tokens that the reference gives under e^-16."""
    means = []
    for tokens, expected in read_reference(reference):
        logits = model.logits(tokens)[len(tokens) // 2 : -1]
        logits -= logits.max(-1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(-1, keepdims=True))
        terms = np.where(expected > -16, np.exp(expected) * (expected - logits), 0)
        means.append(terms.sum(dtype=np.float64) / len(terms))
    return float(np.mean(means))


def seconds_to_last_line(command: list[str]) -> float:
    """Both engines print their last line once they have the token."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        times = [time.perf_counter() for _ in process.stdout or ()]
    if process.returncode != 0:
        output_of(command)  # Shows the error.
    return times[-1] - start


def read_into_page_cache(path: Path) -> None:
    with path.open("rb") as file:
        while file.read(1 << 20):
            pass


class Comparison:
    """The measures of one file."""

    def __init__(self, size: str, mix: str, peer: LlamaCpp, arguments: argparse.Namespace) -> None:
        self.size, self.mix, self.peer, self.arguments = size, mix, peer, arguments
        self.path = gguf_file(arguments.folder, size, mix, peer)

    def load(self, path: Path, **options: Any) -> sartor.LanguageModel:
        return sartor.LanguageModel(path, threads=self.peer.threads, cache=False, **options)

    @cached_property
    def model(self) -> sartor.LanguageModel:
        model = self.load(self.path, max_batch=max(BATCHES))
        rates_of(model, Workload(16, 1))
        return model

    def of_peer(self, measure: Callable[[], float]) -> float | None:
        return None if self.arguments.alone else measure()

    def speed(self, name: str) -> Iterator[Result]:
        work, rate = SPEEDS[name]
        repeats = max(TOKENS_PER_ROUND[self.size] // (work.batch * (work.prompt + work.steps)), 1)
        candidates = SEARCHED if self.arguments.search else [best_settings(self.mix, rate)]
        own, others = [], {settings: 0.0 for settings in candidates if not self.arguments.alone}
        for _ in range(self.arguments.rounds):
            own += [getattr(rates_of(self.model, work), rate) for _ in range(repeats)]
            for settings in others:
                runs = self.peer.rates(self.path, work, settings, repeats)
                others[settings] = max(others[settings], *(getattr(run, rate) for run in runs))
        searched = [f"{settings}: {x:.0f}" for settings, x in others.items()]
        note = ", ".join(searched) if self.arguments.search else ""
        yield Result(name, "tokens/s", max(own), max(others.values(), default=None), note)

    def batches(self) -> Iterator[Result]:
        best = dict.fromkeys(BATCHES, 0.0)
        for _, batch in itertools.product(range(self.arguments.rounds), BATCHES):
            best[batch] = max(best[batch], rates_of(self.model, Workload(8, 8, batch)).decode)
        for batch, rate in best.items():
            yield Result(f"batch of {batch}", "ms/token", 1000 / rate)

    def cold_and_warm(self, work: Workload, measure: Callable[[list[str]], float]) -> list[float]:
        """Measures a process with an empty compile cache, and then one with the cache it filled."""
        sizes = map(str, [self.peer.threads, work.prompt, work.steps])
        with tempfile.TemporaryDirectory(dir=self.arguments.folder) as cache:
            command = ["env", "-u", "SARTOR_CACHE_MB", f"SARTOR_CACHE_DIR={cache}"]
            command += [sys.executable, "-c", GENERATE, os.fspath(self.path), *sizes]
            return [measure(command), measure(command)]

    def memory(self) -> Iterator[Result]:
        def peak(command: list[str]) -> float:
            return float(output_of([sys.executable, "-c", PRINT_PEAK, *command]))

        work, settings = Workload(512, 16), best_settings(self.mix, "decode")
        other = self.of_peer(lambda: peak(self.peer.workload_command(self.path, work, settings, 1)))
        for state, own in zip(["cold", "cached"], self.cold_and_warm(work, peak), strict=True):
            yield Result(f"peak memory, {state}", "MB", own, other)

    def start(self) -> Iterator[Result]:
        work, own, others = Workload(32, 1), [], []
        command = self.peer.first_token_command(self.path, work.prompt)
        for _ in range(self.arguments.rounds):
            read_into_page_cache(self.path)
            own.append(self.cold_and_warm(work, seconds_to_last_line))
            others.append(self.of_peer(lambda: seconds_to_last_line(command)))
        other = min(filter(None, others), default=None)
        for state, seconds in zip(["cold", "cached"], np.min(own, 0), strict=True):
            yield Result(f"first token, {state}", "s", seconds, other)

    def kl(self) -> Iterator[Result]:
        if self.size != "135M":
            return
        folder = self.arguments.folder
        text, reference = folder / "text.txt", folder / "135M-F32.logits"
        if not reference.exists():
            text.write_text(" ".join(" ".join(topics[k] for k in ["execmodel", "types"]).split()))
            self.peer.save_reference(gguf_file(folder, "135M", "F32", self.peer), text, reference)
        other = self.of_peer(lambda: self.peer.kl_divergence(self.path, reference))
        yield Result("KL divergence", "nats", kl_divergence(self.model, reference), other)
        if weights := {"Q4_0": "int4", "Q8_0": "int8"}.get(self.mix):
            own = kl_divergence(self.load(smollm2_folder(), weights=weights), reference)
            yield Result(f'KL divergence, weights="{weights}"', "nats", own, other)

    def measure(self, name: str) -> Iterator[Result]:
        return self.speed(name) if name in SPEEDS else getattr(self, name)()


def parse_arguments() -> argparse.Namespace:
    measures = [*SPEEDS, "batches", "kl", "memory", "start"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the GGUF files, about 4 GB")
    parser.add_argument(
        "llama_cpp", type=Path, help="the folder of a build, with its tools in bin/"
    )
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--formats", nargs="+", choices=MIXES, default=MIXES)
    parser.add_argument("--measures", nargs="*", choices=measures, default=measures)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--search", action="store_true", help="tries several llama.cpp settings")
    parser.add_argument("--alone", action="store_true", help="measures only Sartor")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    peer = LlamaCpp(arguments.llama_cpp, arguments.threads)
    print("| model | measure | unit | Sartor | llama.cpp | ratio | note |\n" + "|---" * 7 + "|")
    ratios: dict[str, list[float]] = {}
    for size, mix in itertools.product(arguments.models, arguments.formats):
        comparison = Comparison(size, mix, peer, arguments)
        for result in itertools.chain.from_iterable(map(comparison.measure, arguments.measures)):
            print(f"| {size} {mix} |", " | ".join(result.cells()), "|", flush=True)
            if result.measure in SPEEDS and result.llama_cpp:
                ratios.setdefault(result.measure, []).append(result.sartor / result.llama_cpp)
    for name, values in ratios.items():
        mean = statistics.geometric_mean(values)
        print(f"\n{name}: geometric mean {mean:.2f}x, lowest {min(values):.2f}x")


if __name__ == "__main__":
    main()
