"""Tokenizers and chat templates from a model's files. No model runs here."""

import json
import random
from datetime import datetime

import pytest
from text_files import (
    BOS,
    BYTE_LEVEL_TOKENS,
    EOS,
    NORMAL,
    PIECES,
    byte_level_keys,
    ids_of,
    sentence_piece_keys,
    tokenizer_json,
)

import sartor
from sartor._text.codec import TextCodec
from sartor._text.files import TextFiles
from sartor._text.stream import Detokenizer

HELLO = [{"role": "user", "content": "Hello"}]


def codec_of(files):
    texts = {name: f if isinstance(f, str) else json.dumps(f) for name, f in files.items()}
    return TextCodec(TextFiles({name: text.encode() for name, text in texts.items()}), None)


def gguf_tokenizer(keys):
    return codec_of({"gguf_tokenizer.json": keys}).tokenizer


def test_both_formats_give_the_same_tokens():
    ours = gguf_tokenizer(byte_level_keys())
    theirs = codec_of({"tokenizer.json": tokenizer_json()}).tokenizer
    choices = random.Random(0).choices
    for _ in range(200):
        text = "".join(choices([*"abcC 1234.\n\t'Sé€", "<s>", "<|user|>"], k=20))
        assert (tokens := ours.encode(text, True)) == theirs.encode(text, True)
        assert ours.decode(tokens[1:]) == text


@pytest.mark.parametrize(
    ("pre", "expected"),
    [
        ("gpt-2", "1234|.|\n|bC|'|S"),
        ("smollm", "1|2|3|4|.|\n|bC|'|S"),
        ("llama-bpe", "123|4|.\n|bC|'S"),
        ("dbrx", "123|4|.\n|bC|'S"),
        ("deepseek-coder", "1|2|3|4|.|\n|bC|'|S"),
        ("qwen2", "1|2|3|4|.\n|bC|'S"),
        ("tekken", "1|2|3|4|.\n|b|C|'S"),
        ("gpt-4o", "123|4|.\n|b|C|'S"),
    ],
)
def test_pre_says_how_text_is_split(pre, expected):
    tokens = gguf_tokenizer(byte_level_keys(pre=pre)).encode(expected.replace("|", ""), False)
    assert tokens == ids_of(*expected.encode().split(b"|"))


def test_pre_says_whether_whole_words_skip_the_merges_and_text_is_normalised():
    def encode(pre, text):
        keys = byte_level_keys(pre=pre, merges=["Ã ©"], add_bos_token=None)
        return gguf_tokenizer(keys).encode(text, True)

    assert encode("llama-bpe", "abc") == [BOS, *ids_of(b"abc")]
    assert encode("qwen2", "abc") == ids_of(b"a", b"b", b"c")
    assert encode("qwen2", "e\u0301") == ids_of("é".encode())
    assert encode("gpt-2", "e\u0301") == ids_of(b"e", b"\xcc", b"\x81")


def test_gguf_token_types_and_markers():
    tokenizer = gguf_tokenizer(byte_level_keys(add_bos_token=False, add_eos_token=True))
    user_defined, unused = BOS + 4, BOS + 5
    assert tokenizer.encode("<中 x><s>", True) == [user_defined, BOS, EOS]
    assert tokenizer.decode([user_defined, unused, BOS], skip_special_tokens=True) == "<中 x>"
    assert unused not in tokenizer.encode("[PAD]", True)


@pytest.mark.parametrize(
    ("changes", "text", "expected"),
    [
        ({}, "abc a", "<s>|▁a|bc|▁a"),
        ({}, "ab é", "<s>|▁|ab|▁|<0xC3>|<0xA9>"),
        ({}, "<|user|>\nb", "<s>|<|user|>|▁|<0x0A>|b"),
        ({"add_space_prefix": False, "add_bos_token": False}, " a   c", "▁a|   |c"),
    ],
)
def test_sentence_piece_merges_by_score(changes, text, expected):
    tokenizer = gguf_tokenizer(sentence_piece_keys(**changes))
    tokens = tokenizer.encode(text, True)
    assert "|".join(PIECES[token] for token in tokens) == expected
    assert tokenizer.decode(tokens, skip_special_tokens=True) == text.removeprefix("<|user|>")


def test_the_markers_of_phi3_swallow_white_space():
    tokenizer = gguf_tokenizer(sentence_piece_keys() | {"general.architecture": "phi3"})
    assert [PIECES[t] for t in tokenizer.encode("<|user|>\na", False)] == ["<|user|>", "▁a"]


@pytest.mark.parametrize(
    "keys", [byte_level_keys(), sentence_piece_keys()], ids=["bytes", "pieces"]
)
def test_a_stream_joins_to_the_text(keys):
    tokenizer, choices = gguf_tokenizer(keys), random.Random(0).choices
    for _ in range(100):
        text = "".join(choices("abc  é€😀\ufffd!", k=12)).replace("   ", " ")
        stream = Detokenizer(tokenizer, [], [])
        pieces = [*map(stream.add, tokenizer.encode(text, False)), stream.finish()]
        assert "".join(pieces) == text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (byte_level_keys(model="rwkv"), "must be gpt2 or llama, got 'rwkv'; pass tokenizer="),
        (byte_level_keys(pre=None), "tokenizer.ggml.pre must be one of gpt-2, .* got none"),
        (byte_level_keys(merges=None), "expected the key 'tokenizer.ggml.merges', got none"),
        (byte_level_keys(merges=["ab ab"]), "the GGUF tokenizer: "),
        (byte_level_keys(token_type=[NORMAL]), "token_type: expected 273 values, .* got 1"),
        (byte_level_keys(bos_token_id=999), "bos_token_id must be from 0 to 272, got 999"),
        (sentence_piece_keys(scores=[0.0]), "scores: expected 269 values, .* got 1"),
    ],
)
def test_a_gguf_tokenizer_is_refused_by_name(keys, message):
    with pytest.raises(sartor.Error, match=message):
        gguf_tokenizer(keys)


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize("text", ["{", "[]"])
def test_a_damaged_file_is_named(name, text):
    with pytest.raises(sartor.Error, match=f"^{name}: "):
        codec_of({"tokenizer.json": tokenizer_json(), name: text}).encode_prompt("a")


def test_a_files_padding_and_truncation_are_ignored():
    truncation = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": EOS, "pad_type_id": 0, "pad_token": "</s>"}
    file = tokenizer_json() | {"truncation": truncation, "padding": padding}
    assert codec_of({"tokenizer.json": file}).encode_prompt("wxyz") == [BOS, *b"wxyz"]


def test_the_config_adds_tokens():
    added = {BOS: {"content": "<s>", "special": True}, BOS + 4: {"content": "<tool>"}}
    files = {"tokenizer.json": tokenizer_json()}
    files["tokenizer_config.json"] = {"added_tokens_decoder": added}
    assert codec_of(files).encode_prompt("<tool><s>") == [BOS, len(BYTE_LEVEL_TOKENS) + 4, BOS]


def render(template, messages=HELLO, tools=None, **variables):
    return codec_of({"chat_template.jinja": template}).render_chat(messages, tools, variables, None)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("  {% if true %}\na\n  {% endif %}\nb\n", "a\nb"),
        ("{% for i in range(9) %}{% if i == 2 %}{% break %}{% endif %}{{ i }}{% endfor %}", "01"),
        ("{{ {'b': '<é>', 'a': 1} | tojson }}", '{"b": "<é>", "a": 1}'),
        ("{{ [1] | tojson(indent=1) }}", "[\n 1\n]"),
        ("{% generation %}{{ messages[0].content }}{% endgeneration %}", "Hello"),
        ("{% set n = namespace(a=1) %}{% set n.a = n.a + 1 %}{{ dict(b=n.a) }}", "{'b': 2}"),
        ("{{ tools }} {{ documents }} {{ add_generation_prompt }}{{ absent }}", "None None True"),
    ],
)
def test_templates_have_the_settings_of_transformers(template, expected):
    assert render(template) == expected


def test_templates_get_tools_variables_and_the_date():
    template = "{{ tools[0].name }} {{ think }} {{ add_generation_prompt }} {{ messages[0] }}"
    messages, tools = [{"role": "user", "content": None}], [{"name": "f"}]
    text = render(template, messages, tools, think=False, add_generation_prompt=False)
    assert text == "f False False {'role': 'user'}"
    assert datetime.now().year - int(render("{{ strftime_now('%Y') }}")) in (0, 1)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{% if %}", "Expected an expression"),
        ("{{ messages[0].content + 1 }}", "can only concatenate"),
        ("{{ messages.__class__.__base__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ dict.clear(messages[0]) }}", "no attribute 'clear'"),
        ("{{ namespace(__html__=1) }}", "expected a public attribute"),
        ("{% set n = namespace() %}{% set n._a = 1 %}", "expected a public attribute"),
        ("{% include 'other' %}", "no loader"),
    ],
)
def test_a_template_fails_clearly_and_stays_in_its_sandbox(template, message):
    with pytest.raises(sartor.Error, match=f"the chat template: .*{message}"):
        render(template)


@pytest.mark.parametrize(
    "files",
    [
        {
            "tokenizer_config.json": {
                "chat_template": [
                    {"name": "default", "template": "plain"},
                    {"name": "tool_use", "template": "tools"},
                ]
            }
        },
        {
            "gguf_tokenizer.json": {
                "tokenizer.chat_template": "plain",
                "tokenizer.chat_template.tool_use": "tools",
                "tokenizer.chat_templates": ["tool_use"],
            }
        },
    ],
    ids=["folder", "gguf"],
)
def test_templates_are_chosen_by_tools_or_by_name(files):
    render_chat = codec_of(files).render_chat
    assert render_chat(HELLO, None, None, None) == "plain"
    assert render_chat(HELLO, [], None, None) == "tools"
    assert render_chat(HELLO, [], None, "default") == "plain"
    assert render_chat(HELLO, None, None, "{{ 1 }}") == "1"
    with pytest.raises(sartor.Error, match=r"one of \['default', 'tool_use'\], got 'rag'"):
        render_chat(HELLO, None, None, "rag")


def test_the_template_file_comes_before_the_config_and_the_older_files_are_read():
    files = {
        "chat_template.json": {"chat_template": "json {{ bos_token }}"},
        "special_tokens_map.json": {"bos_token": {"content": "<b>"}},
    }
    assert codec_of(files).render_chat(HELLO, None, None, None) == "json <b>"
    files["tokenizer_config.json"] = {"chat_template": "config"}
    files["chat_template.jinja"] = "file"
    assert codec_of(files).render_chat(HELLO, None, None, None) == "file"
