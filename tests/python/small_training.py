"""A small training run. As a script it takes FOLDER STEPS DROPOUT, and resumes a checkpoint."""

import sys
from pathlib import Path

import numpy as np

import sartor as s


def build(dropout=0.0):
    """Its first weights are large enough to be updated in place."""
    random = np.random.default_rng(0)
    graph = s.Graph()
    shapes = {"first": (96, 64), "second": (64, 3)}
    weights = [
        graph.variable(n, random.normal(0, 0.1, shape), "float32") for n, shape in shapes.items()
    ]
    x, labels = graph.input("x", ["batch", 96]), graph.input("labels", ["batch"], "int64")
    hidden = s.tanh(x @ weights[0])
    graph.function("evaluate").output("logits", hidden @ weights[1])
    state = graph.random_variable("random", 7)
    hidden, next_state = s.dropout(state, hidden, dropout)
    graph.assign(state, next_state)
    loss = s.softmax_cross_entropy(hidden @ weights[1], labels)
    graph.output("loss", loss)
    step = graph.variable("step", 0)
    graph.assign(step, step + 1)
    gradients = [s.all_reduce(g, "mean") for g in s.gradients(loss, weights)]
    s.adamw(graph, weights, s.clip_by_global_norm(gradients, 1), 0.01)
    return graph


def batch(step):
    x = np.random.default_rng(step).standard_normal((16, 96), np.float32)
    part = slice(s.mpi_rank(), None, s.mpi_size())
    return {"x": x[part], "labels": x[part, :3].argmax(1)}


def main(folder, steps, dropout):
    program = s.compile(build(float(dropout)), threads=1)
    checkpoint = Path(folder) / f"rank{s.mpi_rank()}.safetensors"
    if checkpoint.exists():
        s.load_checkpoint(program, checkpoint)
    print("started", flush=True)
    for step in range(program.variable("step"), int(steps)):
        program.run(batch(step))
        s.save_checkpoint(program, checkpoint)


if __name__ == "__main__":
    main(*sys.argv[1:])
