"""The models that are timed, and their inputs."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

# The vision models are those of PyTorch's default exporter.
MODELS = {
    "ResNet-18": "resnet18-dynamo.onnx",
    "ResNet-50": "resnet50-dynamo.onnx",
    "MobileNetV2": "mobilenetv2-dynamo.onnx",
    "MiniLM": "minilm.onnx",
}
# These show whether tuning carries over. They are timed, but never profiled or tuned on.
HELD_OUT = {
    "DenseNet-121": "densenet121.onnx",
    "EfficientNet-B0": "efficientnet-b0.onnx",
    "ConvNeXt-Atto": "convnext.onnx",
    "Swin-T": "swin.onnx",
    "wav2vec2-base": "wav2vec2.onnx",
}
VOCABULARY = 30522


def token_inputs(batch: int, length: int) -> Arrays:
    """Later rows of the batch end in more and more padding."""
    random = np.random.default_rng([batch, length])
    kept = np.maximum(length - np.arange(batch) * length // batch, 1)
    return {
        "input_ids": random.integers(VOCABULARY, size=(batch, length)),
        "attention_mask": (np.arange(length) < kept[:, None]).astype(np.int64),
        "token_type_ids": random.integers(2, size=(batch, length)),
    }


def inputs_for(model: Path) -> Arrays:
    if model.stem == "minilm":
        return token_inputs(1, 128)
    return {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def count_flops(model: Path) -> int:
    """Two for each multiply-add of the model's convolutions and matrix products."""
    import onnx

    import sartor

    graph = sartor.load(model)
    nodes = onnx.load(model, load_external_data=False).graph.node
    products = [node for node in nodes if node.op_type in ("Conv", "Gemm", "MatMul")]
    for name in {name for node in products for name in (*node.input[:2], node.output[0])}:
        if name not in graph.outputs:
            graph.output(name, graph.tensor(name))
    values = sartor.compile(graph).run(inputs_for(model))

    def depth(node: onnx.NodeProto) -> int:
        if node.op_type == "Conv":
            return math.prod(values[node.input[1]].shape[1:])
        return int(values[node.input[0]].shape[-1])

    return sum(2 * values[node.output[0]].size * depth(node) for node in products)
