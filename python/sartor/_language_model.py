"""Generating with a language model."""

import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from sartor import _native
from sartor._graph import checked_path
from sartor._native import Error
from sartor._options import expect_known, suggesting


class GenerateOptions(TypedDict, total=False):
    max_tokens: int | None
    """By default there is no limit but an end token."""
    temperature: float | None
    """0 takes the likeliest token. That is the default, unless `top_k`, `top_p`, `min_p` or `seed`
    is set, which make it 1."""
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    seed: int | None
    end_tokens: Sequence[int] | None
    """The tokens that end a sequence, and are not part of it. By default the model's own."""


def _native_options(given: GenerateOptions) -> _native.GenerateOptions:
    expect_known(given, GenerateOptions.__optional_keys__)
    return _native.GenerateOptions(
        given.get("max_tokens"),
        given.get("temperature"),
        given.get("top_k", 0),
        given.get("top_p", 1),
        given.get("min_p", 0),
        given.get("repetition_penalty", 1),
        given.get("seed"),
        given.get("end_tokens"),
    )


def _token_ids(tokens: Iterable[int]) -> list[int]:
    try:
        return [operator.index(token) for token in tokens]
    except TypeError as error:
        raise Error(f"expected a sequence of token ids: {error}") from None


class LanguageModel:
    """A decoder and its key/value cache, from a GGUF file, a Hugging Face folder or a package.

    threads, precision, device, cpu, cache: as for `compile`.
    context: the most tokens in a sequence. By default the model's own limit, but at most 32,768.
    weights: "int8" or "int4" quantises float weights while they load.
    cache_dtype: "float32", "float16" or "int8". By default float16 for quantised weights, and
        otherwise float32.
    max_batch: how many sequences `generate_batch` runs together.
    """

    @suggesting
    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        threads: int | None = None,
        context: int | None = None,
        weights: str | None = None,
        cache_dtype: str | None = None,
        precision: str = "exact",
        device: str | None = None,
        max_batch: int = 8,
        cpu: str | Sequence[str] = (),
        cache: bool = True,
    ) -> None:
        options = _native.LanguageModelOptions(
            threads or 0,
            context or 0,
            weights or "",
            cache_dtype or "",
            precision,
            device or "",
            max_batch,
            [cpu] if isinstance(cpu, str) else list(cpu),
            cache,
        )
        self._handle = _native.LanguageModel(checked_path(model, "a path"), options)

    @property
    def context(self) -> int:
        return self._handle.context()

    @property
    def vocabulary_size(self) -> int:
        return self._handle.vocabulary_size()

    @property
    def end_tokens(self) -> list[int]:
        return self._handle.end_tokens()

    @property
    def tokens_read(self) -> int:
        """How many tokens have gone through the model. Those found in the cache do not count."""
        return self._handle.tokens_read()

    def generate(self, prompt: Iterable[int], **options: Unpack[GenerateOptions]) -> Iterator[int]:
        """Yields each new token as it is made."""
        generation = self._handle.start([_token_ids(prompt)], _native_options(options))
        return (token for made in iter(generation.next, []) for _, token in made)

    def generate_batch(
        self, prompts: Iterable[Iterable[int]], **options: Unpack[GenerateOptions]
    ) -> list[list[int]]:
        """The continuation of each prompt."""
        ids = [_token_ids(prompt) for prompt in prompts]
        generation = self._handle.start(ids, _native_options(options))
        results: list[list[int]] = [[] for _ in ids]
        while made := generation.next():
            for sequence, token in made:
                results[sequence].append(token)
        return results

    def logits(self, tokens: Iterable[int]) -> NDArray[np.float32]:
        """The logits after each token, [tokens, vocabulary], from an empty context."""
        return np.asarray(self._handle.logits(_token_ids(tokens)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a package, with the tokenizer and without the contents of the cache."""
        self._handle.save(checked_path(path, "a path"))
