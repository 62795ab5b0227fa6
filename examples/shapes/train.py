"""Trains the demo's small convolutional network with PyTorch, and writes shapes.onnx."""

from pathlib import Path

import numpy as np
import torch
from drawing import SHAPES, draw
from torch import nn

STEPS = 600
BATCH = 64


def batch(random: np.random.Generator, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    labels = random.integers(len(SHAPES), size=size)
    pictures = np.stack([draw(SHAPES[label], random) for label in labels])
    return torch.from_numpy(pictures), torch.from_numpy(labels)


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
    )


def main() -> None:
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    model = nn.Sequential(
        *(block(1, 8), nn.MaxPool2d(2), block(8, 16), nn.MaxPool2d(2), block(16, 32)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, len(SHAPES))),
    )
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(STEPS):
        pictures, labels = batch(random, BATCH)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(pictures), labels).backward()
        optimizer.step()

    classifier = nn.Sequential(model, nn.Softmax(-1)).eval()
    pictures, labels = batch(random, 1000)
    print(
        f"accuracy on new pictures: {(classifier(pictures).argmax(1) == labels).float().mean():.1%}"
    )
    # The TorchScript exporter writes no source paths into the file.
    torch.onnx.export(
        classifier,
        (pictures,),
        Path(__file__).with_name("shapes.onnx"),
        input_names=["pictures"],
        output_names=["probabilities"],
        dynamic_axes={"pictures": {0: "batch"}, "probabilities": {0: "batch"}},
        dynamo=False,
    )


if __name__ == "__main__":
    main()
