"""Each family of language models against transformers, on small random models."""

import subprocess

import numpy as np
import pytest
from decoder_configs import CONFIGS
from support import ROOT, assert_close

import sartor

TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoders")
    script = ROOT / "tests/models/write_decoders.py"
    subprocess.run([ROOT / ".cache/torch/bin/python", script, folder], check=True)
    return folder


@pytest.mark.parametrize("style", ["old", "new"])
@pytest.mark.parametrize("name", CONFIGS)
def test_load(name, style, models):
    expected = np.load(models / name / "expected.npz")
    program = sartor.compile(sartor.load(models / name / style))
    for tokens, logits in [
        (expected["tokens"], expected["logits"]),
        (expected["prompt"][None], expected["prompt_logits"][None]),
    ]:
        assert_close(program.run({"input_ids": tokens})["logits"], logits, 0, atol=TOLERANCE)


@pytest.mark.parametrize("style", ["old", "new"])
@pytest.mark.parametrize("name", CONFIGS)
def test_language_model(name, style, models):
    expected = np.load(models / name / "expected.npz")
    model = sartor.LanguageModel(models / name / style)
    assert model.end_tokens == np.atleast_1d(CONFIGS[name]["eos_token_id"]).tolist()
    assert_close(model.logits(expected["tokens"][0]), expected["logits"][0], 0, atol=TOLERANCE)
    assert_close(model.logits(expected["prompt"]), expected["prompt_logits"], 0, atol=TOLERANCE)

    steps = expected["steps"]
    assert np.diff(np.sort(steps)[:, -2:]).min() > 2 * TOLERANCE, "a tie would decide the test"
    tokens = model.generate(expected["prompt"], max_tokens=len(steps), end_tokens=[])
    assert list(tokens) == steps.argmax(-1).tolist()
