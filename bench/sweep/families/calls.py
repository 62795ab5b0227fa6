"""What a call costs through each interface, and with changing shapes, queues and packages."""

import queue
import random
from dataclasses import replace
from typing import Any

import numpy as np

import sartor
from sweep.operands import MATRIX, N, data, indices, weights
from sweep.problems import (
    Arrays,
    Case,
    Problem,
    Runner,
    make_arrays,
    node,
    nodes,
    onnx_model,
    onnx_problem,
    open_session,
    parse_nodes,
    with_options,
)

TINY = node("Relu", data(4 * N))
LAYERS = nodes(
    "a = MatMul(x, w) b = Relu(a) c = MatMul(b, w) y = Softmax(c)",
    {"x": ["rows", 128]},
    x=data(8 * N, 128),
    w=weights(128, 128),
)


def ports(count: int, shuffled: bool = False) -> Case:
    """`count` times n inputs, and as many outputs."""

    def build(n: int) -> Problem:
        numbers = range(count * n)
        inputs, _ = make_arrays({f"x{i}": data(1, 16) for i in numbers}, n)
        text = " ".join(f"y{i} = Relu(x{i})" for i in numbers)
        model = onnx_model(parse_nodes(text), inputs, {}, [f"y{i}" for i in numbers])
        order = random.Random(0).sample(list(inputs), len(inputs)) if shuffled else inputs
        return onnx_problem(model, {name: inputs[name] for name in order})

    return build


def changing_shapes(n: int) -> Problem:
    problem = LAYERS(n)
    feeds = [{"x": problem.inputs["x"][: rows * n]} for rows in range(1, 9)]

    def open_peer(threads: int) -> Runner:
        session = open_session(problem.model or b"", threads)
        return lambda: [session.run(None, feed)[0] for feed in feeds]

    def drive(program: sartor.Program, _: Arrays) -> Runner:
        return lambda: [program.run(feed)["y"] for feed in feeds]

    return replace(problem, drive=drive, open_peer=open_peer)


def queued(n: int) -> Problem:
    """Starts 8n asynchronous runs, and then waits for them."""
    problem, runs = LAYERS(1), range(8 * n)

    def open_peer(threads: int) -> Runner:
        session = open_session(problem.model or b"", max(threads, 2))
        done: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def run() -> list[Any]:
            for _ in runs:
                session.run_async(None, problem.inputs, lambda ys, *_: done.put(ys[0]), None)
            return [done.get() for _ in runs]

        return run

    def drive(program: sartor.Program, inputs: Arrays) -> Runner:
        return lambda: [f.result()["y"] for f in [program.run_async(inputs) for _ in runs]]

    return replace(problem, drive=drive, open_peer=open_peer)


def loading(n: int) -> Problem:
    """Loads a package and runs it once. The peer loads the ONNX model."""
    problem = node("MatMul", data(1, 512), weights(512, 200 * N))(n)

    def drive(program: sartor.Program, inputs: Arrays) -> Runner:
        _, (package, threads) = program.__reduce__()
        return lambda: sartor.load_program(package, threads=threads).run(inputs).values()

    def open_peer(threads: int) -> Runner:
        return lambda: problem.open_peer(threads)()

    return replace(problem, drive=drive, open_peer=open_peer)


def strided(n: int) -> Problem:
    problem = node("Relu", MATRIX)(n)
    inputs = {"x0": np.asfortranarray(problem.inputs["x0"])}
    return replace(onnx_problem(problem.model or b"", inputs), needs_python=True)


EVERYWHERE: dict[str, Case] = {
    "a tiny op": TINY,
    "50 inputs and outputs": ports(5),
    "500 inputs out of order": ports(50, shuffled=True),
    "two layers": LAYERS,
    "a large output": node("Gather", weights(100, 1024), indices(100, 100 * N)),
}

CASES: dict[str, Case] = {
    **{
        f"{name}, in {language}": with_options(
            case, interface=language.lower(), needs_python=language == "Python"
        )
        for language in ("Python", "C++", "C")
        for name, case in EVERYWHERE.items()
    },
    **{
        f"{name}, by {command}": with_options(EVERYWHERE[name], interface=command)
        for command in ("sartor", "sartor-run")
        for name in ("two layers", "a large output")
    },
    "changing shapes": changing_shapes,
    "asynchronous runs": queued,
    "loading a package": loading,
    "a strided input": strided,
}
