"""The models that are timed, and their inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

VOCABULARY = 30522


def normal(name: str, *shape: int) -> Arrays:
    return {name: np.random.default_rng(0).standard_normal(shape, np.float32)}


def image_inputs(batch: int = 1) -> Arrays:
    return normal("image", batch, 3, 224, 224)


def with_outliers(inputs: Callable[[], Arrays], *channels: int) -> Arrays:
    """Makes some channels of the only input a hundred times as large."""
    ((name, array),) = inputs().items()
    array[:, list(channels)] *= 100
    return {name: array}


def token_inputs(batch: int, length: int, with_types: bool = True) -> Arrays:
    """Later rows of the batch end in more and more padding."""
    random = np.random.default_rng([batch, length])
    kept = np.maximum(length - np.arange(batch) * length // batch, 1)
    inputs: Arrays = {
        "input_ids": random.integers(VOCABULARY, size=(batch, length)),
        "attention_mask": (np.arange(length) < kept[:, None]).astype(np.int64),
    }
    if with_types:
        inputs["token_type_ids"] = random.integers(2, size=(batch, length))
    return inputs


def decode_inputs(batch: int, cached: int) -> Arrays:
    random = np.random.default_rng(0)
    inputs: Arrays = {"input_ids": random.integers(VOCABULARY, size=(batch, 1))}
    for name in (f"past_{kind}_{layer}" for layer in range(12) for kind in ["key", "value"]):
        inputs[name] = random.standard_normal((batch, 12, cached, 64), np.float32)
    return inputs


def voice_inputs() -> Arrays:
    """The scales turn the noise off."""
    phonemes = np.random.default_rng(0).integers(14, 60, (1, 41))
    scales = np.array([0, 1, 0], np.float32)
    return {"input": phonemes, "input_lengths": np.array([41]), "scales": scales}


@dataclass
class Workload:
    file: str
    inputs: Callable[[], Arrays] = image_inputs
    family: str = ""
    """What ONNX Runtime's optimizer for transformers calls the model."""
    pins: dict[str, int] = field(default_factory=dict)
    """The values of the model's symbols, for a second compile that knows them."""

    def path(self, folder: Path) -> Path:
        return folder / f"{self.file}.onnx"


def minilm(batch: int, length: int) -> Workload:
    pins = {"batch_size": batch, "sequence_length": length}
    return Workload("minilm", partial(token_inputs, batch, length), "bert", pins)


def bert(batch: int, length: int) -> Workload:
    pins = {"batch": batch, "length": length}
    return Workload("bert-base", partial(token_inputs, batch, length, False), "bert", pins)


def whisper(file: str, batch: int) -> Workload:
    return Workload(file, partial(normal, "features", batch, 80, 3000), "bart")


def gpt2(file: str, batch: int, cached: int) -> Workload:
    return Workload(file, partial(decode_inputs, batch, cached), "gpt2")


# The vision models are those of PyTorch's default exporter.
SUITE = {
    "ResNet-18": Workload("resnet18-dynamo"),
    "ResNet-50": Workload("resnet50-dynamo"),
    "MobileNetV2": Workload("mobilenetv2-dynamo"),
    "MiniLM": minilm(1, 128),
    "BERT-base": bert(1, 128),
    "ViT-B/16": Workload("vit-b16", family="vit"),
    "Whisper-tiny encoder": whisper("whisper-tiny-encoder", 1),
    "GPT-2 step": gpt2("gpt2", 1, 128),
}
# These show whether tuning carries over. They are timed, but never profiled or tuned on.
HELD_OUT = {
    "DenseNet-121": Workload("densenet121"),
    "EfficientNet-B0": Workload("efficientnet-b0"),
    "ConvNeXt-Atto": Workload("convnext"),
    "Swin-T": Workload("swin", family="swin"),
    "wav2vec2-base": Workload("wav2vec2", partial(normal, "audio", 1, 32000), "bert"),
}
OTHER_SIZES = {
    "ResNet-18, batch 8": Workload("resnet18-batch8", partial(image_inputs, 8)),
    "ResNet-50, batch 8": Workload("resnet50-batch8", partial(image_inputs, 8)),
    "MobileNetV2, batch 8": Workload("mobilenetv2-batch8", partial(image_inputs, 8)),
    "MiniLM, batch 8": minilm(8, 128),
    "BERT-base, batch 8": bert(8, 128),
    "ViT-B/16, batch 8": Workload("vit-b16-batch8", partial(image_inputs, 8), "vit"),
    "Whisper-tiny encoder, batch 8": whisper("whisper-tiny-encoder-batch8", 8),
    "GPT-2 step, batch 8": gpt2("gpt2-batch8", 8, 128),
    "MiniLM, 16 tokens": minilm(1, 16),
    "MiniLM, 512 tokens": minilm(1, 512),
    "BERT-base, 16 tokens": bert(1, 16),
    "BERT-base, 512 tokens": bert(1, 512),
    "GPT-2 step, 16 cached": gpt2("gpt2", 1, 16),
    "GPT-2 step, 512 cached": gpt2("gpt2", 1, 512),
}
OUTLIERS = {
    "ResNet-50, an outlier channel": Workload(
        "resnet50-dynamo", partial(with_outliers, image_inputs, 1)
    ),
    "ViT-B/16, an outlier channel": Workload(
        "vit-b16", partial(with_outliers, image_inputs, 1), "vit"
    ),
    "Whisper-tiny encoder, two outlier bands": Workload(
        "whisper-tiny-encoder", partial(with_outliers, whisper("", 1).inputs, 7, 40), "bart"
    ),
}
# Only their loads are timed: these outputs magnify rounding beyond the speed tables' tolerance.
LOADS_ONLY = {"Piper voice": Workload("piper", voice_inputs)}
GROUPS = {"suite": SUITE, "held-out": HELD_OUT, "sizes": OTHER_SIZES, "outliers": OUTLIERS}
