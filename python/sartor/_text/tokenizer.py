"""Converts between text and token ids, with version 0.21 or later of `tokenizers`."""

import json
from collections.abc import Sequence
from typing import Any

from sartor._native import Error, with_trimmed_heap
from sartor._text.files import CONFIG, GGUF_KEYS, TOKENIZER, TextFiles, optional_package, reading
from sartor._text.gguf import tokenizer_json

_TOKEN_FLAGS = ["single_word", "lstrip", "rstrip", "normalized", "special"]


def _with_configured_tokens(library: Any, tokenizer: Any, files: TextFiles) -> Any:
    """A config may list tokens that were added after the tokenizer.json was written."""
    with reading(CONFIG):
        listed = files.parsed(CONFIG).get("added_tokens_decoder", {})
        tokenizer.add_tokens(
            [
                library.AddedToken(
                    token["content"],
                    **{flag: token[flag] for flag in _TOKEN_FLAGS if flag in token},
                )
                for token in (listed[index] for index in sorted(listed, key=int))
            ]
        )
    return tokenizer


def _parsed(library: Any, files: TextFiles) -> Any:
    if TOKENIZER in files:
        tokenizer = library.Tokenizer.from_str(files.text(TOKENIZER))
        return _with_configured_tokens(library, tokenizer, files)
    description = json.dumps(tokenizer_json(files.parsed(GGUF_KEYS)))
    files.parsed.cache_clear()  # A vocabulary takes tens of megabytes as objects.
    return library.Tokenizer.from_str(description)


def _ready(tokenizer: Any) -> Any:
    """Turns off padding and truncation, which a file may have kept from training."""
    if hasattr(tokenizer, "compile"):  # From version 1, only the compiled form encodes.
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


class Tokenizer:
    def __init__(self, files: TextFiles) -> None:
        if TOKENIZER not in files and GGUF_KEYS not in files:
            raise Error(
                "expected a model with a tokenizer.json or GGUF's tokenizer keys, got neither; "
                "pass tokenizer= with a tokenizer.json, or use token ids"
            )
        library = optional_package("tokenizers")
        # Each step frees about as much as the tokenizer keeps, and the weights are in memory too.
        with reading(TOKENIZER if TOKENIZER in files else "the GGUF tokenizer"):
            self._tokenizer: Any = with_trimmed_heap(
                lambda: _ready(with_trimmed_heap(lambda: _parsed(library, files)))
            )

    def encode(self, text: str, add_special_tokens: bool) -> list[int]:
        with reading("the text"):
            text.encode()  # Gives a clear message for a lone surrogate.
            return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, tokens: Sequence[int], skip_special_tokens: bool = False) -> str:
        """An id that the tokenizer lacks has no text: models pad their vocabularies."""
        return str(self._tokenizer.decode(tokens, skip_special_tokens=skip_special_tokens))

    def token_id(self, token: str) -> int | None:
        index: int | None = self._tokenizer.token_to_id(token)
        return index
