"""SmolLM2's tokens, chat template and greedy text, against transformers'."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from support import ROOT

import sartor

HERE = Path(__file__).parent
MAX_TOKENS = 24
TEXTS = [
    (HERE / "held_out.txt").read_text(),
    "  Spaces,\ttabs\r\n\n and I'VE 1234567 or 3.14 ",
    "naïve 我想在 нещо 🦙😶\u200d🌫️ e\u0301",
    "<|im_start|>user\nHi<|im_end|>",
]
PROMPTS = ["The best way to learn how a compiler works is", "1, 2, 3,", "你好，我"]  # noqa: RUF001
QUESTION = {"role": "user", "content": "What is the capital of France?"}
CHATS = [
    [QUESTION],
    [
        {"role": "system", "content": "Answer briefly."},
        QUESTION,
        {"role": "assistant", "content": "Paris."},
        {"role": "user", "content": "And of Japan?"},
    ],
]


@pytest.fixture(scope="module")
def folder():
    patterns = ["*.json", "*.safetensors"]
    return snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns)


@pytest.fixture(scope="module")
def model(folder):
    return sartor.LanguageModel(folder, context=256)


@pytest.fixture(scope="module")
def expected(folder):
    request = {"texts": TEXTS, "prompts": PROMPTS, "chats": CHATS, "max_tokens": MAX_TOKENS}
    command = [ROOT / ".cache/torch/bin/python", HERE / "transformers_text.py"]
    text = json.dumps(request | {"folder": folder})
    return json.loads(subprocess.check_output(command, input=text, text=True))


def test_the_tokens_match(model, expected):
    assert [model.encode(text) for text in TEXTS] == expected["tokens"]
    assert [model.decode(tokens) for tokens in expected["tokens"]] == TEXTS


def test_the_template_matches(model, expected):
    rendered = [model.render_chat(chat) for chat in CHATS]
    assert rendered == expected["rendered"]
    assert [model.encode(t, add_special_tokens=False) for t in rendered] == expected["chat_tokens"]


def test_the_greedy_text_matches(model, expected):
    texts = ["".join(model.generate(prompt, max_tokens=MAX_TOKENS)) for prompt in PROMPTS]
    assert texts == expected["continuations"]
    assert model.generate_batch(PROMPTS, max_tokens=MAX_TOKENS) == texts
    replies = ["".join(model.chat(chat, max_tokens=MAX_TOKENS)) for chat in CHATS]
    assert replies == expected["replies"]


def test_the_example_chats_without_a_terminal():
    command = [sys.executable, ROOT / "examples/generate_text.py"]
    output = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True)
    assert output.startswith("> What is the capital of France?\n") and "Paris" in output
    assert output.count(" tokens per second)\n") == 2
