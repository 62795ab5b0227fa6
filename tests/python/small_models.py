"""Small ONNX models with the structure of the real ones, which need no download."""

import numpy as np
from support import make_model, node, normal


def convolutional():
    """A stem, batch norm, pooling, an inverted residual block and a classifier."""
    same = {"pads": [1, 1, 1, 1]}
    nodes = [
        node("Conv", "image w0", "c0", strides=[2, 2], **same),
        node("BatchNormalization", "c0 scale bias mean variance", "n0"),
        node("Relu", "n0", "r0"),
        node("MaxPool", "r0", "p0", kernel_shape=[3, 3], strides=[2, 2], **same),
        node("Conv", "p0 w1 b1", "c1"),
        node("Clip", "c1 zero six", "r1"),
        node("Conv", "r1 w2 b1", "c2", group=70, **same),
        node("Clip", "c2 zero six", "r2"),
        node("Conv", "r2 w3 bias", "c3", **same),
        node("Add", "c3 p0", "residual"),
        node("GlobalAveragePool", "residual", "pooled"),
        node("Flatten", "pooled", "features"),
        node("Gemm", "features w4 b4", "y", transB=1),
    ]
    weights = {"w0": normal(24, 3, 3, 3), "w1": normal(70, 24, 1, 1) / 5, "b1": normal(70)}
    weights |= {"w2": normal(70, 1, 3, 3), "w3": normal(24, 70, 3, 3) / 9}
    weights |= {"w4": normal(10, 24), "b4": normal(10), "zero": np.float32(0), "six": np.float32(6)}
    weights |= {name: normal(24) for name in ["scale", "bias", "mean"]}
    weights |= {"variance": normal(24) ** 2 + 0.5}
    return make_model(nodes, {"image": ["batch", 3, "height", "width"]}, weights=weights)


def convolutional_inputs(batch, height, width):
    return {"image": normal(batch, 3, height, width)}


def transformer():
    """One encoder layer as opset 11 spells it, with its shapes worked out by the graph."""
    nodes = [
        node("Shape", "tokens", "shape"),
        node("Gather", "shape second", "length"),
        node("Slice", "positions first length first", "position"),
        node("Gather", "words tokens", "word", name="embed"),
        node("Add", "word position", "x", name="add positions"),
        node("Concat", "shape head_shape", "split_shape", axis=0),
        node("Shape", "x", "joined_shape"),
    ]
    for name, order in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]:
        nodes += [
            node("MatMul", f"x w{name}", f"{name}0"),
            node("Reshape", f"{name}0 split_shape", f"{name}1"),
            node("Transpose", f"{name}1", name, perm=order),
        ]
    nodes += [
        node("MatMul", "q k", "scores"),
        node("Div", "scores root_two", "scaled"),
        node("Softmax", "scaled", "weights", axis=3),
        node("MatMul", "weights v", "mixed"),
        node("Transpose", "mixed", "regrouped", perm=[0, 2, 1, 3]),
        node("Reshape", "regrouped joined_shape", "context"),
        node("MatMul", "context wo", "h"),
        node("Div", "h root_two", "g0"),
        node("Erf", "g0", "g1"),
        node("Add", "g1 one", "g2"),
        node("Mul", "h g2", "g3"),
        node("Add", "g3 x", "sum"),
        node("ReduceMean", "sum", "mean", axes=[-1]),
        node("Sub", "sum mean", "centred"),
        node("Pow", "centred two", "squares"),
        node("ReduceMean", "squares", "variance", axes=[-1]),
        node("Add", "variance epsilon", "shifted"),
        node("Sqrt", "shifted", "deviation"),
        node("Div", "centred deviation", "y"),
    ]
    weights = {f"w{name}": normal(80, 80) / 12 for name in "qkvo"}
    weights |= {"words": normal(50, 80), "positions": normal(100, 80)}
    weights |= {"first": [0], "second": [1], "head_shape": [-1, 16]}
    numbers = {"one": 1, "two": 2, "root_two": 2**0.5, "epsilon": 1e-5}
    weights |= {name: np.float32(value) for name, value in numbers.items()}
    return make_model(nodes, {"tokens": (["batch", "length"], "int64")}, weights=weights, opset=11)


def transformer_inputs(batch, length):
    return {"tokens": np.random.default_rng(length).integers(50, size=(batch, length))}


MODELS = {
    "convolutional": (convolutional, convolutional_inputs, [(1, 1, 1), (2, 33, 70), (1, 64, 64)]),
    "transformer": (transformer, transformer_inputs, [(1, 1), (3, 17), (2, 100)]),
}
