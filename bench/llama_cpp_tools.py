"""Runs the tools of a llama.cpp build."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TOOLS = ["llama-batched-bench", "llama-bench", "llama-perplexity", "llama-quantize"]
KL_CONTEXT, KL_CHUNKS = 1024, 4


class Workload(NamedTuple):
    """`batch` prompts of `prompt` tokens each, and then `steps` decode steps of them all."""

    prompt: int
    steps: int
    batch: int = 1


class Rates(NamedTuple):
    """In tokens per second, over the whole batch."""

    prompt: float
    decode: float


def output_of(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)[:300]} failed:\n{result.stderr[-2000:]}")
    return result.stdout


@dataclass
class LlamaCpp:
    folder: Path
    threads: int

    def __post_init__(self) -> None:
        if missing := [tool for tool in TOOLS if not (self.folder / "bin" / tool).exists()]:
            sys.exit(f"expected a llama.cpp build, got {self.folder}, without bin/{missing[0]}")

    def command(self, tool: str, *arguments: object) -> list[str]:
        return [str(part) for part in (self.folder / "bin" / tool, *arguments)]

    def model_command(self, tool: str, model: Path, *arguments: object) -> list[str]:
        # A mapped file would stay in memory beside its repacked weights.
        return self.command(tool, "-m", model, "-t", self.threads, "-lm", "none", *arguments)

    def quantize(self, source: Path, target: Path, mix: str) -> None:
        unfinished = target.with_suffix(".partial")
        output_of(self.command("llama-quantize", source, unfinished, mix, self.threads))
        unfinished.rename(target)

    def workload_command(
        self, model: Path, work: Workload, settings: str, repeats: int
    ) -> list[str]:
        return self.model_command(
            "llama-batched-bench",
            model,
            *("-c", work.batch * (work.prompt + work.steps), "--output-format", "jsonl"),
            *(
                "-npp",
                work.prompt,
                "-ntg",
                work.steps,
                "-npl",
                ",".join([str(work.batch)] * repeats),
            ),
            *settings.split(),
        )

    def rates(self, model: Path, work: Workload, settings: str, repeats: int) -> list[Rates]:
        lines = output_of(self.workload_command(model, work, settings, repeats)).splitlines()
        runs = [json.loads(line) for line in lines if line.startswith("{")]
        return [Rates(run["speed_pp"], run["speed_tg"]) for run in runs]

    def first_token_command(self, model: Path, prompt: int) -> list[str]:
        return self.model_command(
            "llama-bench", model, "-p", prompt, "-n", 0, "-r", 1, "--no-warmup"
        )

    def save_reference(self, model: Path, text: Path, target: Path) -> None:
        """Writes the text's tokens, and the log probabilities that float32 arithmetic gives."""
        unfinished = target.with_suffix(".partial")
        exact = ("-fa", "off", "-ctk", "f32", "-ctv", "f32")
        self.perplexity(model, "-f", text, "--kl-divergence-base", unfinished, *exact)
        unfinished.rename(target)

    def kl_divergence(self, model: Path, reference: Path) -> float:
        report = self.perplexity(model, "--kl-divergence-base", reference, "--kl-divergence")
        return float(re.findall(r"Mean\s+KLD:\s*(\S+)", report)[0])

    def perplexity(self, model: Path, *arguments: object) -> str:
        sizes = ("-c", KL_CONTEXT, "-b", KL_CONTEXT, "--chunks", KL_CHUNKS)
        return output_of(self.model_command("llama-perplexity", model, *sizes, *arguments))


def read_reference(path: Path) -> Iterator[tuple[list[int], NDArray[np.float32]]]:
    """For each chunk, its tokens, and the log probabilities after those of its second half but the
    last. Each row is stored as a float32 scale and minimum, and then 16-bit values."""
    with path.open("rb") as file:
        file.seek(len("_logits_"))
        context, vocabulary, chunks = map(int, np.fromfile(file, np.int32, 3))
        row = np.dtype(
            [("range", np.float32, 2), ("values", np.uint16, vocabulary + vocabulary % 2)]
        )
        for tokens in np.fromfile(file, np.int32, chunks * context).reshape(chunks, context):
            rows = np.fromfile(file, row, context - 1 - context // 2)
            scale, lowest = np.hsplit(rows["range"], 2)
            yield tokens.tolist(), rows["values"][:, :vocabulary] * scale + lowest
