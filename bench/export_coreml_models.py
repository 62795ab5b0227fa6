"""Writes the Core ML models that `make test-coreml` and `make bench-coreml` run.

Each has a folder with its packages, its ONNX form, and each run's inputs and PyTorch's output.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import torch
from coreml_architectures import CONVERSIONS, Conversion
from coremltools.optimize import coreml as optimize

COMPRESSIONS = {
    "int8": (optimize.linear_quantize_weights, optimize.OpLinearQuantizerConfig(mode="linear")),
    "int4": (
        optimize.linear_quantize_weights,
        optimize.OpLinearQuantizerConfig(dtype="int4", granularity="per_block", block_size=16),
    ),
    "palettised": (optimize.palettize_weights, optimize.OpPalettizerConfig("uniform", nbits=6)),
    "pruned": (optimize.prune_weights, optimize.OpMagnitudePrunerConfig(target_sparsity=0.5)),
}


def convert(conversion: Conversion, traced: Any, precision: Any) -> Any:
    inputs = []
    for name, example in conversion.runs[-1].items():
        shape = list(example.shape)
        for axis, most in conversion.limits.get(name, {}).items():
            shape[axis] = ct.RangeDim(1, most, default=shape[axis])
        inputs.append(ct.TensorType(name, shape, example.numpy().dtype))
    states = [
        ct.StateType(ct.TensorType(shape=getattr(traced, name).shape, dtype=np.float16), name)
        for name in conversion.states
    ]
    return ct.convert(
        traced,
        inputs=inputs,
        outputs=[ct.TensorType("output", dtype=np.float32)],
        states=states or None,
        minimum_deployment_target=ct.target.iOS18,
        compute_precision=precision,
        skip_model_load=True,
    )


def write_onnx(conversion: Conversion, folder: Path) -> None:
    lengths = {name: dict.fromkeys(axes, "length") for name, axes in conversion.limits.items()}
    module, inputs, symbols = conversion.twin or (conversion.module, conversion.runs[-1], lengths)
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        folder / "model.onnx",
        input_names=list(inputs),
        dynamic_axes=symbols,
        opset_version=17,
    )
    np.savez(folder / "onnx_inputs.npz", **{name: x.numpy() for name, x in inputs.items()})


def write_all(conversion: Conversion, folder: Path) -> None:
    module = conversion.module.eval()
    for number, inputs in enumerate(conversion.runs):
        arrays = inputs | {"output": module(*inputs.values())}
        np.savez(folder / f"run{number}.npz", **{name: x.numpy() for name, x in arrays.items()})
    write_onnx(conversion, folder)
    traced = torch.jit.trace(module, tuple(conversion.runs[0].values()))
    convert(conversion, traced, ct.precision.FLOAT32).save(folder / "float32.mlpackage")
    model = convert(conversion, traced, ct.precision.FLOAT16)
    model.save(folder / "float16.mlpackage")
    for name, (compress, options) in COMPRESSIONS.items():
        compressed = compress(model, optimize.OptimizationConfig(options))
        compressed.save(folder / f"{name}.mlpackage")
        optimize.decompress_weights(compressed).save(folder / f"{name}-decompressed.mlpackage")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="by default, all that are missing")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    for name in arguments.names or CONVERSIONS:
        folder: Path = arguments.folder / name
        if folder.exists():
            continue
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        torch.manual_seed(0)
        write_all(CONVERSIONS[name](), draft)
        draft.rename(folder)
        print(f"{name}: converted", flush=True)


if __name__ == "__main__":
    main()
