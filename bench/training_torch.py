"""The PyTorch side of the training tests and benchmark.

For each model, `export` writes NAME.onnx, and in NAME.npz a batch with its gradients and losses.
"""

import argparse
import importlib
import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from training_worker import LEARNING_RATE, STEPS, serve

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ENGINES = ["eager", "fused", "compile", "backend", "backend-fused"]
"""Eager mode and Sartor's back end, each with the default AdamW or the fused one, and Inductor."""


@dataclass
class Task:
    module: Any
    inputs: dict[str, torch.Tensor]
    classes: int
    symbols: dict[int, str]
    """The axes of each input that may change."""

    def __post_init__(self) -> None:
        self.labels = torch.randint(self.classes, (len(next(iter(self.inputs.values()))),))

    def loss(self) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.module(*self.inputs.values()), self.labels)


class Classifier(torch.nn.Module):  # type: ignore[misc]
    """A linear layer on the mean of a sequence."""

    def __init__(self, body: Any, encode: Callable[..., Any], width: int, classes: int) -> None:
        super().__init__()
        self.body, self.encode, self.head = body, encode, torch.nn.Linear(width, classes)

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.head(self.encode(self.body, *inputs).mean(1))


def mlp() -> Task:
    nn = torch.nn
    layers = [nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10)]
    return Task(nn.Sequential(*layers), {"x": torch.randn(128, 784)}, 10, {0: "batch"})


def move_off_kinks(model: Any, images: torch.Tensor) -> None:
    """Shifts the biases of the batch norms a little, so that no ReLU is given a value near 0.

    One that rounding takes across 0 changes gradients by up to a tenth, in PyTorch too.
    """
    norms: list[Any] = []

    def shift(_: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        values = inputs[0].transpose(0, 1).flatten(1)
        nearest = values.gather(1, values.abs().topk(16, largest=False).indices).sort().values
        widest = nearest.diff().argmax(1, keepdim=True)
        middle = (nearest.gather(1, widest) + nearest.gather(1, widest + 1)) / 2
        norms[-1].bias -= middle[:, 0]
        return inputs[0] - middle[..., None]

    with torch.no_grad(), ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                hooks.enter_context(layer.register_forward_pre_hook(lambda m, _: norms.append(m)))
            if isinstance(layer, torch.nn.ReLU):
                hooks.enter_context(layer.register_forward_pre_hook(shift))
        model(images)


def resnet18() -> Task:
    import torchvision  # Here, so that it takes no memory beside the other models.

    images = torch.randn(16, 3, 64, 64)
    model = torchvision.models.resnet18()
    move_off_kinks(model, images)
    return Task(model, {"image": images}, 1000, {0: "batch"})


def minilm() -> Task:
    import transformers

    body = transformers.AutoModel.from_pretrained(
        MINILM, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0, add_pooling_layer=False
    )
    mask = (torch.arange(64) < torch.arange(36, 68, 4)[:, None]).long()
    inputs = {"input_ids": torch.randint(1000, 30000, (8, 64)), "attention_mask": mask}
    module = Classifier(body, lambda m, ids, mask: m(ids, mask).last_hidden_state, 384, 4)
    return Task(module, inputs, 4, {0: "batch", 1: "length"})


def lstm() -> Task:
    body = torch.nn.LSTM(64, 128, 2, batch_first=True, bidirectional=True)
    module = Classifier(body, lambda m, x: m(x)[0], 256, 10)
    return Task(module, {"x": torch.randn(32, 50, 64)}, 10, {0: "batch", 1: "length"})


TASKS = {task.__name__: task for task in [mlp, resnet18, minilm, lstm]}


def make_task(name: str) -> Task:
    torch.manual_seed(0)
    task = TASKS[name]()
    task.module.train()
    return task


def make_step(task: Task, engine: str) -> Callable[[], float]:
    is_fused = engine not in ("eager", "backend")
    optimizer = torch.optim.AdamW(task.module.parameters(), LEARNING_RATE, fused=is_fused or None)
    if engine.startswith("backend"):
        importlib.import_module("sartor.torch")
        task.module = torch.compile(task.module, backend="sartor", options={"strict": True})
    loss_of = torch.compile(task.loss) if engine == "compile" else task.loss

    def step() -> float:
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return step


def export(name: str, folder: Path) -> None:
    import onnx

    task = make_task(name)
    path = folder / f"{name}.onnx"
    torch.onnx.export(
        task.module,
        tuple(task.inputs.values()),
        path,
        input_names=list(task.inputs),
        output_names=["logits"],
        dynamic_axes=dict.fromkeys(task.inputs, task.symbols),
        # These keep batch norm in training mode, and each weight under its name.
        training=torch.onnx.TrainingMode.TRAINING,
        do_constant_folding=False,
        dynamo=False,
        opset_version=17,
    )
    norms = [n for n in onnx.load(path).graph.node if n.op_type == "BatchNormalization"]
    running = {n.input[3 + i]: n.output[1 + i] for n in norms for i in range(2)}
    path.with_suffix(".json").write_text(json.dumps(running))

    task = make_task(name)
    task.loss().backward()
    arrays = {f"gradient/{n}": p.grad.numpy() for n, p in task.module.named_parameters()}
    step = make_step(make_task(name), "eager")
    arrays["losses"] = np.array([step() for _ in range(STEPS)])
    arrays |= {f"input/{n}": x.numpy() for n, x in (task.inputs | {"labels": task.labels}).items()}
    np.savez(path.with_suffix(".npz"), **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["export", *ENGINES])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(TASKS))
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    if arguments.action != "export":
        serve(lambda: make_step(make_task(arguments.names[0]), arguments.action))
        return
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        export(name, arguments.folder)


if __name__ == "__main__":
    main()
