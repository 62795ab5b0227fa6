"""GreedySearch, Sampling and the beam searches, against ONNX Runtime."""

import numpy as np
import pytest
from generation_models import EOS, PAD, VOCABULARY, WIDTH, encoder_decoder, gpt, ints, search_model
from onnx import numpy_helper
from support import assert_close, run_onnxruntime

import sartor

PROMPTS = np.int32([[5, 9, 2, 7], [PAD, PAD, 4, 11], [PAD, 8, 8, PAD], [13, 6, 0, 10]])
SCORED = ["sequences", "sequences_scores"]


def feeds(**values):
    """Each number becomes a vector of one."""
    dtypes = {int: np.int32, float: np.float32}
    return {
        name: np.array([x], dtypes[type(x)]) if type(x) in dtypes else x
        for name, x in values.items()
    }


def flags(generator, *shape):
    return np.int32(generator.random(shape) < 0.8)


def random_run(seed, beams=False, masks=False):
    generator = np.random.default_rng(seed)
    ids = generator.permutation(PROMPTS)[: 1 + seed % 4, : 3 + seed % 2]
    run = feeds(
        input_ids=np.ascontiguousarray(ids),
        max_length=int(generator.integers(9, 20)),
        min_length=int(generator.choice([0, 0, 8])),
        repetition_penalty=float(generator.choice([1, 0.8, 1.7])),
    )
    if beams:
        count = int(generator.integers(1, 5))
        run |= feeds(
            num_beams=count,
            num_return_sequences=int(generator.integers(1, count + 1)),
            length_penalty=float(generator.choice([1, 0, 0.6, 2])),
        )
    if masks:
        run["vocab_mask"] = flags(generator, VOCABULARY)
        run["prefix_vocab_mask"] = flags(generator, len(ids), VOCABULARY)
        run["attention_mask"] = flags(generator, *ids.shape)
        run["attention_mask"][:, 0] = 1
    return run


def compiled(model, **options):
    return sartor.compile(sartor.load(model.SerializeToString()), **options)


def check_search(op, runs, outputs=("sequences",), device="cpu", **attributes):
    """Gives the sequences of each run."""
    model = search_model(op, runs[0], outputs, **attributes)
    program, sequences = compiled(model, device=device), []
    for run in runs:
        results = program.run(run)
        for name, expected in zip(outputs, run_onnxruntime(model, run), strict=True):
            actual = results[name]
            assert actual.shape == expected.shape
            if name == "scores":
                # ONNX Runtime does not write the steps after an early end.
                steps = actual.any(axis=(1, 2, 3))
                assert steps[0]
                np.testing.assert_allclose(actual[steps], expected[steps], rtol=1e-5, atol=1e-4)
            elif op == "GreedySearch":
                # Nor does it write the tokens after the last EOS, which became padding.
                end = np.flatnonzero((actual != PAD).any(axis=0))[-1] + 2
                assert_close(actual[:, :end], expected[:, :end])
            else:
                assert_close(actual, expected, 1e-5)
        sequences.append(results["sequences"])
    return sequences


def some_end_early(sequences):
    ends = np.concatenate([x[..., -1].ravel() for x in sequences]) == PAD
    return ends.any() and not ends.all()


@pytest.mark.parametrize("has_options", [False, True])
def test_greedy_search(has_options):
    options = {"init_decoder": gpt(1), "no_repeat_ngram_size": 2} if has_options else {}
    runs = [random_run(seed, masks=has_options) for seed in range(24)]
    assert some_end_early(check_search("GreedySearch", runs, decoder=gpt(), **options))


@pytest.mark.parametrize("has_options", [False, True])
def test_beam_search_of_gpt(has_options):
    options = {"init_decoder": gpt(1), "no_repeat_ngram_size": 3, "early_stopping": 1}
    runs = [random_run(seed, beams=True, masks=has_options) for seed in range(48)]
    runs.append(runs[1] | feeds(max_length=5, min_length=0))
    options = options if has_options else {}
    assert some_end_early(
        check_search("BeamSearch", runs, [*SCORED, "scores"], decoder=gpt(), **options)
    )


@pytest.mark.parametrize("layout", ["first step", "cross only", "whole sequence"])
def test_beam_search_of_t5(layout):
    runs = [random_run(seed, beams=True, masks=layout == "cross only") for seed in range(16)]
    options = {"model_type": 1, "decoder_start_token_id": 0} | encoder_decoder(layout)
    assert some_end_early(check_search("BeamSearch", runs, SCORED, **options))


def whisper_run(seed):
    run = random_run(seed, beams=True)
    shape = len(run["input_ids"]), WIDTH, 5
    return run | {"input_ids": np.random.default_rng(seed).standard_normal(shape, np.float32)}


def test_beam_search_of_whisper():
    options = {"model_type": 2, "decoder_start_token_id": 4} | encoder_decoder("whisper")
    check_search("BeamSearch", [whisper_run(seed) for seed in range(8)], SCORED, **options)


def whisper_ids(translate, transcribe, start_of_lm, no_timestamps, beginning_timestamp):
    return {f"{name}_token_id": token for name, token in locals().items()}


def test_whisper_beam_search_with_timestamps():
    runs = []
    for seed in range(32):
        run = whisper_run(seed)
        prompt = [[4], [4, 6], [4, 6, 60], [4, 6, 61, 2]][seed // 2 % 4]
        run |= feeds(
            decoder_input_ids=np.int32([prompt] * len(run["input_ids"])),
            logits_processor=int(seed % 5 > 0),
            temperature=[1.0, 0.7, 1.5][seed % 3],
        )
        runs.append(run)
    options = whisper_ids(5, 6, 7, 59, 60) | encoder_decoder("whisper", 120)
    check_search(
        "WhisperBeamSearch", runs, [*SCORED, "scores"], decoder_start_token_id=4, **options
    )


def test_timestamp_ids_that_are_left_out_follow_the_eos():
    run = whisper_run(3) | feeds(logits_processor=1)
    options = {"model_type": 2, "decoder_start_token_id": 4} | encoder_decoder("whisper", 170)
    ids = whisper_ids(*(EOS + distance for distance in [101, 102, 105, 106, 107]))
    (expected,) = run_onnxruntime(search_model("WhisperBeamSearch", run, **options, **ids), run)
    assert_close(
        compiled(search_model("BeamSearch", run, **options)).run(run)["sequences"], expected
    )


@pytest.mark.parametrize("max_length", [5, 12])
def test_constant_settings_and_shapes(max_length):
    run = random_run(3, beams=True) | feeds(max_length=max_length, min_length=0, num_beams=4)
    model = search_model("BeamSearch", run, SCORED, decoder=gpt())
    del model.graph.input[:]
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in run.items())
    results = compiled(model).run({}).values()
    for actual, expected in zip(results, run_onnxruntime(model, {}), strict=True):
        assert_close(actual, expected, 1e-5)


def test_vocab_size_hides_the_padding_of_the_logits():
    run = feeds(input_ids=PROMPTS, max_length=12, min_length=11)
    masked = run | {"vocab_mask": np.int32(np.arange(VOCABULARY) < 11)}
    (expected,) = run_onnxruntime(search_model("GreedySearch", masked, decoder=gpt()), masked)
    model = search_model("GreedySearch", run, decoder=gpt(), vocab_size=11)
    assert_close(compiled(model).run(run)["sequences"], expected)


def test_beam_search_on_vulkan():
    runs = [random_run(seed, beams=True) for seed in [2, 3]]
    check_search("BeamSearch", runs, SCORED, "vulkan", decoder=gpt(), no_repeat_ngram_size=2)


DRAWS = 20_000


def frequencies(sequences):
    """Of each pair of new tokens."""
    pairs = sequences[:, -2] * VOCABULARY + sequences[:, -1]
    return np.bincount(pairs, minlength=VOCABULARY**2).reshape(VOCABULARY, -1) / len(pairs)


@pytest.mark.parametrize(
    "options",
    [
        {"top_p": 1.0, "temperature": 2.0},
        {"top_p": 0.7, "temperature": 1.5},
        {"top_p": 0.05, "min_tokens_to_keep": 3},
        {"top_p": 0.6, "custom": 1},
    ],
)
def test_sampling_has_the_distribution_of_onnxruntime(options):
    run = feeds(input_ids=np.tile(PROMPTS[1], (DRAWS, 1)), max_length=6, seed=7)
    model = search_model("Sampling", run, decoder=gpt(), **options)
    actual = frequencies(compiled(model).run(run)["sequences"])
    expected = frequencies(run_onnxruntime(model, run)[0])
    # Five standard deviations of the difference, and room for a rare pair.
    assert (np.abs(actual - expected) < 5 * np.sqrt((actual + expected) / DRAWS) + 1e-9).all()
    if options["top_p"] < 1:
        assert_close(actual > 0, expected > 0)


def test_only_a_seed_repeats_the_draws():
    run = feeds(input_ids=np.tile(PROMPTS, (8, 1)), max_length=9)
    program = compiled(search_model("Sampling", run, decoder=gpt(), top_p=1.0))
    assert (program.run(run)["sequences"] != program.run(run)["sequences"]).any()
    program = compiled(search_model("Sampling", run | feeds(seed=0), decoder=gpt(), top_p=1.0))
    first, again, other = (program.run(run | feeds(seed=x))["sequences"] for x in [5, 5, 6])
    assert (first == again).all() and (first != other).any()


def test_the_presence_penalty_lowers_the_marked_tokens():
    """Without top_p one token is left, so a large penalty acts as a mask in a greedy search."""
    run, allowed = feeds(input_ids=PROMPTS, max_length=12), np.int32(np.arange(VOCABULARY) % 3 > 0)
    masked = run | {"vocab_mask": allowed}
    (expected,) = run_onnxruntime(search_model("GreedySearch", masked, decoder=gpt()), masked)
    run["presence_mask"] = np.tile(1 - allowed, (len(PROMPTS), 1))
    model = search_model("Sampling", run, decoder=gpt(), presence_penalty=50.0)
    assert_close(compiled(model).run(run)["sequences"], expected)


def test_bad_inputs_fail_the_run():
    run = random_run(1, beams=True, masks=True)
    program = compiled(search_model("BeamSearch", run, decoder=gpt()))
    for changes, message in [
        ({"max_length": 4}, "max_length must be 5 or more.*got 4"),
        ({"num_beams": 2, "num_return_sequences": 3}, r"\(3\) must not exceed num_beams \(2\)"),
        ({"repetition_penalty": 0.0}, "repetition_penalty must be above 0"),
        ({"prefix_vocab_mask": np.int32([[1], [1]])}, "prefix_vocab_mask must have size 14, got 1"),
    ]:
        with pytest.raises(sartor.Error, match=message):
            program.run(run | feeds(**changes))


def test_what_has_no_cpu_kernel_is_refused():
    shared, run = gpt(), whisper_run(0)
    shared.input.append(ints("past_sequence_length", [1]))
    whisper = {"decoder_start_token_id": 4} | encoder_decoder("whisper")
    extra = run | {"extra_decoding_ids": PROMPTS}
    outputs = [*SCORED, "scores", "cross_qk"]
    for model, message in [
        (search_model("GreedySearch", random_run(0), decoder=shared), "past_present_share_buffer"),
        (search_model("Sampling", random_run(0), decoder=gpt(), model_type=1), "model_type must"),
        (search_model("WhisperBeamSearch", extra, **whisper), "no input extra_decoding_ids"),
        (search_model("WhisperBeamSearch", run, outputs, **whisper), "no CPU kernel for cross_qk"),
    ]:
        with pytest.raises(sartor.Error, match=message):
            sartor.load(model.SerializeToString())
