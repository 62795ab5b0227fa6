"""Kokoro's published, dynamically quantised model against ONNX Runtime.

The model is chaotic: one activation that rounds the other way changes the waveform's phase, and
ONNX Runtime's own result changes entirely if the style moves by 1e-5. So values are compared piece
by piece, with each rounding and each phase given ONNX Runtime's input.
"""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from support import ROOT, assert_close_in_norm

import sartor

MODEL = ROOT / ".cache/models/kokoro-quantized.onnx"
PHONEMES = [50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46]
SENSITIVE_OPS = ["DynamicQuantizeLinear", "DynamicQuantizeLSTM", "Round"]


def inputs_for(phonemes, speed=1):
    style = np.random.default_rng(0).standard_normal((1, 256), np.float32) * 0.03
    return {
        "input_ids": np.int64([[0, *phonemes, 0]]),
        "style": style,
        "speed": np.float32([speed]),
    }


def session_of(model):
    options = onnxruntime.SessionOptions()
    # Without it, integer products saturate on AVX2.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options)


def test_it_speaks_for_as_long_and_as_loud_as_in_onnxruntime():
    program, session = sartor.compile(sartor.load(MODEL)), session_of(MODEL)
    for inputs in [inputs_for(PHONEMES), inputs_for([*PHONEMES, 16, *PHONEMES], 1.5)]:
        (actual,), (expected,) = program.run(inputs).values(), session.run(None, inputs)
        assert actual.size == pytest.approx(expected.size, rel=0.15)
        # Without a real voice's style, both engines give spikes, which the median ignores.
        assert np.median(np.abs(actual)) == pytest.approx(np.median(np.abs(expected)), rel=0.3)


def test_silent_frames_give_no_nan():
    """Its phase is atan(imag / real), so a bin of its STFT must not be exactly 0."""
    program, inputs = sartor.compile(sartor.load(MODEL)), inputs_for(PHONEMES)
    for step in range(12):
        (wave,) = program.run(inputs | {"style": inputs["style"] + 1e-5 * step}).values()
        assert np.isfinite(wave).all()


def test_each_piece_agrees_with_onnxruntime():
    model, inputs = onnx.load(MODEL), inputs_for(PHONEMES)
    graph = model.graph
    cuts = {node.input[0] for node in graph.node if node.op_type in SENSITIVE_OPS}
    cuts |= {node.output[0] for node in graph.node if node.op_type == "STFT"}
    cuts |= {
        node.input[0] for node in graph.node if node.op_type == "Sin" and "sin_gen" in node.name
    }
    # An LSTM rounds its own state, so it gets a wider tolerance, which must not reach later ops.
    lstms = {node.output[0] for node in graph.node if node.op_type == "DynamicQuantizeLSTM"}
    cuts = sorted(cuts | lstms)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in cuts)
    names = [output.name for output in graph.output]
    expected = dict(
        zip(names, session_of(model.SerializeToString()).run(None, inputs), strict=True)
    )

    given = {f"{name} given": expected[name] for name in cuts}
    for node in graph.node:
        node.input[:] = [f"{name} given" if name in cuts else name for name in node.input]
    for name, x in given.items():
        dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
        graph.input.append(helper.make_tensor_value_info(name, dtype, x.shape))
    program = sartor.compile(sartor.load(model.SerializeToString()))
    for name, actual in program.run(inputs | given).items():
        assert_close_in_norm(actual, expected[name], 2e-2 if name in lstms else 1e-4)
