"""Generating with a language model."""

import functools
import numbers
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from sartor import _native
from sartor._graph import checked_path
from sartor._native import Error
from sartor._options import expect_known, expect_type, suggesting
from sartor._text.codec import Message, TextCodec
from sartor._text.files import TextFiles
from sartor._text.stream import Detokenizer, TextStream, finished_texts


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
    stop: str | Sequence[str] | None
    """Strings that end a text, and are not part of it."""


def _integer(name: str, value: Any, dtype: type[np.integer[Any]] = np.int64) -> int:
    """Checks only that `dtype` holds the value. The native code knows the valid range."""
    expect_type(name, value, numbers.Integral, "an integer")
    number, limits = operator.index(value), np.iinfo(dtype)
    if not limits.min <= number <= limits.max:
        raise Error(f"{name} must be from {limits.min} to {limits.max}, got {number}")
    return number


def _real(name: str, value: Any) -> float:
    expect_type(name, value, numbers.Real, "a number")
    return float(value)


def _string(name: str, value: Any) -> str:
    expect_type(name, value, str, "a str")
    return str(value)


def _strings(name: str, value: Any) -> list[str]:
    expect_type(name, value, Iterable, "a str or a list of them")
    return [value] if isinstance(value, str) else [_string(f"each {name}", v) for v in value]


def _token_ids(tokens: Iterable[int]) -> list[int]:
    if isinstance(tokens, str | bytes | bytearray):
        raise Error(f"expected a sequence of token ids, got {type(tokens).__name__}")
    try:
        ids = [operator.index(token) for token in tokens]
    except TypeError as error:
        raise Error(f"expected a sequence of token ids: {error}") from None
    _integer("a token id", max(ids, key=abs, default=0))
    return ids


def _native_options(options: GenerateOptions) -> _native.GenerateOptions:
    expect_known(options, GenerateOptions.__optional_keys__)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    return _native.GenerateOptions(
        _integer("max_tokens", given["max_tokens"]) if "max_tokens" in given else None,
        _real("temperature", given["temperature"]) if "temperature" in given else None,
        _integer("top_k", given.get("top_k", 0)),
        _real("top_p", given.get("top_p", 1)),
        _real("min_p", given.get("min_p", 0)),
        _real("repetition_penalty", given.get("repetition_penalty", 1)),
        _integer("seed", given["seed"], np.uint64) if "seed" in given else None,
        _token_ids(given["end_tokens"]) if "end_tokens" in given else None,
    )


def _stop_strings(options: GenerateOptions) -> list[str]:
    stop = options.get("stop")
    stops = [] if stop is None else _strings("stop", stop)
    if "" in stops:
        raise Error("expected stop strings of at least one character, got an empty one")
    return stops


class LanguageModel:
    """A decoder and its key/value cache.

    model: a GGUF file, a Hugging Face folder, an ONNX decoder or its folder, or a package.
    threads, precision, device, cpu, cache: as for `compile`.
    context: the most tokens in a sequence. By default the model's own limit, but at most 32,768,
        or on a GPU 4,096.
    weights: "int8" or "int4" quantises float weights while they load.
    cache_dtype: "float32", "float16" or "int8". By default float16 for quantised weights, and
        otherwise float32.
    max_batch: how many sequences `generate_batch` runs together. By default 8, or on a GPU 1.
    tokenizer: a tokenizer.json, or a folder with one, to use in place of the model's own.

    Text needs the packages of `sartor[text]`. Token ids need none.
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
        max_batch: int | None = None,
        cpu: str | Sequence[str] = (),
        cache: bool = True,
        tokenizer: str | os.PathLike[str] | None = None,
    ) -> None:
        options = _native.LanguageModelOptions(
            _integer("threads", threads or 0, np.int32),
            _integer("context", context or 0),
            _string("weights", weights or ""),
            _string("cache_dtype", cache_dtype or ""),
            _string("precision", precision),
            _string("device", device or ""),
            None if max_batch is None else _integer("max_batch", max_batch),
            _strings("cpu", cpu),
            bool(cache),
        )
        self._given_text_files = (
            None
            if tokenizer is None
            else TextFiles.at(checked_path(tokenizer, "a tokenizer's path"))
        )
        self._handle = _native.LanguageModel(checked_path(model, "a path"), options)

    @functools.cached_property
    def _codec(self) -> TextCodec:
        return TextCodec(TextFiles(dict(self._handle.text_files())), self._given_text_files)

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

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """The text's token ids, with any that the tokenizer puts around a text, such as BOS."""
        return self._codec.tokenizer.encode(_string("text", text), bool(add_special_tokens))

    def decode(self, tokens: Iterable[int], *, skip_special_tokens: bool = False) -> str:
        ids, size = _token_ids(tokens), self.vocabulary_size
        for token in ids:
            if not 0 <= token < size:
                raise Error(f"a token id must be from 0 to {size - 1}, got {token}")
        return self._codec.tokenizer.decode(ids, bool(skip_special_tokens))

    @overload
    def generate(self, prompt: str, **options: Unpack[GenerateOptions]) -> TextStream: ...
    @overload
    def generate(
        self, prompt: Iterable[int], **options: Unpack[GenerateOptions]
    ) -> Iterator[int]: ...
    def generate(
        self, prompt: str | Iterable[int], **options: Unpack[GenerateOptions]
    ) -> TextStream | Iterator[int]:
        """Yields the continuation as it is made: pieces of text for a text, and ids for ids."""
        if isinstance(prompt, str):
            ids = self._codec.encode_prompt(prompt)
            return self._stream(ids, ids, options)
        generation = self._start_on_ids([prompt], options)
        return (token for made in iter(generation.next, []) for _, token in made)

    def chat(
        self,
        messages: Iterable[Message],
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        variables: Mapping[str, Any] | None = None,
        template: str | None = None,
        **options: Unpack[GenerateOptions],
    ) -> TextStream:
        """Yields the assistant's reply as it is made. See `render_chat` for the arguments.

        Pass the whole conversation each time: the part that the cache holds is not read again.
        """
        text = self.render_chat(messages, tools=tools, variables=variables, template=template)
        if options.get("end_tokens") is None:
            options["end_tokens"] = self.end_tokens + self._codec.eos_tokens()
        # The template writes the special tokens itself. The reply is a text of its own.
        return self._stream(self.encode(text, add_special_tokens=False), [], options)

    @suggesting
    def render_chat(
        self,
        messages: Iterable[Message],
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        variables: Mapping[str, Any] | None = None,
        template: str | None = None,
    ) -> str:
        """The prompt that `chat` gives the model.

        messages: dicts with a "role" and a "content".
        tools: the JSON schemas of functions that the model may call.
        variables: other values for the template, such as `enable_thinking`.
        template: Jinja text, or the name of one of the model's templates.
        """
        return self._codec.render_chat(messages, tools, variables, template)

    @overload
    def generate_batch(
        self, prompts: Iterable[str], **options: Unpack[GenerateOptions]
    ) -> list[str]: ...
    @overload
    def generate_batch(
        self, prompts: Iterable[Iterable[int]], **options: Unpack[GenerateOptions]
    ) -> list[list[int]]: ...
    def generate_batch(
        self, prompts: Iterable[Any], **options: Unpack[GenerateOptions]
    ) -> list[str] | list[list[int]]:
        """The continuation of each prompt. The prompts are all texts, or all token ids."""
        if isinstance(prompts, str) or not isinstance(prompts, Iterable):
            raise TypeError(f"prompts must be a list of prompts, got {type(prompts).__name__}")
        prompts = list(prompts)
        if all(isinstance(prompt, str) for prompt in prompts):
            ids = [self._codec.encode_prompt(prompt) for prompt in prompts]
            generation = self._handle.start(ids, _native_options(options))
            stops = _stop_strings(options)
            texts = [Detokenizer(self._codec.tokenizer, prompt, stops) for prompt in ids]
            return finished_texts(generation, texts)
        generation = self._start_on_ids(prompts, options)
        results: list[list[int]] = [[] for _ in prompts]
        while made := generation.next():
            for sequence, token in made:
                results[sequence].append(token)
        return results

    def _start_on_ids(
        self, prompts: Iterable[Iterable[int]], options: GenerateOptions
    ) -> _native.Generation:
        if _stop_strings(options):
            raise Error("expected a text prompt with stop strings, got token ids; use end_tokens")
        return self._handle.start(list(map(_token_ids, prompts)), _native_options(options))

    def _stream(
        self, prompt: list[int], context: list[int], options: GenerateOptions
    ) -> TextStream:
        generation = self._handle.start([prompt], _native_options(options))
        text = Detokenizer(self._codec.tokenizer, context, _stop_strings(options))
        return TextStream(self._handle, generation, text)

    def logits(self, tokens: Iterable[int]) -> NDArray[np.float32]:
        """The logits after each token, [tokens, vocabulary], from an empty context."""
        return np.asarray(self._handle.logits(_token_ids(tokens)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a package, with the model's own tokenizer and without the cache's contents."""
        self._handle.save(checked_path(path, "a path"))
