"""Turns tokens into text as they are made."""

import time
from collections.abc import Iterator, Sequence

from sartor import _native
from sartor._text.tokenizer import Tokenizer


class Detokenizer:
    """Gives one sequence's text up to its first stop string, and never takes any back.

    A token's text depends on those before it: SentencePiece drops a text's first space, and a
    character may span tokens. So tokens are decoded after a context, at first the given one.
    """

    def __init__(self, tokenizer: Tokenizer, context: Sequence[int], stops: Sequence[str]) -> None:
        self._tokenizer = tokenizer
        self._stops = stops
        self._context = list(context)
        self._pending: list[int] = []
        self._held = ""
        self.has_stopped = False

    def add(self, token: int) -> str:
        """The text that is now certain, which may be empty."""
        self._pending.append(token)
        text = self._pending_text()
        if not text or text.endswith("\ufffd"):  # The next token may complete the character.
            return ""
        self._context, self._pending = self._pending, []
        return self._release(text, is_last=False)

    def finish(self) -> str:
        """The text that was held back."""
        return "" if self.has_stopped else self._release(self._pending_text(), is_last=True)

    def _pending_text(self) -> str:
        before = self._tokenizer.decode(self._context)
        text = self._tokenizer.decode(self._context + self._pending)
        # One bad byte spoils its whole run of byte tokens, which may begin in the context.
        if not text.startswith(before):
            return self._tokenizer.decode(self._pending)
        return text[len(before) :]

    def _release(self, text: str, is_last: bool) -> str:
        text = self._held + text
        found = [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]
        if found:
            # The first to end, so that the result does not depend on where the tokens end.
            self.has_stopped = True
            return text[: min(found)[1]]
        end = 0
        while end < len(text) and (is_last or not self._may_start_stop(text[end:])):
            end += 1
        self._held = text[end:]
        return text[:end]

    def _may_start_stop(self, text: str) -> bool:
        return any(stop.startswith(text) for stop in self._stops)


class TextStream(Iterator[str]):
    """The pieces of a generated text. Each step of the iteration runs the model.

    tokens: the ids made so far, with those of a stop string.
    prompt_tokens_read: how many of the prompt's tokens were not in the cache.
    prompt_seconds: the time to read them and make the first token.
    decode_seconds: the time to make the other tokens.
    """

    def __init__(
        self, model: _native.LanguageModel, generation: _native.Generation, text: Detokenizer
    ) -> None:
        self.tokens: list[int] = []
        self.prompt_tokens_read = 0
        self.prompt_seconds = self.decode_seconds = 0.0
        self._model, self._generation, self._text = model, generation, text
        self._has_ended = False

    @property
    def tokens_per_second(self) -> float:
        """The speed of decoding, or 0 before the second token."""
        return (len(self.tokens) - 1) / self.decode_seconds if self.decode_seconds else 0.0

    def __next__(self) -> str:
        while not self._has_ended:
            token = self._next_token()
            piece = self._text.finish() if token is None else self._text.add(token)
            self._has_ended = token is None or self._text.has_stopped
            if piece:
                return piece
        raise StopIteration

    def _next_token(self) -> int | None:
        read, start = self._model.tokens_read(), time.perf_counter()
        made = self._generation.next()
        seconds = time.perf_counter() - start
        if not self.tokens:
            self.prompt_tokens_read = self._model.tokens_read() - read
            self.prompt_seconds = seconds
        elif made:
            self.decode_seconds += seconds
        self.tokens += [token for _, token in made]
        return self.tokens[-1] if made else None


def finished_texts(generation: _native.Generation, texts: Sequence[Detokenizer]) -> list[str]:
    """Runs a batch to its end. A sequence leaves it at its stop string."""
    results = [""] * len(texts)
    while made := generation.next():
        for sequence, token in made:
            results[sequence] += texts[sequence].add(token)
            if texts[sequence].has_stopped:
                generation.stop(sequence)
    return [result + text.finish() for result, text in zip(results, texts, strict=True)]
