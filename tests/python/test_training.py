"""Optimisers, imported weights as variables, checkpoints, and the C++ example."""

import subprocess
import sys
import time

import numpy as np
import onnx
import onnxruntime
import pytest
import small_training
from support import assert_close, make_model, node, normal, run_tool

import sartor as s

FASHION = "/usr/share/datasets/fashion-mnist"


def by_sgd(w, g, state, step, momentum=0, weight_decay=0, nesterov=False):
    g = g + weight_decay * w
    state["v"] = momentum * state.get("v", 0) + g
    return w - 0.1 * (g + momentum * state["v"] if nesterov else state["v"])


def by_adam(w, g, state, step, beta1=0.9, beta2=0.999, epsilon=1e-8, weight_decay=0):
    g = g + weight_decay * w
    state["m"] = beta1 * state.get("m", 0) + (1 - beta1) * g
    state["v"] = beta2 * state.get("v", 0) + (1 - beta2) * g * g
    mean, square = state["m"] / (1 - beta1**step), state["v"] / (1 - beta2**step)
    return w - 0.1 * mean / (np.sqrt(square) + epsilon)


def by_adamw(w, g, state, step, weight_decay=0.01, **options):
    return by_adam(w, g, state, step, **options) - 0.1 * weight_decay * w


@pytest.mark.parametrize(
    ("optimizer", "expected", "options"),
    [
        (s.sgd, by_sgd, {}),
        (s.sgd, by_sgd, {"momentum": 0.9, "weight_decay": 0.1}),
        (s.sgd, by_sgd, {"momentum": 0.8, "nesterov": True}),
        (s.adam, by_adam, {}),
        (s.adam, by_adam, {"beta1": 0.5, "beta2": 0.7, "epsilon": 0.01, "weight_decay": 0.2}),
        (s.adamw, by_adamw, {}),
        (s.adamw, by_adamw, {"beta1": 0.5, "beta2": 0.7, "epsilon": 0.01, "weight_decay": 0.2}),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float16", 3e-3)])
def test_optimizer(optimizer, expected, options, dtype, tolerance):
    wanted = normal(70, 70).astype(dtype).astype("float64")
    graph = s.Graph()
    w = graph.variable("w", wanted, dtype)
    gradient, rate = graph.input("g", w.shape, dtype), graph.input("rate", [], "float64")
    optimizer(graph, [w], [gradient], rate, **options)
    program, state = s.compile(graph), {}
    for step in range(1, 5):
        g = (np.sign(normal(70, 70)) * 3 + normal(70, 70) / 4).astype(dtype)
        program.run({"g": g, "rate": np.float64(0.1)})
        wanted = expected(wanted, g.astype("float64"), state, step, **options)
    assert_close(program.variable("w").astype("float64"), wanted, tolerance, cancels=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, w, x: s.sgd(g, [x], [x], 0.1), "expected a variable of floats, got another"),
        (lambda g, w, x: s.sgd(g, [w], [], 0.1), "a gradient for each, got 1 and 0"),
        (lambda g, w, x: s.sgd(g, w, x, 0.1), "expected a list of tensors, got Tensor"),
        (lambda g, w, x: s.sgd(g, [w, w], [x, x], 0.1), 'each variable once, got "w" again'),
        (
            lambda g, w, x: s.sgd(g, [w], [x[:1]], 0.1),
            r'of "w" must be float32\[2\], got float32\[1\]',
        ),
        (
            lambda g, w, x: s.sgd(g, [w], [x], -1),
            "learning_rate must be finite, and 0 or more, got -1",
        ),
        (lambda g, w, x: s.adam(g, [w], [x], x), r"a scalar of floats, got float32\[2\]"),
        (lambda g, w, x: s.adam(g, [w], [x], np.ones(2)), r"a scalar of floats, got float64\[2\]"),
        (
            lambda g, w, x: s.adamw(g, [w], [x], 0.1, beta2=1),
            "beta2 must be from 0 to below 1, got 1",
        ),
        (lambda g, w, x: s.adamw(g, [w], [x], 0.1, beta1="a"), "beta1 must be a number, got 'a'"),
    ],
)
def test_optimizer_refuses(call, message):
    graph = s.Graph()
    with pytest.raises(s.Error, match=message):
        call(graph, graph.variable("w", [1.0, 2]), graph.input("x", [2]))
    assert list(graph.variables) == ["w"]


def test_functions_share_an_optimizers_state():
    graph = s.Graph()
    w = graph.variable("w", 1.0)
    for function in graph, graph.function("other"):
        s.sgd(function, [w], [graph.constant(1.0)], 1, momentum=0.5)
    program = s.compile(graph)
    program.run({})
    program.run({}, "other")
    assert program.variables == {"w": -1.5, "sgd.velocity.w": 1.5}


@pytest.mark.parametrize(
    ("label", "message"), [(-1, "0 or more, got -1"), (3, "3 must be 2 at most")]
)
def test_a_label_that_is_no_class_fails_the_run_and_changes_nothing(label, message):
    program = s.compile(small_training.build())
    for step in range(2):
        program.run(small_training.batch(step))
    before = program.variables
    with pytest.raises(s.Error, match=message):
        program.run({"x": normal(2, 96), "labels": np.array([0, label])})
    np.testing.assert_equal(program.variables, before)


def linear_model():
    nodes = [node("Identity", "b", "c"), node("Gemm", "x w b", "h"), node("Mul", "h c")]
    weights = {"w": normal(4, 4), "b": normal(4), "count": np.arange(3), "unused": normal()}
    return make_model(nodes, {"x": ["batch", 4]}, weights=weights), weights


@pytest.mark.parametrize("as_default_input", [False, True])
def test_an_imported_model_is_trained_and_exported(as_default_input, tmp_path):
    model, weights = linear_model()
    if as_default_input:
        model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [4, 4]))
    graph = s.load(model.SerializeToString())
    assert list(graph.weights) == ["w", "b", "c"]
    held_before = graph.tensor("w")
    variables = [graph.make_variable(name) for name in graph.weights]
    assert (graph.weights, graph.default_inputs) == ({}, {})
    variables[0] = held_before
    train = graph.function("train")
    s.sgd(train, variables, s.gradients(graph.tensor("y"), variables), 0.5)
    program, x = s.compile(graph), normal(3, 4)
    program.run({"x": x}, "train")

    w, b = weights["w"], weights["b"]
    trained = w - 0.5 * np.outer(x.sum(0), b), b - 1.5 * b, b - 0.5 * (x @ w + b).sum(0)
    expected = (x @ trained[0] + trained[1]) * trained[2]
    assert_close(program.run({"x": x})["y"], expected, 1e-5, cancels=True)
    s.export_graph(graph, "onnx", tmp_path / "m.onnx", variables=program.variables)
    assert_close(
        onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x})[0],
        expected,
        1e-5,
        cancels=True,
    )
    s.export_graph(graph, "mlir", tmp_path / "m.mlir", variables=program.variables)
    assert_close(
        s.compile(s.load(tmp_path / "m.mlir")).run({"x": x})["y"], expected, 1e-5, cancels=True
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [("h", "got float32.batch, 4. from gemm"), ("count", "got int64.3."), ("none", 'got "none"')],
)
def test_make_variable_refuses(name, message):
    with pytest.raises(s.Error, match=message):
        s.load(linear_model()[0].SerializeToString()).make_variable(name)


def test_a_model_of_unknown_rank_has_weights_once_it_is_saved_by_example(tmp_path):
    model = make_model([node("Mul", "x w")], {"x": None}, weights={"w": normal(3)})
    graph = s.load(model.SerializeToString())
    with pytest.raises(s.Error, match="the model's inputs decide its ranks"):
        graph.make_variable("w")
    s.export_graph(graph, "mlir", tmp_path / "m.mlir", inputs={"x": normal(2, 3)})
    assert list(s.load(tmp_path / "m.mlir").weights) == ["w"]


def test_an_export_holds_only_the_variables_that_it_uses(tmp_path):
    s.export_graph(small_training.build(), "onnx", tmp_path / "m.onnx", function="evaluate")
    assert [w.name for w in onnx.load(tmp_path / "m.onnx").graph.initializer] == ["first", "second"]


def test_training_gives_the_same_bits_on_any_threads_and_from_a_package(tmp_path):
    programs = [s.compile(small_training.build(0.3), threads=n) for n in (1, 3)]
    programs[0].save(tmp_path / "p.sartor")
    programs.append(s.load_program(tmp_path / "p.sartor"))
    for program in programs:
        losses = [program.run(small_training.batch(step))["loss"] for step in range(60)]
        assert np.mean(losses[-5:]) < np.mean(losses[:5]) * 0.7
        np.testing.assert_equal(program.variables, programs[0].variables)


def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path):
    def program_of(**shapes):
        graph = s.Graph()
        for name, shape in shapes.items():
            graph.output(name, graph.variable(name, normal(*shape)))
        return s.compile(graph)

    program, path = program_of(a=[2], b=[3]), tmp_path / "c.safetensors"
    before = program.variables
    for other, message in [
        (program_of(a=[2]), 'got none for "b"'),
        (program_of(a=[2], b=[4]), r'"b": expected float32\[3\], got float32\[4\]'),
        (program_of(a=[2], b=[3], c=[1]), '"c"'),
    ]:
        s.save_checkpoint(other, path)
        with pytest.raises(s.Error, match=message):
            s.load_checkpoint(program, path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(s.Error, match=r"c\.safetensors"):
        s.load_checkpoint(program, path)
    np.testing.assert_equal(program.variables, before)


def test_a_run_that_is_killed_resumes_to_the_same_bits(tmp_path):
    def start(folder, steps):
        command = [sys.executable, small_training.__file__, folder, str(steps), "0.3"]
        return subprocess.Popen(command, stdout=subprocess.PIPE)

    whole, broken = tmp_path / "whole", tmp_path / "broken"
    whole.mkdir(), broken.mkdir()
    program = s.compile(small_training.build(0.3))
    # Most of its time goes to writing checkpoints, so most kills come in the midst of that.
    for delay in [0, 0.011, 0.023, 0.037, 0.05, 0.2]:
        with start(broken, 10**9) as process:
            assert process.stdout.readline() == b"started\n"
            time.sleep(delay)
            process.kill()
    s.load_checkpoint(program, broken / "rank0.safetensors")
    for folder in whole, broken:
        with start(folder, program.variable("step") + 5) as process:
            assert process.wait() == 0
    assert (whole / "rank0.safetensors").read_bytes() == (broken / "rank0.safetensors").read_bytes()


def test_the_cpp_example_learns_resumes_and_exports(tmp_path):
    def train(folder, steps):
        result = run_tool("example_train_cnn", FASHION, tmp_path / folder, steps)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    whole = train("whole", 150)
    assert whole[0].startswith("step 50 of 150  loss ")
    assert float(whole[-1].split()[-1]) > 0.75
    train("parts", 70)
    assert train("parts", 150) == whole[1:]
    files = [(tmp_path / folder / "model.onnx").read_bytes() for folder in ("whole", "parts")]
    assert files[0] == files[1]
    images = {"images": np.zeros((2, 1, 28, 28), np.uint8)}
    assert onnxruntime.InferenceSession(files[0]).run(None, images)[0].shape == (2, 10)
