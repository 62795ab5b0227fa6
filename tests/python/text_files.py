"""Tiny tokenizers in both file formats, and models that say what a test tells them to."""

import json
from itertools import pairwise

import numpy as np
from decoder_files import Decoder

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
MARKERS = ["<s>", "</s>", "<|user|>", "<|assistant|>"]
# In the order of their merges. Each word is an earlier one, or one byte, and one more byte.
WORDS = [b" a", b"ab", b"abc", b"12", b"123", b"1234", b"\xc3\xa9", b".\n", b"bC", b"'S", b"!\xe2"]
VOCABULARY_SIZE = 288


def printable(data):
    """Byte-level BPE writes each byte as a visible character."""
    hidden = [*range(33), *range(127, 161), 173]
    return "".join(chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in data)


BYTE_LEVEL_TOKENS = [printable([byte]) for byte in range(256)] + list(map(printable, WORDS))
MERGES = [f"{printable(word[:-1])} {printable(word[-1:])}" for word in WORDS]
BOS, EOS, USER, ASSISTANT = range(len(BYTE_LEVEL_TOKENS), len(BYTE_LEVEL_TOKENS) + 4)


def ids_of(*pieces):
    """The byte-level id of each piece."""
    return [BYTE_LEVEL_TOKENS.index(printable(piece)) for piece in pieces]


def tokenizer_json():
    """Byte-level BPE that splits as GPT-2 does, and adds BOS."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    single = [
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": marker, "special": True, **flags}
            for i, marker in enumerate(MARKERS, BOS)
        ],
        "pre_tokenizer": byte_level,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [BOS], "tokens": ["<s>"]}},
        },
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {token: i for i, token in enumerate(BYTE_LEVEL_TOKENS)},
            "merges": MERGES,
        },
    }


def write_text_files(folder, tokenizer=None, **config):
    folder.mkdir(exist_ok=True)
    defaults = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": TEMPLATE}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer or tokenizer_json()))
    (folder / "tokenizer_config.json").write_text(json.dumps(defaults | config))
    return folder


def gguf_keys(**values):
    return {f"tokenizer.ggml.{key}": value for key, value in values.items() if value is not None}


def byte_level_keys(**changes):
    """The same tokenizer as `tokenizer_json`, in GGUF's keys."""
    values = {
        "model": "gpt2",
        "pre": "gpt-2",
        "tokens": [*BYTE_LEVEL_TOKENS, *MARKERS, "<中 x>", "[PAD]"],
        "token_type": [NORMAL] * BOS + [CONTROL] * 4 + [USER_DEFINED, UNUSED],
        "merges": MERGES,
        "bos_token_id": BOS,
        "eos_token_id": EOS,
        "add_bos_token": True,
    }
    return gguf_keys(**values | changes) | {"tokenizer.chat_template": TEMPLATE}


# The scores' order is not that of the ids.
PIECE_SCORES = {"▁": -9.0, "a": -9.0, "b": -9.0, "c": -9.0, "ab": -3.0, "bc": -2.0, "▁a": -4.0}
PIECES = ["<unk>", *MARKERS, *(f"<0x{byte:02X}>" for byte in range(256)), *PIECE_SCORES, "   "]


def sentence_piece_keys(**changes):
    kinds = [UNKNOWN, *[CONTROL] * 4, *[BYTE] * 256, *[NORMAL] * len(PIECE_SCORES), USER_DEFINED]
    values = {
        "model": "llama",
        "tokens": PIECES,
        "token_type": kinds,
        "scores": [PIECE_SCORES.get(piece, 0.0) for piece in PIECES],
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    return gguf_keys(**values | changes) | {"tokenizer.chat_template": TEMPLATE}


def random_decoder(**options):
    sizes = {"vocab_size": VOCABULARY_SIZE, "num_hidden_layers": 1, "max_position_embeddings": 128}
    return Decoder(**sizes | options)


def scripted_decoder(*chains, **options):
    """A model whose likeliest token is the one after the last token in `chains`, or else 0."""
    decoder = random_decoder(**options)
    weights = decoder.weights
    for name in "blk.0.attn_output.weight", "blk.0.ffn_down.weight", "output.weight":
        weights[name][:] = 0
    weights["token_embd.weight"][:] = 0
    steps = [step for chain in chains for step in pairwise(chain)]
    for axis, (token, following) in enumerate(steps):
        weights["token_embd.weight"][token, axis] = weights["output.weight"][following, axis] = 1
    weights["output_norm.weight"] = np.ones_like(weights["output_norm.weight"])
    return decoder
