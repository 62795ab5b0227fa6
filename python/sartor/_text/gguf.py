"""Translates a GGUF file's tokenizer keys into the form of a tokenizer.json."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from sartor._native import Error

Json = dict[str, Any]

_SPACE_MARK = "\u2581"
_ADVICE = "pass tokenizer= with the model's tokenizer.json, or use token ids"


class _Kind(IntEnum):
    """The values of `tokenizer.ggml.token_type`."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class _Splitting(NamedTuple):
    """What a value of `tokenizer.ggml.pre` stands for."""

    patterns: tuple[str, ...]
    """Each splits the pieces of the one before it."""
    takes_whole_words: bool = False
    """A word that is in the vocabulary is one token, whatever the merges would make of it."""
    adds_bos: bool = False
    """The default of `tokenizer.ggml.add_bos_token`."""
    normalizes: bool = False
    """To NFC."""


_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS, _SPACES = r" ?[^\s\p{L}\p{N}]+", r"\s+(?!\S)|\s+"
_DIGIT, _THREE_DIGITS = r"\p{N}", r"\p{N}{1,3}"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|{_SPACES}"


def _words(number: str) -> str:
    return rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|{number}|{_SIGNS}[\r\n]*|\s*[\r\n]+|{_SPACES}"


def _words_by_case(number: str, ending: str = "") -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{number}|{_SIGNS}[\r\n/]*|\s*[\r\n]+|{_SPACES}"


_SPLITTINGS = {
    name: splitting
    for names, splitting in {
        "gpt-2": _Splitting((_GPT2,)),
        "smollm starcoder refact": _Splitting((_DIGIT, _GPT2)),
        "llama-bpe llama3 llama-v3": _Splitting(
            (_words(_THREE_DIGITS),), takes_whole_words=True, adds_bos=True
        ),
        "deepseek-coder": _Splitting(
            (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u0800-\u9fa5\uac00-\ud7ff]+", _DIGIT)
        ),
        # Phi-4 and SmolLM3.
        "dbrx": _Splitting((_words(_THREE_DIGITS),)),
        "smaug-bpe": _Splitting((_words(_THREE_DIGITS),), takes_whole_words=True),
        "qwen2 deepseek-r1-qwen": _Splitting((_words(_DIGIT),), normalizes=True),
        # Mistral since NeMo.
        "tekken": _Splitting((_words_by_case(_DIGIT),), takes_whole_words=True, adds_bos=True),
        # Phi-4-mini.
        "gpt-4o": _Splitting((_words_by_case(_THREE_DIGITS, f"{_CONTRACTION}?"),)),
    }.items()
    for name in names.split()
}


class _Vocabulary:
    def __init__(self, keys: Mapping[str, Any]) -> None:
        self.keys = keys
        self.tokens: list[str] = list(keys["tokenizer.ggml.tokens"])
        self.kinds = self.for_each_token("token_type", _Kind.NORMAL)

    def get(self, name: str, default: Any = None) -> Any:
        return self.keys.get(f"tokenizer.ggml.{name}", default)

    def for_each_token(self, name: str, default: Any) -> list[Any]:
        values = list(self.get(name, [default] * len(self.tokens)))
        if len(values) != len(self.tokens):
            raise Error(
                f"tokenizer.ggml.{name}: expected {len(self.tokens)} values, one for each token, "
                f"got {len(values)}"
            )
        return values

    def ids(self) -> dict[str, int]:
        """Leaves out the unused tokens that pad the vocabulary, so that they have no text."""
        return {token: i for i, token in enumerate(self.tokens) if self.kinds[i] != _Kind.UNUSED}

    def added_tokens(self) -> list[Json]:
        """The tokens that are found in a text before it is split."""
        flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
        return [
            {"id": i, "content": token, "special": kind != _Kind.USER_DEFINED, **flags}
            for i, (token, kind) in enumerate(zip(self.tokens, self.kinds, strict=True))
            if token and kind in (_Kind.UNKNOWN, _Kind.CONTROL, _Kind.USER_DEFINED)
        ]

    def post_processor(self, adds_bos: bool) -> Json:
        """Puts BOS before a text and EOS after it, where the file asks for them."""
        special_tokens = {}

        def marker(name: str, default: bool) -> list[Json]:
            index = self.get(f"{name}_token_id")
            if index is None or not self.get(f"add_{name}_token", default):
                return []
            if not 0 <= index < len(self.tokens):
                raise Error(
                    f"tokenizer.ggml.{name}_token_id must be from 0 to {len(self.tokens) - 1}, "
                    f"got {index}"
                )
            token = self.tokens[index]
            special_tokens[token] = {"id": token, "ids": [index], "tokens": [token]}
            return [{"SpecialToken": {"id": token, "type_id": 0}}]

        first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
        single = [*marker("bos", adds_bos), first, *marker("eos", False)]
        return {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, second],
            "special_tokens": special_tokens,
        }


def _byte_level(vocabulary: _Vocabulary) -> Json:
    name = vocabulary.get("pre")
    if name not in _SPLITTINGS:
        raise Error(
            f"tokenizer.ggml.pre must be one of {', '.join(_SPLITTINGS)}, "
            f"got {'none' if name is None else repr(name)}; {_ADVICE}"
        )
    splitting = _SPLITTINGS[name]
    splits = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in splitting.patterns
    ]
    to_bytes: Json = {"type": "ByteLevel"}
    to_bytes |= dict.fromkeys(["add_prefix_space", "trim_offsets", "use_regex"], False)
    return {
        "added_tokens": vocabulary.added_tokens(),
        "normalizer": {"type": "NFC"} if splitting.normalizes else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, to_bytes]},
        "model": {
            "type": "BPE",
            "vocab": vocabulary.ids(),
            "merges": vocabulary.keys["tokenizer.ggml.merges"],
            "ignore_merges": splitting.takes_whole_words,
        },
        "post_processor": vocabulary.post_processor(splitting.adds_bos),
        "decoder": to_bytes,
    }


def _merges_by_score(vocabulary: _Vocabulary) -> list[str]:
    """SentencePiece joins the two neighbours that make the token with the highest score."""
    scores = vocabulary.for_each_token("scores", 0)
    order = sorted(range(len(scores)), key=lambda i: -scores[i])
    ranked = [vocabulary.tokens[i] for i in order if vocabulary.kinds[i] == _Kind.NORMAL]
    known = {token for token in ranked if " " not in token}
    return [
        f"{token[:cut]} {token[cut:]}"
        for token in ranked
        for cut in range(len(token) - 1, 0, -1)
        if token[:cut] in known and token[cut:] in known
    ]


def _sentence_piece(vocabulary: _Vocabulary) -> Json:
    def replace(old: str, new: str) -> Json:
        return {"type": "Replace", "pattern": {"String": old}, "content": new}

    normalizers = [replace(" ", _SPACE_MARK)]
    decoders = [replace(_SPACE_MARK, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    if vocabulary.get("add_space_prefix", True):
        normalizers.insert(0, {"type": "Prepend", "prepend": _SPACE_MARK})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    for i, kind in enumerate(vocabulary.kinds):
        if kind == _Kind.USER_DEFINED:  # These are matched before spaces become marks.
            vocabulary.tokens[i] = vocabulary.tokens[i].replace(_SPACE_MARK, " ")
    added_tokens = vocabulary.added_tokens()
    if vocabulary.keys.get("general.architecture") == "phi3":
        # This family's markers swallow the white space after them, which GGUF has no key for.
        for token in added_tokens:
            token["rstrip"] = token["content"] not in ("<unk>", "<s>", "<|endoftext|>")
    unknown = (vocabulary.tokens[i] for i, k in enumerate(vocabulary.kinds) if k == _Kind.UNKNOWN)
    return {
        "added_tokens": added_tokens,
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": None,
        "model": {
            "type": "BPE",
            "vocab": vocabulary.ids(),
            "merges": _merges_by_score(vocabulary),
            "unk_token": next(unknown, None),
            "fuse_unk": True,
            "byte_fallback": True,
        },
        "post_processor": vocabulary.post_processor(adds_bos=True),
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def tokenizer_json(keys: Mapping[str, Any]) -> Json:
    builders = {"gpt2": _byte_level, "llama": _sentence_piece}
    model = keys["tokenizer.ggml.model"]
    if model not in builders:
        raise Error(f"tokenizer.ggml.model must be gpt2 or llama, got {model!r}; {_ADVICE}")
    return {"version": "1.0", **builders[model](_Vocabulary(keys))}
