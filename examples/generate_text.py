"""Greedy text generation with GPT-2, whose cache stays in the program and grows in place.

It needs the packages of requirements/models.txt, and the model that `make demo-text` exports.
"""

import argparse
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import sartor


def compile_decoder(model: Path, weights: str, threads: int | None) -> sartor.Program:
    graph = sartor.load(model)
    if weights != "float32":
        graph = sartor.quantize_graph(graph, f"{weights}-weights", threads=threads).graph
    # After the tokens and the logits, each input is a part of the cache, and has its output.
    cache = dict(zip(list(graph.inputs)[1:], list(graph.outputs)[1:], strict=True))
    return sartor.compile(sartor.bind_state(graph, cache, capacity=1024), threads=threads)


def generate(program: sartor.Program, prompt: list[int]) -> Iterator[int]:
    program.reset_state()
    tokens = prompt
    while True:
        (logits,) = program.run({"input_ids": np.array([tokens], np.int64)}).values()
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "prompt", nargs="?", default="The best way to learn how a compiler works is"
    )
    parser.add_argument("--model", type=Path, default=Path(".cache/models/gpt2.onnx"))
    parser.add_argument("--weights", choices=["float32", "int8", "int4"], default="float32")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--save", type=Path, help="also writes a package, for generate_tokens.cpp")
    arguments = parser.parse_args()
    if not arguments.model.exists():
        parser.error(f"expected the model that `make demo-text` exports, got no {arguments.model}")
    tokenizer = Tokenizer.from_file(
        hf_hub_download("openai-community/gpt2", "tokenizer.json")
    ).compile()
    program = compile_decoder(arguments.model, arguments.weights, arguments.threads)
    if arguments.save:
        program.save(arguments.save)

    stream = generate(program, list(tokenizer.encode(arguments.prompt).ids))
    tokens = [next(stream)]
    start = time.perf_counter()
    tokens += islice(stream, arguments.tokens - 1)
    seconds = time.perf_counter() - start
    print(arguments.prompt + tokenizer.decode(tokens))
    print(f"{(len(tokens) - 1) / seconds:.1f} tokens per second")


if __name__ == "__main__":
    main()
