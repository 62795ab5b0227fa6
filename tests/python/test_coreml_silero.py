"""Silero's voice detector, as others converted it, beside its ONNX form."""

import numpy as np
import onnxruntime
import pytest
from scipy import signal
from support import ROOT

import sartor

FOLDER = ROOT.parent / "shared/cases/coreml"
RATE, FRAME, CONTEXT = 16000, 512, 64
pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason=f"{FOLDER} is absent")


def vowels():
    """Noise, with a second of pulses through the resonances of a moving mouth."""
    random, syllables = np.random.default_rng(0), []
    for formants in [(700, 1200, 2600), (300, 2300, 3000), (450, 800, 2800), (550, 1800, 2500)]:
        pitch = np.linspace(140, 105, RATE // 4) + random.normal(0, 2, RATE // 4)
        sound = np.diff(np.floor(np.cumsum(pitch) / RATE), prepend=0)
        for formant in formants:
            sound = signal.lfilter(
                [1], [1, -1.96 * np.cos(2 * np.pi * formant / RATE), 0.96], sound
            )
        syllables.append(sound / np.abs(sound).max() * np.hanning(len(sound)) ** 0.5 / 2)
    speech = np.pad(np.concatenate(syllables), RATE // 2)
    return np.float32(speech + random.normal(0, 0.003, len(speech)))


def frames_of(audio):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(audio, (CONTEXT, 0)), CONTEXT + FRAME)
    return windows[::FRAME, None]


def stream_onnx(audio):
    session = onnxruntime.InferenceSession(FOLDER / "silero_vad_16k_op15.onnx")
    state, probabilities = np.zeros((2, 1, 128), np.float32), []
    for frame in frames_of(audio):
        probability, state = session.run(
            None, {"input": frame, "state": state, "sr": np.array(RATE)}
        )
        probabilities.append(probability.item())
    return np.array(probabilities)


def stream(name, audio):
    program = sartor.compile(sartor.load(FOLDER / name))
    states, probabilities = (
        dict.fromkeys(["hidden_state", "cell_state"], np.zeros((1, 128), np.float32)),
        [],
    )
    for frame in frames_of(audio):
        outputs = program.run({"audio_input": frame} | states)
        states = {name: outputs[f"new_{name}"] for name in states}
        probabilities.append(outputs["vad_output"].item())
    return np.array(probabilities)


# The largest and the mean gap that SOURCES.txt records for recorded speech.
@pytest.mark.parametrize(
    ("name", "largest", "mean"),
    [
        ("silero-vad-unified-v6.0.0.mlpackage", 0.050, 0.0022),
        ("silero-vad-unified-v6.0.0.mlmodelc", 0.050, 0.0022),
        ("unified_int8.mlpackage", 0.066, 0.0072),
        ("unified_pruned_int8.mlpackage", 0.085, 0.0085),
    ],
)
def test_follows_its_twin(name, largest, mean):
    expected = stream_onnx(vowels())
    assert expected.min() < 0.1 and expected.max() > 0.9
    gaps = np.abs(stream(name, vowels()) - expected)
    assert gaps.max() < 1.5 * largest and gaps.mean() < 1.5 * mean
