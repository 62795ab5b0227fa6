"""Writes the real models that `make test-models` and `make bench` run.

Each vision model is exported by both of PyTorch's ONNX exporters, and each export is checked
against PyTorch before it is kept: exporters have bugs too.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download

IMAGE_SHAPE = (1, 3, 224, 224)
TOLERANCE = 1e-4


def perturbed_mobilenet_v2() -> torch.nn.Module:
    """Random weights, with batch norms that do something: zeros and ones hide faults."""
    model = torchvision.models.mobilenet_v2()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(module.weight, 0.6, 1.4)
            torch.nn.init.normal_(module.bias, std=0.3)
            module.momentum = None
        elif isinstance(module, torch.nn.Linear):
            torch.nn.init.normal_(module.bias, std=0.1)
    # Measured statistics keep the activations of every layer at a realistic scale.
    with torch.no_grad():
        model.train()(torch.randn(8, *IMAGE_SHAPE[1:]))
    return model


VISION_MODELS: dict[str, Callable[[], torch.nn.Module]] = {
    "resnet18": lambda: timm.create_model("resnet18.a1_in1k", pretrained=True),
    "resnet50": lambda: timm.create_model("resnet50.a1_in1k", pretrained=True),
    "mobilenetv2": perturbed_mobilenet_v2,
}


def export_checked(model: torch.nn.Module, path: Path, dynamo: bool) -> None:
    image = torch.randn(IMAGE_SHAPE)
    with torch.no_grad():
        expected = model(image).numpy()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        torch.onnx.export(
            model, (image,), draft, input_names=["image"], output_names=["logits"], dynamo=dynamo
        )
        (actual,) = onnxruntime.InferenceSession(draft).run(None, {"image": image.numpy()})
        error = np.abs(actual - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCE:
            sys.exit(f"{path.name}: the export differs from PyTorch by {error:.2e} > {TOLERANCE}")
        # The model file moves last, so that its presence means that its weights are there too.
        for file in sorted(Path(folder).iterdir(), key=lambda file: file == draft):
            file.replace(path.parent / file.name)
    print(f"{path.name}: within {error:.1e} of PyTorch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, create in VISION_MODELS.items():
        for exporter in ("torchscript", "dynamo"):
            path = folder / f"{name}-{exporter}.onnx"
            if not path.exists():
                torch.manual_seed(0)
                export_checked(create().eval(), path, dynamo=exporter == "dynamo")
    minilm = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(minilm, folder / "minilm.onnx")


if __name__ == "__main__":
    main()
