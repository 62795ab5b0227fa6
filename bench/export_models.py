"""Writes the real models that `make test-models` and `make bench` run.

Each export is checked against PyTorch before it is kept: exporters have bugs too.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from architectures import ARCHITECTURES, Export, Wrapped
from huggingface_hub import hf_hub_download

TOLERANCE = 1e-4
PUBLISHED = {
    "kokoro-quantized": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"),
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


def write_onnx(export: Export, path: Path) -> None:
    options: dict[str, object] = {"dynamic_axes": export.symbols, "opset_version": 17}
    if export.dynamo:
        shapes = tuple(export.symbols.get(name, {}) for name in export.inputs)
        options = {"dynamic_shapes": (shapes,) if isinstance(export.module, Wrapped) else shapes}
    torch.onnx.export(
        export.module,
        tuple(export.inputs.values()),
        path,
        input_names=list(export.inputs),
        dynamo=export.dynamo,
        verbose=False,
        **options,
    )


def export_checked(export: Export, path: Path) -> None:
    with torch.no_grad():
        results = export.module.eval()(*export.inputs.values())
    expected = [tensor.numpy() for tensor in (results if isinstance(results, tuple) else [results])]
    inputs = {name: tensor.numpy() for name, tensor in export.inputs.items()}
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        write_onnx(export, draft)
        actual = onnxruntime.InferenceSession(draft).run(None, inputs)
        error = max(
            np.abs(a - e).max() / np.abs(e).max() for a, e in zip(actual, expected, strict=True)
        )
        if not error <= TOLERANCE:
            sys.exit(f"{path.name}: the export differs from PyTorch by {error:.2e} > {TOLERANCE}")
        np.savez(draft.with_suffix(".inputs.npz"), **inputs)
        # The model file moves last, so that its presence means that its weights are there too.
        for file in sorted(Path(folder).iterdir(), key=lambda file: file == draft):
            file.replace(path.parent / file.name)
    print(f"{path.name}: within {error:.1e} of PyTorch", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="by default, all that are missing")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or [*ARCHITECTURES, *PUBLISHED]:
        path: Path = arguments.folder / f"{name}.onnx"
        if name in PUBLISHED and not path.exists():
            shutil.copyfile(hf_hub_download(*PUBLISHED[name]), path)
        elif not path.exists():
            torch.manual_seed(0)
            export_checked(ARCHITECTURES[name](), path)


if __name__ == "__main__":
    main()
