"""Large variables are written in place, and nothing but the memory that a run takes shows it."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, normal

import sartor as s

SIDE = 96


def softmax(xp, x):
    powers = xp.exp(x - xp.max(x, -1, keepdims=True))
    return powers / xp.sum(powers, -1, keepdims=True)


UPDATES = {
    "in step": lambda xp, a, b: (a * 0.5 + b, b - 1),
    "the new value later": lambda xp, a, b: (c := a * 0.5 + b, b - c * 0.25),
    "the new value transposed": lambda xp, a, b: (c := a * 0.5 + b, b - xp.transpose(c) * 0.25),
    "a transpose earlier": lambda xp, a, b: (a * 0.5 + xp.transpose(b), b - 1),
    "swapped": lambda xp, a, b: (b, a),
    "the old value later": lambda xp, a, b: (a + 1, a * b),
    "transposed": lambda xp, a, b: (xp.transpose(a) + a, b + xp.flip(b, 0)),
    "reshaped": lambda xp, a, b: (
        xp.transpose(a * 2),
        xp.reshape(xp.transpose(b) + 1, [SIDE, SIDE]),
    ),
    "a product": lambda xp, a, b: (a - a @ b / SIDE, b),
    "after a product": lambda xp, a, b: (a * 0.5 - b @ xp.transpose(b) / SIDE, b + 1),
    "after attention": lambda xp, a, b: (a + softmax(xp, b @ a / SIDE) @ b, b),
    "a reduction": lambda xp, a, b: (a - xp.mean(a, 0), b + b[:1]),
    "shifted": lambda xp, a, b: (xp.concatenate([a[1:], b[:1]]), xp.concatenate([a[:1], b[:-1]])),
    "one value twice": lambda xp, a, b: (a + b,) * 2,
}


@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_an_update_reads_the_old_values(update):
    values = normal(SIDE, SIDE), normal(SIDE, SIDE)
    graph = s.Graph()
    variables = [graph.variable(name, value) for name, value in zip("ab", values, strict=True)]
    old = [s.identity(variable) for variable in variables]
    for variable, value in zip(variables, update(s, *old), strict=True):
        graph.assign(variable, value)
    graph.function("reporting").assign(variables[0], old[0] + 1)
    graph.function("reporting").output("old", old[0])
    program = s.compile(graph)
    for _ in range(4):
        program.run({})
        values = update(np, *values)
        for actual, expected in zip(program.variables.values(), values, strict=True):
            assert_close(actual, expected, 1e-5, cancels=True)
    assert_close(program.run({}, "reporting")["old"], values[0], 1e-5, cancels=True)


def counters(size, count=2):
    graph = s.Graph()
    variables = [graph.variable(f"v{i}", np.zeros(size, np.float32)) for i in range(count)]
    graph.function("read").output(
        "ends", s.stack([f(v) for v in variables for f in (s.min, s.max)])
    )
    for variable in variables:
        graph.assign(variable, variable + 1)
    return graph, variables


def descending(side):
    graph = s.Graph()
    w, x = (
        graph.variable("v0", np.zeros((side, side), np.float32)),
        graph.constant(np.ones((2, side), "f")),
    )
    s.sgd(graph, [w], s.gradients(x @ w, [w], x * -0.5), 1)
    return graph


def following(size):
    """Two updates, which run as one loop."""
    graph, (leader,) = counters(size, 1)
    follower = graph.variable("follower", np.zeros(size, np.float32))
    graph.assign(follower, follower + leader)
    return graph


def test_an_optimizer_takes_one_pass_for_each_weight():
    graph = s.Graph()
    weights = [graph.variable(f"w{i}", normal(SIDE, SIDE + i)) for i in range(2)]
    s.adamw(graph, weights, [graph.input(f"g{i}", w.shape) for i, w in enumerate(weights)], 0.1)
    groups = s.inspect(graph, stage="fusion-groups").ir.split('"sartor.fusion_group"')[1:]
    assert [group.split('"joined_loop"')[0].count(".stitched") for group in groups] == [3, 3]


@pytest.mark.parametrize(
    "build",
    [lambda: counters(25_000_000, 1)[0], lambda: descending(5000), lambda: following(25_000_000)],
)
def test_a_variable_takes_its_size_once(build):
    def megabytes():
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") / 1e6

    program = s.compile(build())
    program.run({})
    before = megabytes()
    for _ in range(3):
        program.run({})
    assert megabytes() - before < 50
    assert program.variable("v0").flat[-1] == 4


def test_a_fault_after_an_update_changes_nothing():
    graph, variables = counters(10_000)
    graph.output("picked", s.take(variables[1], graph.input("index", [], "int64"), 0))
    program = s.compile(graph)
    for _ in range(2):
        program.run({"index": np.int64(0)})
    with pytest.raises(s.Error, match="out of range"):
        program.run({"index": np.int64(10_000)})
    assert list(program.run({}, "read")["ends"]) == [2] * 4


def test_a_clone_keeps_its_values():
    program = s.compile(counters(10_000)[0])
    program.run({})
    clone = program.clone()
    for stepped in program, program, program, clone:
        stepped.run({})
    assert [p.variable("v1")[0] for p in (program, clone)] == [4, 2]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_readers_and_forks_see_whole_steps():
    program, stop = s.compile(counters(500_000)[0], threads=1), threading.Event()

    def step_on():
        while not stop.is_set():
            program.run({})

    def is_whole():
        return len(set(program.run({}, "read")["ends"])) == 1

    thread = threading.Thread(target=step_on)
    thread.start()
    try:
        for _ in range(30):
            assert is_whole()
            assert len(np.unique(list(program.variables.values()))) == 1
            if (child := os.fork()) == 0:
                os._exit(0 if is_whole() else 1)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()
