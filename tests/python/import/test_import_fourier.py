import numpy as np
import pytest
from onnx import TensorProto
from single_nodes import run_reference
from support import assert_close, make_model, node, normal, run_onnxruntime

import sartor

SIZE = ([], "int64")


def compiled(model):
    return sartor.compile(sartor.load(model.SerializeToString()))


def as_pairs(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize("inverse", [0, 1])
def test_transform_at_any_length(inverse):
    model = make_model([node("DFT", "x", inverse=inverse)], {"x": ([2, "n", 2], "float64")})
    program = compiled(model)
    for length in [*range(1, 80), 400, 2 * 29 * 31, 4096, 10007]:
        x = normal(2, length, 2, dtype="float64")
        expected = (np.fft.ifft if inverse else np.fft.fft)(x[..., 0] + 1j * x[..., 1])
        assert_close(program.run({"x": x})["y"], as_pairs(expected), 1e-14, cancels=True)


@pytest.mark.parametrize(("inverse", "onesided"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_length_from_an_input(inverse, onesided):
    dft = node("DFT", "x n", axis=-3, inverse=inverse, onesided=onesided)
    model = make_model([dft], {"x": ["a", "b", "c", "parts"], "n": SIZE}, opset=17)
    program = compiled(model)
    for length in [1, 4, 7, 22]:
        inputs = {"x": normal(2, 7, 3, 1 + inverse), "n": np.array(length)}
        assert_close(program.run(inputs)["y"], run_reference(model, inputs)[0], cancels=True)
    with pytest.raises(sartor.Error, match="must be 1 or more, got -1"):
        program.run(inputs | {"n": np.array(-1)})


@pytest.mark.parametrize(("parts", "onesided"), [([], 1), ([1], 0), ([2], 0)])
def test_short_time_transform(parts, onesided):
    stft = node("STFT", "x step window", onesided=onesided)
    model = make_model([stft], {"x": ["batch", "n", *parts], "step": SIZE, "window": ["length"]})
    program = compiled(model)
    for size, step, length in [(50, 7, 12), (9, 2, 9)]:
        inputs = {"x": normal(2, size, *parts), "step": np.array(step), "window": normal(length)}
        signal = inputs["x"].reshape(2, size, -1) @ np.array([1, 1j])[: sum(parts) or 1]
        frames = np.lib.stride_tricks.sliding_window_view(signal, length, 1)[:, ::step]
        expected = np.fft.fft(frames * inputs["window"])[
            ..., : length // 2 + 1 if onesided else None
        ]
        assert_close(program.run(inputs)["y"], as_pairs(expected).astype("float32"), cancels=True)
    with pytest.raises(sartor.Error, match="frame_step must be 1 or more, got 0"):
        program.run(inputs | {"step": np.array(0)})
    with pytest.raises(sartor.Error, match=r"a frame \(10\) must fit the signal \(9\)"):
        program.run(inputs | {"window": normal(10)})


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
def test_window(op, periodic):
    window = node(op, "n", periodic=periodic, output_datatype=TensorProto.DOUBLE)
    model = make_model([window], {"n": ([], "int32")}, opset=17)
    program = compiled(model)
    for size in [2, 33]:
        inputs = {"n": np.array(size, "int32")}
        actual = program.run(inputs)["y"]
        np.testing.assert_allclose(actual, run_onnxruntime(model, inputs)[0], 0, 1e-6, strict=True)


def test_mel_weights():
    inputs = {"bands": SIZE, "n": SIZE, "rate": SIZE, "low": [], "high": []}
    model = make_model([node("MelWeightMatrix", " ".join(inputs))], inputs)
    program = compiled(model)
    for *sizes, low, high in [(80, 400, 16000, 0, 8000), (13, 2047, 44100, 300, 9000)]:
        values = [*map(np.array, sizes), np.array(low, "float32"), np.array(high, "float32")]
        feeds = dict(zip(inputs, values, strict=True))
        assert_close(program.run(feeds)["y"], run_onnxruntime(model, feeds)[0])


@pytest.mark.parametrize(
    ("shape", "axis", "message"),
    [
        ([1, 4, 3], 1, r"the parts of a number \(3\) must be 1 or 2"),
        ([1, 4, 2], -1, "axis must come before the last"),
        ([1, 0, 2], 1, "length must be 1 or more, got 0"),
    ],
)
def test_refusal(shape, axis, message):
    with pytest.raises(sartor.Error, match=message):
        compiled(make_model([node("DFT", "x", axis=axis)], {"x": shape}, opset=17))
