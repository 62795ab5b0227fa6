import numpy as np
import pytest
from support import assert_close, make_model, node, normal, run_onnxruntime

import sartor

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
INPUTS, UNITS = 5, 6


def recurrent_model(op, given="", opset=14, **attributes):
    """`given` names the optional inputs. The model is symbolic in steps and batch."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = GATES[op] * UNITS
    shapes = {"w": (rows, INPUTS), "r": (rows, UNITS), "b": (2 * rows,), "p": (3 * UNITS,)}
    names = ["x", "w", "r", *(name if name in given else "" for name in "bnhcp")]
    weights = {k: normal(directions, *shape) / 2 for k, shape in shapes.items() if k in names}
    x, state = ["steps", "batch"], [directions, "batch"]
    if attributes.get("layout"):
        x, state = x[::-1], state[::-1]
    inputs = {"x": [*x, INPUTS], "n": (["batch"], "int32"), "h": [*state, UNITS]}
    inputs["c"] = inputs["h"]
    outputs = "y y_h y_c" if op == "LSTM" else "y y_h"
    layer = node(op, "", outputs, **{"hidden_size": UNITS, **attributes})
    layer.input.extend(names if op == "LSTM" else names[:6])
    inputs = {name: spec for name, spec in inputs.items() if name in names}
    return make_model([layer], inputs, outputs.split(), weights, opset)


def feeds(graph, steps, lengths):
    sizes = {"steps": steps, "batch": len(lengths)}
    inputs = {
        name: normal(*(sizes.get(str(size), size) for size in tensor.shape))
        for name, tensor in graph.inputs.items()
    }
    return inputs | {"n": np.int32(lengths)} if "n" in inputs else inputs


def compare(model, oracle=run_onnxruntime):
    graph = sartor.load(model.SerializeToString())
    program = sartor.compile(graph)
    for steps, lengths in [(5, [5, 2, 0, 3]), (1, [1])]:
        inputs = feeds(graph, steps, lengths)
        for actual, wanted in zip(program.run(inputs).values(), oracle(model, inputs), strict=True):
            assert_close(actual, wanted, 1e-5, cancels=True)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_every_input(op, direction):
    compare(recurrent_model(op, "bnhcp" if op == "LSTM" else "bnh", 7, direction=direction))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {"activations": ["Relu", "Relu"], "clip": 0.5}),
        ("RNN", {"activations": ["Softplus", "Softsign"], "direction": "bidirectional"}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("GRU", {"activations": ["HardSigmoid", "LeakyRelu"]}),
        ("LSTM", {"input_forget": 1, "clip": 0.6}),
        (
            "LSTM",
            {
                "direction": "bidirectional",
                "activations": ["HardSigmoid", "Tanh", "Elu", "Sigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [0.3, 0.7, 1.5, 0.8],
                "activation_beta": [0.4, 0.6, -0.1],
            },
        ),
        (
            "LSTM",
            {"activations": ["sigmoid", "ThresholdedRelu", "tanh"], "activation_alpha": [0.2]},
        ),
    ],
)
def test_attributes(op, attributes):
    compare(recurrent_model(op, "bhcp" if op == "LSTM" else "bh", **attributes))


@pytest.mark.parametrize("op", GATES)
def test_batch_first(op):
    def transposed(_, inputs):
        swapped = {name: x.swapaxes(0, 1).copy() for name, x in inputs.items()}
        y, *states = run_onnxruntime(steps_first, swapped)
        return [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]

    given = "hc" if op == "LSTM" else "h"
    model = recurrent_model(op, given, 22, direction="bidirectional", layout=1)
    steps_first = recurrent_model(op, given, 22, direction="bidirectional")
    for ours, theirs in zip(model.graph.initializer, steps_first.graph.initializer, strict=True):
        theirs.CopyFrom(ours)
    compare(model, transposed)


@pytest.mark.parametrize(
    ("length", "message"), [(4, r"\(4\) must fit the steps \(3\)"), (-1, "0 or more, got -1")]
)
def test_length_out_of_range(length, message):
    graph = sartor.load(recurrent_model("RNN", "n").SerializeToString())
    with pytest.raises(sartor.Error, match=message):
        sartor.compile(graph).run(feeds(graph, 3, [1, length]))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"hidden_size": 7}, "hidden_size must be 6, as in R, got 7"),
        ({"layout": 2}, "layout must be 0 or 1, got 2"),
        ({"clip": -1.0}, "clip must be above 0, got -1"),
        ({"activations": ["Tanh"]}, "expected 2 activations, got 1"),
        ({"activations": ["Tanh", "Gelu"]}, 'HardSigmoid, got "Gelu"'),
    ],
)
def test_refusal(attributes, message):
    with pytest.raises(sartor.Error, match=message):
        sartor.load(recurrent_model("GRU", **attributes).SerializeToString())
