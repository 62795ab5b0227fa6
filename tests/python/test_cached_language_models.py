"""`LanguageModel` finds its program in the compile cache by the model's files and its options."""

import numpy as np
import pytest
from decoder_files import Decoder

import sartor

TOKENS = list(range(3, 43, 2))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("SARTOR_CACHE_MB")
    monkeypatch.setenv("SARTOR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(cache):
    """A file that is written again gets another inode."""
    return {file: file.stat().st_ino for file in cache.iterdir() if file.suffix != ".model"}


def test_each_option_has_a_program_of_its_own(tmp_path, cache):
    folder = Decoder(num_hidden_layers=1).write_folder(tmp_path / "model")
    variants = [{}, {"context": 32}, {"weights": "int4"}, {"cache_dtype": "int8"}, {"max_batch": 1}]
    first = [sartor.LanguageModel(folder, **options) for options in variants]
    stored = entries(cache)
    assert sum(file.suffix == ".program" for file in stored) == len(variants)
    for options, compiled in zip(variants, first, strict=True):
        found = sartor.LanguageModel(folder, **options)
        assert found.context == compiled.context
        np.testing.assert_array_equal(found.logits(TOKENS), compiled.logits(TOKENS))
    assert entries(cache) == stored
    with pytest.raises(sartor.Error, match="max_batch must be from 1 to 256, got 0"):
        sartor.LanguageModel(folder, max_batch=0)


@pytest.mark.parametrize("write", [Decoder.write_folder, Decoder.write_gguf])
def test_changed_files_do_not_hit(write, tmp_path):
    for seed, end in [(0, 5), (1, 5), (1, 6)]:
        path = write(Decoder(seed=seed, num_hidden_layers=1, eos_token_id=end), tmp_path / "model")
        model = sartor.LanguageModel(path)
        assert model.end_tokens == [end]
        expected = sartor.compile(sartor.load(path), device="reference").run(
            {"input_ids": [TOKENS]}
        )
        np.testing.assert_allclose(model.logits(TOKENS), expected["logits"][0], 0, 1e-4)


def test_a_tokenizer_that_appears_later_is_found(tmp_path):
    folder = Decoder(num_hidden_layers=1).write_folder(tmp_path / "model")
    sartor.LanguageModel(folder)
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}!")
    assert sartor.LanguageModel(folder).render_chat([{"role": "user", "content": "a"}]) == "a!"


def test_large_weights_are_stored_by_the_time_that_the_model_is_gone(tmp_path, cache):
    decoder = Decoder(num_hidden_layers=1, vocab_size=80_000)
    path = decoder.write_gguf(tmp_path / "model.gguf")
    expected = sartor.LanguageModel(path).logits(TOKENS)
    stored = entries(cache)
    assert sum(file.stat().st_size for file in stored) > path.stat().st_size
    np.testing.assert_array_equal(sartor.LanguageModel(path).logits(TOKENS), expected)
    assert entries(cache) == stored
