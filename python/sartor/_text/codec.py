"""A model's tokenizer and chat templates together."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from sartor._native import Error
from sartor._options import expect_type
from sartor._text.files import TextFiles, optional_package
from sartor._text.tokenizer import Tokenizer

Message = Mapping[str, Any]


def _checked_messages(messages: Iterable[Message]) -> list[Message]:
    if isinstance(messages, str | Mapping) or not isinstance(messages, Iterable):
        raise TypeError(f"messages must be a list of dicts, got {type(messages).__name__}")
    checked: list[Message] = []
    for i, message in enumerate(messages):
        expect_type(f"message {i}", message, Mapping, "a dict")
        # Templates test whether a key is there, and would print a None.
        checked.append({key: value for key, value in message.items() if value is not None})
        if "role" not in checked[-1]:
            raise Error(f"message {i}: expected a role, got the keys {list(checked[-1])}")
    if not checked:
        raise Error("expected at least one message, got none")
    return checked


class TextCodec:
    """Reads each part on first use. What `replacement` has takes the place of the model's own."""

    def __init__(self, own: TextFiles, replacement: TextFiles | None) -> None:
        self._own = own
        self._preferred = replacement or own

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._preferred)

    @functools.cached_property
    def _special_tokens(self) -> dict[str, str]:
        return self._own.special_tokens() | self._preferred.special_tokens()

    @functools.cached_property
    def _templates(self) -> dict[str, str]:
        return self._preferred.chat_templates() or self._own.chat_templates()

    def encode_prompt(self, text: str) -> list[int]:
        """Adds the tokenizer's special tokens, unless the text has its BOS already."""
        bos = self._special_tokens.get("bos_token")
        return self.tokenizer.encode(text, not (bos and text.startswith(bos)))

    def eos_tokens(self) -> list[int]:
        """The tokenizer's EOS, which ends a turn and which a model's config may leave out."""
        eos = self._special_tokens.get("eos_token")
        index = self.tokenizer.token_id(eos) if eos else None
        return [] if index is None else [index]

    def _template(self, given: str | None, has_tools: bool) -> str:
        templates = self._templates
        if given is not None:
            expect_type("template", given, str, "a str")
            if given in templates or "{" in given:
                return templates.get(given, given)
        elif has_tools and "tool_use" in templates:
            return templates["tool_use"]
        elif "default" in templates:
            return templates["default"]
        elif not templates:
            raise Error(
                "expected a model with a chat template, got one without; complete a text instead, "
                "or give a template"
            )
        raise Error(f"template must be Jinja text or one of {list(templates)}, got {given!r}")

    def render_chat(
        self,
        messages: Iterable[Message],
        tools: Iterable[Mapping[str, Any]] | None,
        variables: Mapping[str, Any] | None,
        template: str | None,
    ) -> str:
        if tools is not None:
            expect_type("tools", tools, list | tuple, "a list of JSON schemas")
        if variables is not None:
            expect_type("variables", variables, Mapping, "a dict")
        values = {
            **self._special_tokens,
            "messages": _checked_messages(messages),
            "tools": tools,
            "documents": None,
            "add_generation_prompt": True,
            **(variables or {}),
        }
        source = self._template(template, values["tools"] is not None)
        optional_package("jinja2")
        from sartor._text.chat_template import render  # Here, since it imports jinja2.

        return render(source, values)
