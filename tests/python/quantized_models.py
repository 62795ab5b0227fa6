"""Quantises ONNX models with ONNX Runtime's quantiser, and holds small ones to quantise."""

import logging

import numpy as np
import onnx
import small_models
from onnxruntime import quantization
from support import make_model, node, normal

import sartor


class Batches(quantization.CalibrationDataReader):
    def __init__(self, batches):
        self.batches = iter(batches)

    def get_next(self):
        return next(self.batches, None)


def quantize_model(model, batches, path, activations="QInt8", weights="QInt8", **options):
    """From a model or its path. Writes the QDQ form, unless a `quant_format` says otherwise."""
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, path.with_suffix(".float.onnx"))
        model = path.with_suffix(".float.onnx")
    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(
            model,
            path,
            Batches(batches),
            activation_type=quantization.QuantType[activations],
            weight_type=quantization.QuantType[weights],
            **{"per_channel": True} | options,
        )
    finally:
        logging.disable(logging.NOTSET)
    return path


def steps_by_layer(path, inputs, **options):
    """For each quantised tensor, how far the TOSA form is from the model on the same codes.

    Each layer gets the model's own codes, since a step in one may be several in the next.
    """
    model, graph = onnx.load(path), sartor.load(path)
    names = [each.output[0] for each in model.graph.node if each.op_type == "QuantizeLinear"]
    for name in names:
        graph.output(name, graph.tensor(name))
    codes = sartor.compile(graph).run(inputs)
    for each in model.graph.node:
        each.input[:] = [f"given {name}" if name in names else name for name in each.input]
    for name in names:
        dtype = onnx.helper.np_dtype_to_tensor_dtype(codes[name].dtype)
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(f"given {name}", dtype, codes[name].shape)
        )
        model.graph.output.append(
            onnx.helper.make_tensor_value_info(name, dtype, codes[name].shape)
        )
    layers = sartor.partition_graph(sartor.load(model.SerializeToString()), **options).graph
    actual = sartor.compile(layers).run(inputs | {f"given {name}": codes[name] for name in names})
    return {name: abs(actual[name].astype(int) - codes[name]).max() for name in names}


def between_convolutions(nodes, channels=8, **weights):
    """`nodes` make "b" of "a", which is [1, 8, 12, 12]."""
    nodes = [node("Conv", "image first", "a", pads=[1] * 4), *nodes, node("Conv", "b last", "y")]
    weights |= {"first": normal(8, 3, 3, 3) / 4, "last": normal(4, channels, 1, 1) / 3}
    return make_model(nodes, {"image": [1, 3, 12, 12]}, weights=weights)


def residual_network():
    model = small_models.convolutional()
    for size, length in zip(
        model.graph.input[0].type.tensor_type.shape.dim, [1, 3, 12, 12], strict=True
    ):
        size.dim_value = length
    # Exporters fold batch norm into the convolution before it.
    del model.graph.node[1]
    model.graph.node[1].input[0] = "c0"
    return model


def attention_layer():
    nodes = [
        node("Reshape", "a rows", "x"),
        node("MatMul", "x mix", "q"),
        node("Transpose", "q", "k", perm=[0, 2, 1]),
        node("MatMul", "q k", "scores"),
        node("Softmax", "scores", "shares"),
        node("MatMul", "shares x", "mixed"),
        node("Reshape", "mixed image_shape", "b"),
    ]
    shapes = {"rows": np.int64([8, 12, 12]), "image_shape": np.int64([1, 8, 12, 12])}
    return between_convolutions(nodes, mix=normal(12, 12) / 8, **shapes)


def resized(mode):
    return between_convolutions(
        [node("Resize", "a - scales", "b", mode=mode)], scales=np.float32([1, 1, 2, 2])
    )


def without_dashes(model):
    """A dash stands for an operand that is left out."""
    for each in model.graph.node:
        each.input[:] = ["" if name == "-" else name for name in each.input]
    return model


PADDED = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}
SMALL_MODELS = {
    "residual": residual_network,
    "attention": attention_layer,
    "swish": lambda: between_convolutions([node("Sigmoid", "a", "s"), node("Mul", "a s", "b")]),
    "leaky relu": lambda: between_convolutions([node("LeakyRelu", "a", "b", alpha=0.2)]),
    "hard swish": lambda: between_convolutions([node("HardSwish", "a", "b")]),
    "concat": lambda: between_convolutions(
        [node("Sigmoid", "a", "s"), node("Concat", "a s", "b", axis=1)], 16
    ),
    "average pool": lambda: between_convolutions([node("AveragePool", "a", "b", **PADDED)]),
    "grouped": lambda: between_convolutions(
        [node("Conv", "a w", "b", group=2, **PADDED)], w=normal(8, 4, 3, 3) / 6
    ),
    "transposed": lambda: between_convolutions(
        [node("ConvTranspose", "a w", "b", **PADDED)], w=normal(8, 8, 3, 3) / 6
    ),
    "nearest": lambda: without_dashes(resized("nearest")),
    "linear": lambda: without_dashes(resized("linear")),
    "pad": lambda: between_convolutions(
        [node("Pad", "a pads", "b")], pads=np.int64([0, 0, 1, 2] * 2)
    ),
}


def small_quantized(name, folder, **options):
    """The model's path, and an input that it was calibrated on."""
    batches = [{"image": normal(1, 3, 12, 12)} for _ in range(4)]
    return quantize_model(
        SMALL_MODELS[name](), batches, folder / "quantized.onnx", **options
    ), batches[0]
