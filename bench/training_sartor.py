"""The Sartor side of the training tests and benchmark, on what `training_torch.py` exports."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from suite import Arrays
from training_worker import LEARNING_RATE, serve

import sartor


def stored(model: Path, kind: str) -> Arrays:
    with np.load(model.with_suffix(".npz")) as arrays:
        return {n.split("/")[1]: arrays[n] for n in arrays if n.startswith(f"{kind}/")}


def with_gradients(
    model: Path,
) -> tuple[sartor.Graph, dict[str, sartor.Tensor], list[sartor.Tensor]]:
    """Gives the function "train", which has the output "loss", its weights and their gradients."""
    graph = sartor.load(model)
    train = graph.function("train")
    logits = graph.tensor("logits")
    loss = sartor.softmax_cross_entropy(logits, train.input("labels", ["batch"], "int64"))
    train.output("loss", loss)
    running = json.loads(model.with_suffix(".json").read_text())
    with np.load(model.with_suffix(".npz")) as arrays:
        names = [name.split("/")[1] for name in arrays if name.startswith("gradient/")]
    weights = {name: graph.make_variable(name) for name in names}
    for name, result in running.items():
        train.assign(graph.make_variable(name), graph.tensor(result))
    return train, weights, sartor.gradients(loss, list(weights.values()))


def training_graph(model: Path) -> sartor.Graph:
    train, weights, gradients = with_gradients(model)
    sartor.adamw(train, list(weights.values()), gradients, LEARNING_RATE)
    return train


def make_step(model: Path, threads: int, precision: str = "exact") -> Callable[[], float]:
    program = sartor.compile(
        training_graph(model), threads=threads, precision=precision, cache=False
    )
    batch = stored(model, "input")
    return lambda: float(program.run(batch, "train")["loss"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("name")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--precision", default="exact")
    arguments = parser.parse_args()
    model = arguments.folder / f"{arguments.name}.onnx"
    serve(lambda: make_step(model, arguments.threads, arguments.precision))


if __name__ == "__main__":
    main()
