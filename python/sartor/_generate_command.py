"""`sartor generate`: chats with a language model, or completes a text."""

import argparse
import contextlib
import io
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from sartor._language_model import LanguageModel
from sartor._native import Error
from sartor._options import suggestion
from sartor._text.stream import TextStream

# By the name of the keyword argument, which the flag has with hyphens.
_MODEL_OPTIONS: dict[str, dict[str, Any]] = {
    "threads": {"type": int, "metavar": "N", "help": "By default, every available CPU"},
    "context": {"type": int, "metavar": "N", "help": "The most tokens in a conversation"},
    "weights": {"choices": ["int8", "int4"], "help": "Quantise float weights while they load"},
    "cache_dtype": {"choices": ["float32", "float16", "int8"], "help": "Of keys and values"},
    "precision": {"choices": ["exact", "fast"], "help": "fast multiplies float32 in 16 bits"},
    "device": {"metavar": "cpu|reference|vulkan[:N]", "help": "Where the model runs"},
    "tokenizer": {"metavar": "PATH", "help": "A tokenizer.json or its folder, for the model's own"},
}
_SAMPLING_OPTIONS: dict[str, dict[str, Any]] = {
    "max_tokens": {"type": int, "metavar": "N", "help": "The most tokens in a reply"},
    "temperature": {"type": float, "metavar": "T", "help": "0 takes the likeliest token"},
    "top_k": {"type": int, "metavar": "N", "help": "Sample from the N likeliest tokens"},
    "top_p": {"type": float, "metavar": "P", "help": "Sample from the likeliest that add up to P"},
    "min_p": {"type": float, "metavar": "P", "help": "Drop tokens under P times the likeliest"},
    "repetition_penalty": {"type": float, "metavar": "X", "help": "Above 1, discourages repeats"},
    "seed": {"type": int, "metavar": "N", "help": "The same seed gives the same text"},
    "stop": {"action": "append", "metavar": "TEXT", "help": "End before this text; may repeat"},
}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{message}\nRun with --help for more information.\n")


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="sartor generate",
        usage="%(prog)s [OPTIONS] MODEL",
        description="Chat with a language model, a line of input for each turn, or complete a text",
        epilog='Example: sartor generate model.gguf -p "Once upon a time" --max-tokens 64',
        allow_abbrev=False,
    )
    parser.add_argument(
        "model", metavar="MODEL", help="A Hugging Face folder, GGUF, an ONNX decoder or a package"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("-p", "--prompt", metavar="TEXT", help="Complete this text, and do not chat")
    mode.add_argument("--system", metavar="TEXT", help="The chat's system message")
    parser.add_argument(
        "--no-cache", action="store_true", help="Neither read nor write the compile cache"
    )
    for title, options in {"model": _MODEL_OPTIONS, "sampling": _SAMPLING_OPTIONS}.items():
        group = parser.add_argument_group(title)
        for name, settings in options.items():
            group.add_argument(_flag(name), **settings)
    parsed, unknown = parser.parse_known_args(arguments)
    if unknown:
        hint = suggestion(unknown[0].partition("=")[0], map(_flag, vars(parsed)))
        parser.error(f"The following argument was not expected: {unknown[0]}{hint}")
    return parsed


def _given(arguments: argparse.Namespace, options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name in options if (value := getattr(arguments, name)) is not None}


def _print_reply(stream: TextStream) -> str:
    """Prints the text as it is made, and then its speed, even if the context fills up."""
    text = ""
    try:
        for piece in stream:
            print(piece, end="", flush=True)
            text += piece
    finally:
        print(flush=True)
        read, made = stream.prompt_tokens_read, len(stream.tokens)
        reading = f" at {read / stream.prompt_seconds:.1f} tokens/s" if read else ""
        making = f" at {stream.tokens_per_second:.1f} tokens/s" if made > 1 else ""
        print(f"prompt: {read} tokens{reading}; reply: {made} tokens{making}", file=sys.stderr)
    return text


def _turns() -> Iterator[str]:
    """The lines of the standard input that are not blank."""
    is_terminal = sys.stdin.isatty()
    if is_terminal:
        print("Type a message. Ctrl-D ends the chat.", file=sys.stderr)
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  Gives `input` line editing and a history.
    with contextlib.suppress(EOFError):
        while True:
            if line := input("> " if is_terminal and sys.stdout.isatty() else "").strip():
                yield line


def _chat(model: LanguageModel, system: str | None, options: dict[str, Any]) -> None:
    messages = [] if system is None else [{"role": "system", "content": system}]
    # This runs nothing, and finds a missing template or a bad option before the user types.
    model.chat([*messages, {"role": "user", "content": "?"}], **options)
    for line in _turns():
        messages.append({"role": "user", "content": line})
        reply = _print_reply(model.chat(messages, **options))
        messages.append({"role": "assistant", "content": reply})


def run(command_line: Sequence[str]) -> int:
    """Takes the arguments after `generate`, and returns the exit status."""
    arguments = _parse(command_line)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # As the native commands end, in `| head`.
    for file in sys.stdin, sys.stdout:
        if isinstance(file, io.TextIOWrapper):
            file.reconfigure(errors="replace")
    options = _given(arguments, _SAMPLING_OPTIONS)
    try:
        model = LanguageModel(
            arguments.model, cache=not arguments.no_cache, **_given(arguments, _MODEL_OPTIONS)
        )
        if arguments.prompt is None:
            _chat(model, arguments.system, options)
        else:
            _print_reply(model.generate(arguments.prompt, **options))
    except (Error, OSError) as error:
        print(f"sartor: {error}", file=sys.stderr)
        return 1
    return 0
