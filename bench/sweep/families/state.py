"""Variables, optimisers, and the state of a decoder."""

from dataclasses import replace
from typing import Any

import numpy as np

import sartor
from sweep.operands import N, data, distinct_rows
from sweep.problems import (
    Arrays,
    Case,
    Problem,
    Runner,
    import_jax,
    make_arrays,
    onnx_model,
    onnx_problem,
    open_session,
    parse_nodes,
)


def variable_problem(ours: Any, theirs: Any, start: Arrays, inputs: Arrays) -> Problem:
    """`ours(graph, variable, *inputs)` assigns, and `theirs(state, *inputs)` gives the next state.

    JAX may overwrite its state, whose first array is the variable. Both give its first row.
    """
    graph = sartor.Graph()
    variable = graph.variable("w", start["w"])
    ours(graph, variable, *(graph.input(name, a.shape, a.dtype) for name, a in inputs.items()))
    graph.output("row", variable[0])

    def open_peer(_: int) -> Runner:
        jax = import_jax()

        def step(state: Any, *arrays: Any) -> Any:
            state = theirs(state, *arrays)
            return state, state[0][0]

        compiled = jax.jit(step, donate_argnums=0)
        held = jax.device_put([[a.copy() for a in start.values()], list(inputs.values())])

        def run() -> list[Any]:
            held[0], row = compiled(held[0], *held[1])
            return [row.block_until_ready()]

        return run

    return Problem(graph, inputs, open_peer, needs_python=True)


def adam(n: int) -> Problem:
    def theirs(state: Any, gradient: Any) -> Any:
        w, mean, square, steps = state
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        scale = (square / (1 - 0.999 ** (steps + 1))) ** 0.5 + 1e-8
        return [w - 0.01 * mean / (1 - 0.9 ** (steps + 1)) / scale, mean, square, steps + 1]

    arrays, _ = make_arrays({"w": data(100 * N, 1024), "gradient": data(100 * N, 1024)}, n)
    w = arrays.pop("w")
    start = {"w": w, "mean": 0 * w, "square": 0 * w, "steps": np.zeros((), np.float32)}
    return variable_problem(lambda f, w, g: sartor.adam(f, [w], [g], 0.01), theirs, start, arrays)


def sparse_update(n: int) -> Problem:
    """A few rows of an embedding table change in each run."""
    places = distinct_rows(3 * N, 1000 * N).astype(np.int32)
    arrays, _ = make_arrays({"w": data(1000 * N, 256), "at": places, "rows": data(3 * N, 256)}, n)
    start = {"w": arrays.pop("w")}
    return variable_problem(
        lambda graph, w, at, rows: graph.assign(w, sartor.scatter_nd(w, at, rows, "add")),
        lambda state, at, rows: [state[0].at[at[:, 0]].add(rows)],
        start,
        arrays,
    )


def decoding(n: int) -> Problem:
    """Appends to a cache in each of 30n runs. The peer is given its last output as the past."""
    steps = 30 * n
    inputs, constants = make_arrays({"x": data(8, 1, 64), "past": data(8, 0, 64)}, n)
    text = "present = Concat<axis=1>(past, x) y = Relu(x)"
    shapes: dict[str, list[int | str]] = {"past": [8, "length", 64]}
    model = onnx_model(parse_nodes(text), inputs, constants, ["y", "present"], shapes)

    def drive(program: sartor.Program, _: Arrays) -> Runner:
        def run() -> list[Any]:
            program.reset_state()
            for _ in range(steps):
                y = program.run({"x": inputs["x"]})["y"]
            return [y, program.variable("past")[:, :steps]]

        return run

    def open_peer(threads: int) -> Runner:
        session = open_session(model, threads)

        def run() -> list[Any]:
            past = inputs["past"]
            for _ in range(steps):
                y, past = session.run(None, {"x": inputs["x"], "past": past})
            return [y, past]

        return run

    problem = onnx_problem(model, inputs)
    graph = sartor.bind_state(problem.graph, {"past": "present"}, capacity=steps)
    return replace(problem, graph=graph, drive=drive, open_peer=open_peer)


CASES: dict[str, Case] = {
    "an Adam step": adam,
    "scatter into a variable": sparse_update,
    "a cache that grows": decoding,
}
