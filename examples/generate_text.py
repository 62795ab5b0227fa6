"""Chats with a small language model. Without a terminal, it asks two questions of its own.

It needs the packages of requirements/models.txt, and downloads 270 MB on the first run.
"""

import argparse
import sys
from collections.abc import Iterator

from huggingface_hub import snapshot_download

import sartor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is the capital of France?", "Name a river that flows through it."]


def questions() -> Iterator[str]:
    if not sys.stdin.isatty():
        for question in QUESTIONS:
            print(f"> {question}")
            yield question
        return
    print("Type a message. An empty line ends the chat.")
    try:
        yield from iter(lambda: input("> "), "")
    except EOFError:
        print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help=f"a folder or a GGUF file; by default {MODEL}")
    parser.add_argument("--save", help="also writes a package, for generate_tokens.cpp")
    arguments = parser.parse_args()
    path = arguments.model or snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"])
    model = sartor.LanguageModel(path, max_batch=1)
    if arguments.save:
        model.save(arguments.save)

    messages = []
    for question in questions():
        messages.append({"role": "user", "content": question})
        reply, stream = "", model.chat(messages, max_tokens=256)
        for piece in stream:
            print(piece, end="", flush=True)
            reply += piece
        print(f"\n({stream.tokens_per_second:.0f} tokens per second)")
        messages.append({"role": "assistant", "content": reply})


if __name__ == "__main__":
    try:
        main()
    except (sartor.Error, KeyboardInterrupt) as error:
        sys.exit(str(error))
