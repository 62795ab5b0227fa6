"""The files that describe a model's text, and the optional packages that interpret them."""

import functools
import importlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sartor._native import Error

TOKENIZER = "tokenizer.json"
CONFIG = "tokenizer_config.json"
GGUF_KEYS = "gguf_tokenizer.json"
_SPECIAL_TOKENS = "special_tokens_map.json"
_TEMPLATE, _JSON_TEMPLATE = "chat_template.jinja", "chat_template.json"
# The names of special tokens in templates, and in GGUF's keys.
_GGUF_TOKEN_NAMES = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}


def optional_package(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Error(
            f"text needs the package {name}, which `pip install 'sartor[text]'` installs: {error}"
        ) from None


@contextmanager
def reading(subject: str) -> Iterator[None]:
    """Turns any failure into an `Error`: a damaged file can fail in any way, in any package."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        detail = f"expected the key {error}, got none" if isinstance(error, KeyError) else error
        raise Error(f"{subject}: {detail}") from error


class TextFiles:
    """The contents of files, by name, as `LanguageModel::text_files` gives them."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self._contents = contents
        self.parsed = functools.cache(self._parse)

    @staticmethod
    def at(path: Path) -> "TextFiles":
        """Reads a folder's files, or takes one file as the tokenizer.json."""
        with reading("tokenizer"):
            if not path.is_dir():
                return TextFiles({TOKENIZER: path.read_bytes()})
            others = [CONFIG, _SPECIAL_TOKENS, _TEMPLATE, _JSON_TEMPLATE]
            names = [TOKENIZER, *(name for name in others if (path / name).exists())]
            return TextFiles({name: (path / name).read_bytes() for name in names})

    def __contains__(self, name: str) -> bool:
        return name in self._contents

    def text(self, name: str) -> str:
        with reading(name):
            return self._contents[name].decode("utf-8-sig")

    def _parse(self, name: str) -> dict[str, Any]:
        """An absent file has no keys."""
        with reading(name):
            value = json.loads(self.text(name)) if name in self else {}
        if not isinstance(value, dict):
            raise Error(f"{name}: expected a JSON object, got {type(value).__name__}")
        return value

    def special_tokens(self) -> dict[str, str]:
        """The text of `bos_token`, `eos_token` and the like."""
        tokens = {}
        keys, config = self.parsed(GGUF_KEYS), self.parsed(CONFIG)
        with reading("the GGUF tokenizer"):
            for name, gguf_name in _GGUF_TOKEN_NAMES.items():
                index = keys.get(f"tokenizer.ggml.{gguf_name}_token_id", -1)
                if 0 <= index < len(keys.get("tokenizer.ggml.tokens", ())):
                    tokens[f"{name}_token"] = keys["tokenizer.ggml.tokens"][index]
        # transformers reads the older file only where the config lacks its newer form.
        older = {} if "added_tokens_decoder" in config else self.parsed(_SPECIAL_TOKENS)
        for name, token in (config | older).items():
            content = token.get("content") if isinstance(token, dict) else token
            if name.endswith("_token") and isinstance(content, str):
                tokens[name] = content
        return tokens

    def chat_templates(self) -> dict[str, str]:
        """Jinja sources by name. A model's only template is "default"."""
        if _TEMPLATE in self:
            return {"default": self.text(_TEMPLATE)}
        for name in CONFIG, _JSON_TEMPLATE:
            given = self.parsed(name).get("chat_template")
            if isinstance(given, str):
                return {"default": given}
            if given:
                with reading(f"{name}: chat_template"):
                    return {entry["name"]: entry["template"] for entry in given}
        prefix = "tokenizer.chat_template"
        return {
            key[len(prefix) + 1 :] or "default": source
            for key, source in self.parsed(GGUF_KEYS).items()
            if key == prefix or key.startswith(f"{prefix}.")
        }
