"""Each exported or published model against ONNX Runtime, on one compiled program."""

import numpy as np
import onnxruntime
import pytest
from support import ROOT, assert_close_in_norm

import sartor

FOLDER = ROOT / ".cache/models"
SILERO = ROOT.parent / "shared/cases/coreml/silero_vad_16k_op15.onnx"
EXPORTED = [
    *["bert-base", "vit-b16", "whisper-tiny-encoder", "whisper-tiny-decoder", "gpt2", "detr"],
    *["t5-encoder", "dinov2", "wav2vec2", "densenet121", "shufflenetv2", "efficientnet-b0"],
    *["convnext", "swin", "mobilevit", "deeplabv3", "r3d18", "raft", "mask-rcnn", "lstm-tagger"],
]
TOLERANCE = 1e-4
# These amplify any rounding. Their limits are a fifth and a twentieth of bfloat16's error on them.
AMPLIFYING = {"detr": 0.1, "deeplabv3": 5e-3}


class Both:
    def __init__(self, model):
        self.name = model.stem
        self.program = sartor.compile(sartor.load(model))
        self.session = onnxruntime.InferenceSession(model)

    def run(self, inputs, tolerance=TOLERANCE):
        """Gives Sartor's outputs, once they agree with ONNX Runtime's."""
        outputs = list(self.program.run(inputs).values())
        worst = 0
        for actual, expected in zip(outputs, self.session.run(None, inputs), strict=True):
            assert_close_in_norm(actual, expected, tolerance)
            worst = max(worst, abs(actual - expected).max() / abs(expected).max())
        print(f"{self.name}: {worst:.1e}")
        return outputs


def resized(array, declared, factor):
    """Repeats the array along its symbolic axes, or for no factor cuts them to one entry."""
    for axis, size in enumerate(declared.shape):
        if isinstance(size, sartor.Dim):
            array = array.take(np.arange(array.shape[axis] * factor or 1) % array.shape[axis], axis)
    return array


@pytest.mark.parametrize("name", EXPORTED)
def test_exported_model(name):
    both = Both(FOLDER / f"{name}.onnx")
    inputs = dict(np.load(FOLDER / f"{name}.inputs.npz"))
    declared = both.program.inputs
    both.run(inputs)
    if any(isinstance(size, sartor.Dim) for port in declared.values() for size in port.shape):
        for factor in [3] if name == "wav2vec2" else [3, 0]:
            both.run({key: resized(array, declared[key], factor) for key, array in inputs.items()})


@pytest.mark.parametrize("name", [name for name in EXPORTED if name != "mask-rcnn"])
def test_fast_precision_stays_close(name):
    """Mask R-CNN's outputs are left out, since their order and number follow from thresholds."""
    graph, inputs = (
        sartor.load(FOLDER / f"{name}.onnx"),
        dict(np.load(FOLDER / f"{name}.inputs.npz")),
    )
    exact = sartor.compile(graph).run(inputs)
    fast = sartor.compile(graph, precision="fast").run(inputs)
    worst = max(abs(fast[key] - wanted).max() / abs(wanted).max() for key, wanted in exact.items())
    print(f"{name}: {worst:.1e}")
    assert worst < AMPLIFYING.get(name, 2e-3)


def test_gpt2_generates_from_its_own_cache():
    both = Both(FOLDER / "gpt2.onnx")
    cache_names = list(both.program.inputs)[1:]
    cache = [np.zeros((1, 12, 0, 64), np.float32)] * len(cache_names)
    tokens = [[16, 11, 362, 11, 513, 11]]  # "1, 2, 3,"
    generated = []
    for _ in range(4):
        inputs = {"input_ids": np.array(tokens)} | dict(zip(cache_names, cache, strict=True))
        logits, *cache = both.run(inputs)
        tokens = [[logits[0, -1].argmax()]]
        generated += tokens[0]
    assert generated == [604, 11, 642, 11]  # " 4, 5,"


def test_piper_speaks_for_as_long_as_the_text_needs():
    both = Both(FOLDER / "piper.onnx")
    for length in [9, 41]:
        phonemes = np.random.default_rng(length).integers(14, 60, (1, length))
        inputs = {"input": phonemes, "input_lengths": np.array([length])}
        # Without noise, the two engines' random numbers do not matter. The vocoder magnifies
        # rounding: ONNX Runtime differs by 2.7e-4 from itself with its optimiser off.
        (quiet,) = both.run(inputs | {"scales": np.float32([0, 1, 0])}, tolerance=5e-4)
        noisy = [both.program.run(inputs | {"scales": np.float32([0.667, 1, 0])}) for _ in range(2)]
        assert noisy[0]["output"].shape == quiet.shape
        assert not np.array_equal(noisy[0]["output"], noisy[1]["output"])


@pytest.mark.skipif(not SILERO.exists(), reason="the shared cases are absent")
@pytest.mark.parametrize("batch", [1, 3])
def test_silero_vad_carries_its_state(batch):
    both = Both(SILERO)
    random = np.random.default_rng(batch)
    state = np.zeros((2, batch, 128), np.float32)
    for _ in range(5):
        tone = np.sin(np.arange(576) * random.uniform(0.05, 0.3, (batch, 1)))
        audio = np.float32(0.3 * tone + 0.1 * random.standard_normal(tone.shape))
        _, state = both.run({"input": audio, "state": state, "sr": np.array(16000)})
