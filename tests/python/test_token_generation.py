"""`LanguageModel` on token ids, against a reference that has no cache."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from decoder_files import Decoder
from decoder_reference import reference_logits
from scipy import special, stats
from support import assert_close

import sartor

CONTEXT = 24
LONGROPE = {
    "original_max_position_embeddings": 8,
    "rope_scaling": {
        "type": "longrope",
        "short_factor": [1, 2],
        "long_factor": [5, 9],
        "attention_factor": 1.5,
    },
}
# They depend on positions in different ways, which sequences that start at other indices test.
DECODERS = {
    "llama": Decoder(),
    "windows": Decoder("gemma2", tie_word_embeddings=False),
    "learned-positions": Decoder(
        "gpt2", max_position_embeddings=CONTEXT, tie_word_embeddings=False
    ),
    "longrope": Decoder("phi3", **LONGROPE),
}
LLAMA = DECODERS["llama"]


def tokens(count, seed=0):
    return np.random.default_rng([count, seed]).integers(96, size=count).tolist()


def greedy(decoder, prompt, count, end_tokens=(), penalty=1):
    sequence = list(prompt)
    while len(sequence) < len(prompt) + count:
        logits = reference_logits(decoder, sequence)[-1]
        logits[sequence] *= np.where(logits[sequence] > 0, 1 / penalty, penalty)
        assert np.diff(np.sort(logits)[-2:]) > 1e-4, "a tie would decide the test"
        if logits.argmax() in end_tokens:
            break
        sequence.append(int(logits.argmax()))
    return sequence[len(prompt) :]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    models = {}

    def get(name):
        if name not in models:
            folder = DECODERS[name].write_folder(tmp_path_factory.mktemp(name))
            models[name] = sartor.LanguageModel(folder, context=CONTEXT, max_batch=4)
        return models[name]

    return get


@pytest.fixture
def model(compiled):
    return compiled("llama")


@pytest.mark.parametrize("name", DECODERS)
def test_logits_and_steps(name, compiled):
    model, decoder = compiled(name), DECODERS[name]
    for prompt in tokens(1), tokens(8), tokens(9), tokens(CONTEXT):
        assert_close(model.logits(prompt), reference_logits(decoder, prompt), 0, atol=1e-4)
    for prompt in tokens(1), tokens(5), tokens(10):
        assert list(model.generate(prompt, max_tokens=12)) == greedy(decoder, prompt, 12)


@pytest.mark.parametrize("name", DECODERS)
def test_batches_of_any_lengths_that_end_at_any_times(name, compiled):
    """Many reach the end of their slots, though each sequence fits the context."""
    model, decoder, random = compiled(name), DECODERS[name], np.random.default_rng(0)
    for size in 2, 3, 4, 4, 4, 4, 11:
        ends, prompts, expected = random.choice(96, 12).tolist(), [], []
        while len(prompts) < size:
            prompt = tokens(random.integers(1, CONTEXT + 1), random.integers(1000))
            room = CONTEXT + 1 - len(prompt)
            made = greedy(decoder, prompt, min(room, 14), ends)
            if len(made) < room:
                prompts.append(prompt)
                expected.append(made)
        assert model.generate_batch(prompts, max_tokens=14, end_tokens=ends) == expected


def test_a_prompt_of_several_chunks(tmp_path):
    decoder, prompt = Decoder("gemma2", sliding_window=600), tokens(1030)
    model = sartor.LanguageModel(decoder.write_gguf(tmp_path / "a.gguf"), context=1032, max_batch=1)
    expected = reference_logits(decoder, prompt)
    assert list(model.generate(prompt, max_tokens=1)) == [expected[-1].argmax()]
    assert model.tokens_read == len(prompt)
    assert_close(model.logits(prompt), expected, 0, atol=1e-4)


def test_only_what_follows_a_cached_prefix_is_read(model):
    def read_for(prompt, count):
        before = model.tokens_read
        assert list(model.generate(prompt, max_tokens=count)) == greedy(LLAMA, prompt, count)
        return model.tokens_read - before

    prompt = [1, *tokens(7)]
    model.logits([0])
    assert read_for(prompt, 4) == 8 + 3
    assert read_for([*prompt, *greedy(LLAMA, prompt, 4), 5, 6], 1) == 3
    assert read_for(prompt, 1) == 1
    assert read_for([*prompt[:3], 95 - prompt[3], *prompt[4:]], 1) == 5
    assert read_for(prompt, 0) == 0


def test_interleaved_generators_and_threads_share_a_model(model):
    prompts = [tokens(length) for length in (2, 3, 7, 9)]
    expected = [greedy(LLAMA, prompt, 8) for prompt in prompts]
    steps = zip(*(model.generate(prompt, max_tokens=8) for prompt in prompts), strict=True)
    assert np.transpose(list(steps)).tolist() == expected
    with ThreadPoolExecutor(4) as pool:
        batches = [pool.submit(model.generate_batch, prompts[i:], max_tokens=8) for i in range(4)]
        assert [batch.result() for batch in batches] == [expected[i:] for i in range(4)]


def test_the_context_fills_to_its_last_entry(model):
    prompt = tokens(CONTEXT - 2)
    stream = model.generate(prompt)
    assert list(itertools.islice(stream, 3)) == greedy(LLAMA, prompt, 3)
    with pytest.raises(sartor.Error, match="the context is full: expected at most 24 tokens"):
        next(stream)
    with pytest.raises(sartor.Error, match="the context is full"):
        model.generate_batch([[1], prompt], max_tokens=4)
    assert list(model.generate(prompt, max_tokens=3)) == greedy(LLAMA, prompt, 3)


def expected_shares(logits, temperature=1, top_k=None, top_p=1, min_p=0):
    order = np.argsort(-logits)[:top_k]
    shares = special.softmax(np.float64(logits[order]) / temperature)
    shares *= (np.cumsum(shares) - shares < top_p) & (shares >= min_p * shares[0])
    return np.bincount(order, shares / shares.sum(), len(logits))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.4},
        {"top_k": 5},
        {"top_p": 0.4},
        {"min_p": 0.3},
        {"temperature": 0.5, "top_k": 12, "top_p": 0.7},
        {"temperature": 2.0, "top_p": 0.9, "min_p": 0.5},
        {"temperature": 100.0, "top_k": 30, "top_p": 0.4},
    ],
    ids=str,
)
def test_the_distribution_of_samples(options, model):
    samples = 3000
    shares = expected_shares(reference_logits(LLAMA, [7])[0], **options)
    made = model.generate_batch([[7]] * samples, max_tokens=1, seed=1, **options)
    counts = np.bincount(np.ravel(made), minlength=96)
    assert counts[shares == 0].sum() == 0
    # Rare tokens are pooled, as the test needs.
    groups = np.where(shares * samples < 5, shares.argmax(), np.arange(96))
    counts, shares = np.bincount(groups, counts), np.bincount(groups, shares)
    assert stats.chisquare(counts[shares > 0], samples * shares[shares > 0]).pvalue > 1e-3


def test_seeds(model):
    def sampled(**options):
        return list(model.generate([7], max_tokens=20, **options))

    assert sampled(seed=3) == sampled(seed=3) != sampled(seed=4)
    assert sampled(temperature=1) != sampled(temperature=1)
    batch = model.generate_batch([[7]] * 6, max_tokens=20, seed=3)
    assert batch == [sampled(seed=3 + i) for i in range(6)]
    for options in {"top_k": 1}, {"top_p": 0}, {"min_p": 1}, {"temperature": 1e-30}, {}:
        assert sampled(**options) == greedy(LLAMA, [7], 20)


@pytest.mark.parametrize("penalty", [0.3, 3.0])
def test_the_repetition_penalty(penalty, model):
    prompt = tokens(4) * 2
    made = list(model.generate(prompt, max_tokens=16, repetition_penalty=penalty))
    assert made == greedy(LLAMA, prompt, 16, penalty=penalty) != greedy(LLAMA, prompt, 16)


def test_end_tokens_come_from_the_files_and_stay_in_a_package(tmp_path):
    prompt = tokens(6)
    end = greedy(LLAMA, prompt, 4)[-1]
    folder = Decoder(eos_token_id=0).write_folder(tmp_path)
    (folder / "generation_config.json").write_text(f'{{"eos_token_id": [{end}, 1]}}')
    model = sartor.LanguageModel(folder)
    model.save(tmp_path / "before.sartor")
    expected = greedy(LLAMA, prompt, 4, [end, 1])
    assert list(model.generate(prompt)) == expected
    model.save(tmp_path / "after.sartor")
    assert (tmp_path / "after.sartor").read_bytes() == (tmp_path / "before.sartor").read_bytes()
    assert list(model.generate(prompt)) == expected

    loaded = sartor.LanguageModel(tmp_path / "after.sartor", threads=1)
    assert (loaded.end_tokens, loaded.context, loaded.vocabulary_size) == ([end, 1], 64, 96)
    assert loaded.generate_batch([prompt, prompt]) == [expected, expected]
    with pytest.raises(sartor.Error, match="expected no context for a package"):
        sartor.LanguageModel(tmp_path / "after.sartor", context=8)


@pytest.mark.usefixtures("silent_validation")
def test_a_batch_on_the_gpu(tmp_path):
    decoder = Decoder(num_hidden_layers=1)
    model = sartor.LanguageModel(decoder.write_folder(tmp_path), device="vulkan", max_batch=2)
    prompts = [tokens(2), tokens(5)]
    assert model.generate_batch(prompts, max_tokens=4) == [greedy(decoder, p, 4) for p in prompts]


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([], {}, "expected at least one token"),
        ([96], {}, "a token id must be from 0 to 95, got 96"),
        ([-1], {}, "a token id must be from 0 to 95, got -1"),
        ([0] * 25, {}, "expected at most 24 tokens, which is the context, got 25"),
        ([0], {"max_tokens": -1}, "max_tokens must be 0 or more, got -1"),
        ([0], {"temperature": np.nan}, "temperature must be 0 or more, got nan"),
        ([0], {"top_k": -1}, "top_k must be 0 or more, got -1"),
        ([0], {"top_p": 1.5}, "top_p must be from 0 to 1, got 1.5"),
        ([0], {"min_p": -1}, "min_p must be from 0 to 1, got -1"),
        ([0], {"repetition_penalty": 0}, "repetition_penalty must be above 0, got 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_call(prompt, options, message, model):
    with pytest.raises(sartor.Error, match=message):
        model.generate(prompt, **options)


def test_refused_models(tmp_path):
    folder = DECODERS["learned-positions"].write_folder(tmp_path)
    for options, message in [
        ({"context": 25}, "context must be from 1 to 24, got 25"),
        ({"max_batch": 0}, "max_batch must be from 1 to 256, got 0"),
    ]:
        with pytest.raises(sartor.Error, match=message):
            sartor.LanguageModel(folder, **options)
    graph = sartor.Graph()
    graph.output("y", graph.input("x", [1]))
    sartor.compile(graph).save(tmp_path / "other.sartor")
    with pytest.raises(sartor.Error, match="expected a package that LanguageModel saved"):
        sartor.LanguageModel(tmp_path / "other.sartor")
