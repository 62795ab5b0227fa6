"""`LanguageModel` on text, and `sartor generate`."""

import os
import pty
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import BIN, run_tool
from text_files import (
    ASSISTANT,
    BOS,
    EOS,
    PIECES,
    USER,
    byte_level_keys,
    ids_of,
    random_decoder,
    scripted_decoder,
    sentence_piece_keys,
    write_text_files,
)

import sartor

HELLO = [{"role": "user", "content": "Hello"}]
# After ":" the scripted model says "x abc!€yz", whose euro sign spans three tokens.
SPEECH = ids_of(b"x", b" a", b"b", b"c", b"!\xe2", b"\x82", b"\xac", b"y", b"z")
END = ids_of(b"$")[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its config names only "$" as an end token, so that chats must add the tokenizer's."""
    chains = [
        [*ids_of(b":"), *SPEECH, END],
        [ASSISTANT, *ids_of(b"O", b"K"), EOS, *ids_of(b"?"), END],
        ids_of(b"0", b"1", b"0"),
    ]
    decoder = scripted_decoder(*chains, eos_token_id=END)
    return write_text_files(decoder.write_folder(tmp_path_factory.mktemp("scripted")))


@pytest.fixture(scope="module")
def model(folder):
    return sartor.LanguageModel(folder, max_batch=2)


@pytest.fixture(scope="module")
def package(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("package") / "model.sartor")
    return path


@pytest.fixture(scope="module")
def random_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("random") / "model.gguf"
    return sartor.LanguageModel(random_decoder().write_gguf(path, byte_level_keys()))


def test_text_comes_in_whole_characters_as_it_is_made(model):
    stream = model.generate("say:")
    assert stream.tokens == []
    assert next(stream) == "x" and stream.tokens == SPEECH[:1]
    assert list(stream) == [" a", "b", "c", "!€", "y", "z"]
    assert stream.tokens == SPEECH and stream.tokens_per_second > 0
    assert list(stream) == []


def test_a_character_that_is_cut_off_is_replaced(model):
    assert "".join(model.generate(":", max_tokens=6)) == "x abc!\ufffd"


@pytest.mark.parametrize(
    ("stop", "pieces", "tokens"),
    [
        ("abc", ["x", " "], 4),
        ("€", ["x", " a", "b", "c", "!"], 7),
        ("x", [], 1),
        (["abd"], ["x", " ", "abc", "!€", "y", "z"], 9),
        (["yz."], ["x", " a", "b", "c", "!€", "yz"], 9),
        (["c!€", "!"], ["x", " a", "b", "c"], 7),
        (("bc", "abc"), ["x", " "], 4),
    ],
)
def test_stop_strings_end_the_text_and_only_their_starts_are_held_back(model, stop, pieces, tokens):
    stream = model.generate(":", stop=stop)
    assert list(stream) == pieces and len(stream.tokens) == tokens
    assert model.generate_batch([":"], stop=stop) == ["".join(pieces)]


def test_special_tokens_are_text_and_can_stop_it(model):
    assert "".join(model.generate("O")) == "K</s>?"
    assert "".join(model.generate("O", stop="</s>")) == "K"


def test_a_batch_gives_each_text_and_drops_those_that_stop(model):
    # "0" and "1" alternate for ever, so only a stop string keeps them from filling the context.
    texts = model.generate_batch(["0", "say:", "long 1", "y"], stop=["010", "y"])
    assert texts == ["1", "x abc!€", "", "z"]
    assert model.generate_batch([]) == []


def test_a_full_context_is_an_error_after_the_text_that_fits(model):
    pieces = []
    with pytest.raises(sartor.Error, match="the context is full"):
        pieces.extend(model.generate("0"))
    assert "".join(pieces) == "10" * 63 + "1"


def test_text_is_the_decoding_of_the_sampled_ids(random_model):
    prompts, options = ["abc 12", "é", "a longer one"], {"max_tokens": 40, "seed": 3}
    ids = random_model.generate_batch(map(random_model.encode, prompts), **options)
    texts = [random_model.decode(tokens) for tokens in ids]
    assert "\ufffd" in texts[0]
    assert random_model.generate_batch(prompts, **options) == texts
    assert "".join(random_model.generate(prompts[0], **options)) == texts[0]


def test_sentence_piece_keeps_the_space_that_continues_a_prompt(tmp_path):
    chain = ["c", "▁a", "<0xC3>", "<0xA9>", "<0xFF>", "▁", "b", "</s>"]
    chains = [list(map(PIECES.index, names)) for names in (chain, ["<|assistant|>", "▁a"])]
    path = scripted_decoder(*chains).write_gguf(tmp_path / "model.gguf", sentence_piece_keys())
    model = sartor.LanguageModel(path)
    assert list(model.generate("c")) == [" a", "é", "\ufffd ", "b"]
    assert "".join(model.chat(HELLO)) == "aé\ufffd b"


def test_a_prompt_has_one_bos(model):
    expected = [BOS, USER, *ids_of(b"H", b"e", b"l", b"l", b"o"), EOS, ASSISTANT]
    text = model.render_chat(HELLO)
    assert text == "<s><|user|>Hello</s><|assistant|>"
    assert model.encode(text, add_special_tokens=False) == expected
    for start in lambda: model.chat(HELLO), lambda: model.generate(text):
        model.logits([1])  # Replaces what the cache holds.
        next(stream := start())
        assert stream.prompt_tokens_read == len(expected)


def test_a_chat_ends_at_eos_and_reads_only_the_new_turn(model):
    assert "".join(model.chat(HELLO)) == "OK"
    later = [*HELLO, {"role": "assistant", "content": "OK"}, {"role": "user", "content": "x"}]
    stream = model.chat(later)
    assert "".join(stream) == "OK"
    assert stream.prompt_tokens_read == len([EOS, USER, "x", EOS, ASSISTANT])
    assert "".join(model.chat(HELLO, end_tokens=[END])) == "OK</s>?"


def test_encode_and_decode(model):
    assert model.encode("abc aé") == [BOS, *ids_of(b"abc", b" a", "é".encode())]
    assert model.decode(np.array([BOS, *SPEECH])) == "<s>x abc!€yz"
    assert model.decode([BOS, *SPEECH], skip_special_tokens=True) == "x abc!€yz"
    assert model.decode([model.vocabulary_size - 1]) == ""


def test_a_package_has_the_tokenizer_and_the_template(package):
    model = sartor.LanguageModel(package)
    assert "".join(model.generate(":")) == "x abc!€yz"
    assert "".join(model.chat(HELLO)) == "OK"


def test_the_runtime_alone_generates_from_a_package(package):
    command = [BIN / "example_generate_tokens", package, "4", str(BOS), str(*ids_of(b":"))]
    assert list(map(int, subprocess.check_output(command).split())) == SPEECH[:4]


def test_another_tokenizer_replaces_one_that_is_refused(folder, tmp_path):
    keys = byte_level_keys(pre="unheard-of") | {"tokenizer.chat_template": "own {{ eos_token }}"}
    sartor.LanguageModel(random_decoder().write_gguf(tmp_path / "model.gguf", keys)).save(
        path := tmp_path / "model.sartor"
    )
    model = sartor.LanguageModel(path)
    assert len(list(model.generate([1], max_tokens=2, end_tokens=[]))) == 2
    with pytest.raises(sartor.Error, match=r"tokenizer.ggml.pre must .* got 'unheard-of'; pass"):
        model.generate("a")
    model = sartor.LanguageModel(path, tokenizer=folder / "tokenizer.json")
    assert model.encode("abc") == [BOS, *ids_of(b"abc")]
    assert model.render_chat(HELLO) == "own </s>"
    assert sartor.LanguageModel(path, tokenizer=folder).render_chat(HELLO).startswith("<s><|user|>")
    with pytest.raises(sartor.Error, match=r"tokenizer: .*No such file.*tokenizer\.json"):
        sartor.LanguageModel(path, tokenizer=tmp_path)


@pytest.mark.parametrize("absent", ["tokenizers", "jinja2"])
def test_ids_need_no_optional_package(package, monkeypatch, absent):
    monkeypatch.setitem(sys.modules, absent, None)
    model = sartor.LanguageModel(package)
    assert list(model.generate(ids_of(b":"))) == SPEECH
    with pytest.raises(sartor.Error, match=rf"needs the package {absent}, .*sartor\[text\]"):
        model.chat(HELLO)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.generate("a", max_tokens=1.5), TypeError, "max_tokens must be an integer"),
        (lambda m: m.generate("a", top_k=2**70), sartor.Error, "top_k must be from"),
        (lambda m: m.generate([1], seed=-1), sartor.Error, "seed must be from 0 to .*, got -1"),
        (lambda m: m.generate("a", top_p="1"), TypeError, "top_p must be a number, got str"),
        (lambda m: m.generate("a", max_token=1), TypeError, 'did you mean "max_tokens"'),
        (lambda m: m.generate("a", stop=""), sartor.Error, "got an empty one"),
        (lambda m: m.generate("a", stop=[1]), TypeError, "each stop must be a str, got int"),
        (lambda m: m.generate("a", stop=1), TypeError, "stop must be a str or a list"),
        (lambda m: m.generate([1], stop="a"), sartor.Error, "use end_tokens"),
        (lambda m: m.generate("a", end_tokens=2), sartor.Error, "a sequence of token ids"),
        (lambda m: m.generate(b"a"), sartor.Error, "token ids, got bytes"),
        (lambda m: m.generate(None), sartor.Error, "a sequence of token ids"),
        (lambda m: m.generate([2**64]), sartor.Error, "a token id must be from"),
        (lambda m: m.generate("\ud800"), sartor.Error, "the text: .*surrogate"),
        (lambda m: m.generate("x" * 200), sartor.Error, "at most 128 tokens, .* got 201"),
        (lambda m: m.generate_batch("ab"), TypeError, "a list of prompts, got str"),
        (lambda m: m.generate_batch([[1], "a"]), sartor.Error, "token ids, got str"),
        (lambda m: m.logits("a"), sartor.Error, "token ids, got str"),
        (lambda m: m.encode([1]), TypeError, "text must be a str, got list"),
        (lambda m: m.decode([-1]), sartor.Error, "from 0 to 287, got -1"),
        (lambda m: m.chat("Hello"), TypeError, "messages must be a list of dicts, got str"),
        (lambda m: m.chat(["Hello"]), TypeError, "message 0 must be a dict, got str"),
        (lambda m: m.chat([]), sartor.Error, "at least one message"),
        (lambda m: m.chat([{"content": "a"}]), sartor.Error, "message 0: expected a role"),
        (lambda m: m.chat(HELLO, tools=[print]), TypeError, "only JSON's types"),
        (lambda m: m.chat(HELLO, enable_thinking=False), TypeError, "got 'enable_thinking'"),
        (lambda m: type(m)("m", threads="2"), TypeError, "threads must be an integer, got str"),
        (lambda m: type(m)("m", threads=2**40), sartor.Error, "threads must be from"),
        (lambda m: type(m)("m", weights=4), TypeError, "weights must be a str, got int"),
        (lambda m: type(m)("m", tokenizer=m), sartor.Error, "path, got LanguageModel"),
    ],
)
def test_bad_arguments_are_named_at_the_call(model, call, error, message):
    with pytest.raises(error, match=message):
        call(model)


def generate_command(*arguments, **settings):
    command = [sys.executable, "-m", "sartor", "generate", *map(str, arguments)]
    settings = settings or {"stdin": subprocess.DEVNULL}
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, **settings)


def test_the_command_completes_a_text(folder):
    result = generate_command(folder, "-p", "say:", "--stop", "z", "--threads", 1, "--context", 32)
    assert (result.returncode, result.stdout) == (0, "x abc!€y\n")
    rate = r"at [\d.]+ tokens/s"
    assert re.fullmatch(f"prompt: 5 tokens {rate}; reply: 9 tokens {rate}\n", result.stderr)


def test_the_command_samples_as_the_library_does(package, model):
    options = {
        "max_tokens": 20,
        "temperature": 3.0,
        "top_k": 50,
        "repetition_penalty": 2,
        "seed": 4,
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    expected = "".join(model.generate(":", **options))
    assert not expected.startswith("x abc")
    assert generate_command(package, "-p:", *flags).stdout.splitlines() == expected.splitlines()


def test_the_command_chats_a_line_at_a_time(package):
    result = generate_command(package, input="Hello\n\nx\n")
    assert (result.returncode, result.stdout) == (0, "OK\nOK\n")
    assert re.findall(r"prompt: (\d+) tokens", result.stderr) == ["9", "5"]


def test_the_command_chats_on_a_terminal(package):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"Hello\n\x04")
    result = generate_command(package, "--system", "x", stdin=terminal)
    os.close(keyboard), os.close(terminal)
    assert (result.returncode, result.stdout) == (0, "OK\n")
    assert "Ctrl-D" in result.stderr and "prompt: 21 tokens" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--top-p", "2"], 1, "sartor: top_p must be from 0 to 1, got 2"),
        (["-p", "0"], 1, "tokens/s\nsartor: the context is full"),
        (["--temprature", "1"], 2, 'did you mean "--temperature"'),
        (["--seed", "x"], 2, "invalid int value: 'x'"),
    ],
)
def test_the_command_reports_mistakes(package, arguments, status, message):
    result = generate_command(package, *arguments)
    assert result.returncode == status and message in result.stderr


def test_a_model_without_text_files_says_what_it_lacks(folder, tmp_path):
    shutil.copytree(folder, bare := tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    model = sartor.LanguageModel(bare)
    with pytest.raises(sartor.Error, match=r"with a tokenizer\.json .* got neither"):
        model.generate("a")
    with pytest.raises(sartor.Error, match="with a chat template, got one without"):
        model.chat(HELLO)


def test_the_native_command_lists_generate_and_names_the_python_package():
    assert re.search(r"\n  generate +Chat", run_tool("sartor", "--help").stdout)
    assert "needs the Python package" in run_tool("sartor", "generate", "--help").stdout
    for arguments in ["model.gguf", "-p", "run"], []:
        result = run_tool("sartor", "generate", *arguments)
        assert result.returncode == 1 and "needs the Python package" in result.stderr
