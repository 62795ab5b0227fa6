"""Compares the peak memory of quantised models with the size of their files.

Each model is loaded, compiled and run twice in a process of its own. The ratio is its peak, less
that of a process which does the same with a trivial model, over the size of its files. Both
are measured with the compile cache off, and on a hit.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import engines
import numpy as np
from suite import Arrays, decode_inputs, image_inputs, normal, token_inputs
from worker import started

MEBIBYTE = 1 << 20


def speech_inputs() -> Arrays:
    phonemes = np.array([[0, 50, 83, 54, 156, 57, 135, 0]])
    style = normal("style", 1, 256)["style"] * np.float32(0.03)
    return {"input_ids": phonemes, "style": style, "speed": np.ones(1, np.float32)}


def smollm2_inputs() -> Arrays:
    names = [f"past_{kind}_{layer}" for layer in range(30) for kind in ["key", "value"]]
    return {"input_ids": np.array([[1]])} | {
        name: normal(name, 1, 3, 16, 64)[name] for name in names
    }


PUBLISHED: dict[str, Callable[[], Arrays]] = {
    "gpt2-int4.onnx": partial(decode_inputs, 1, 16),
    "minilm-int8.onnx": partial(token_inputs, 1, 128),
    "resnet50-int8.onnx": image_inputs,
    "kokoro-quantized.onnx": speech_inputs,
}
# `sartor quantize` makes these from smollm2.onnx.
QUANTIZED = [f"smollm2-{bits}.{kind}" for bits in ["int8", "int4"] for kind in ["onnx", "mlir"]]


def peaks_of(model: Path, inputs: Callable[[], Arrays], threads: int) -> list[float]:
    """With no cache, and on a cache hit."""

    def peak(cache: Path | None) -> float:
        load = partial(engines.load_sartor, cache=cache)
        with started([(load, model)], inputs, threads) as (worker,):
            return worker.start.peak_megabytes

    with tempfile.TemporaryDirectory() as cache:
        peak(Path(cache))
        return [peak(None), peak(Path(cache))]


def trivial_peaks(threads: int) -> list[float]:
    import sartor

    graph = sartor.Graph()
    graph.output("y", sartor.relu(graph.input("x", [4, 8]) @ normal("w", 8, 8)["w"]))
    with tempfile.TemporaryDirectory() as folder:
        sartor.export_graph(graph, "onnx", Path(folder, "trivial.onnx"))
        return peaks_of(Path(folder, "trivial.onnx"), partial(normal, "x", 4, 8), threads)


def write_quantized(model: Path, source: Path) -> None:
    import sartor

    scheme = model.stem.removeprefix("smollm2-") + "-weights"
    graph = sartor.quantize_graph(sartor.load(source), scheme).graph
    sartor.export_graph(graph, model.suffix.removeprefix("."), model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    names = [*PUBLISHED, *QUANTIZED]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    trivial = trivial_peaks(arguments.threads)
    print("| model | file MiB | peak MiB | ratio | cached peak MiB | ratio |\n" + "|---" * 6 + "|")
    print(f"| trivial | | {trivial[0]:.0f} | | {trivial[1]:.0f} | |")
    for name in arguments.only:
        model = arguments.folder / name
        if name in QUANTIZED and not model.exists():
            write_quantized(model, arguments.folder / "smollm2.onnx")
        files = [model, model.with_suffix(".safetensors")] if model.suffix == ".mlir" else [model]
        size = sum(file.stat().st_size for file in files) / MEBIBYTE
        peaks = peaks_of(model, PUBLISHED.get(name, smollm2_inputs), arguments.threads)
        cells = (f"{p:.0f} | {(p - t) / size:.2f}x" for p, t in zip(peaks, trivial, strict=True))
        print(f"| {name} | {size:.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
