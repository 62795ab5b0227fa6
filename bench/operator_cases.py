"""Models of one operator each, in the layouts that exporters give and at sizes that models use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ValueInfoProto, helper, numpy_helper

import sartor


@dataclass
class Operand:
    make: Callable[[np.random.Generator], NDArray[Any]]
    is_constant: bool = False


def data(*shape: int) -> Operand:
    return Operand(lambda random: random.standard_normal(shape, np.float32))


def uniform(low: float, high: float, *shape: int) -> Operand:
    return Operand(lambda random: random.uniform(low, high, shape).astype(np.float32))


def indices(limit: int, *shape: int) -> Operand:
    return Operand(lambda random: random.integers(0, limit, shape))


def weights(*shape: int) -> Operand:
    return Operand(uniform(-0.06, 0.06, *shape).make, is_constant=True)


def ints(*values: int) -> Operand:
    return Operand(lambda _: np.array(values, np.int64), is_constant=True)


def floats(*values: float) -> Operand:
    return Operand(lambda _: np.array(values, np.float32), is_constant=True)


class Case:
    def __init__(
        self, op: str, *operands: Operand | None, results: int = 1, **attributes: Any
    ) -> None:
        self.operands = {f"x{i}": operand for i, operand in enumerate(operands) if operand}
        names = [f"x{i}" if operand else "" for i, operand in enumerate(operands)]
        self.node = helper.make_node(op, names, [f"y{i}" for i in range(results)], **attributes)

    def build(self) -> tuple[bytes, dict[str, NDArray[Any]]]:
        """The model, and its inputs."""
        random = np.random.default_rng(0)
        arrays = {name: operand.make(random) for name, operand in self.operands.items()}
        inputs = {name: a for name, a in arrays.items() if not self.operands[name].is_constant}
        graph = helper.make_graph(
            [self.node],
            self.node.op_type,
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
                for n, a in inputs.items()
            ],
            [ValueInfoProto(name=name) for name in self.node.output],
            [numpy_helper.from_array(a, name) for name, a in arrays.items() if name not in inputs],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        return model.SerializeToString(), inputs


class NumpyCase:
    """An op that ONNX lacks. Its peer is NumPy, which calls LAPACK for linear algebra."""

    def __init__(
        self, op: Callable[..., sartor.Tensor], peer: Callable[..., Any], *operands: Operand
    ) -> None:
        self.op, self.peer, self.operands = op, peer, operands

    def build(self) -> tuple[sartor.Graph, dict[str, NDArray[Any]]]:
        random = np.random.default_rng(0)
        inputs = {f"x{i}": operand.make(random) for i, operand in enumerate(self.operands)}
        graph = sartor.Graph()
        tensors = [graph.input(name, a.shape, a.dtype.name) for name, a in inputs.items()]
        graph.output("y", self.op(*tensors))
        return graph, inputs


def conv(
    shape: list[int], width: int, kernel: int, stride: int = 1, dilation: int = 1, groups: int = 1
) -> Case:
    axes = len(shape) - 1
    return Case(
        "Conv",
        data(1, *shape),
        weights(width, shape[0] // groups, *[kernel] * axes),
        weights(width),
        strides=[stride] * axes,
        dilations=[dilation] * axes,
        pads=[kernel // 2 * dilation] * 2 * axes,
        group=groups,
    )


def conv_transpose(shape: list[int], width: int, kernel: int, stride: int, groups: int = 1) -> Case:
    axes = len(shape) - 1
    return Case(
        "ConvTranspose",
        data(1, *shape),
        weights(shape[0], width // groups, *[kernel] * axes),
        weights(width),
        strides=[stride] * axes,
        pads=[(kernel - stride + 1) // 2] * 2 * axes,
        output_padding=[(kernel - stride) % 2] * axes,
        group=groups,
    )


def pool(op: str, kernel: int, stride: int) -> Case:
    pads = [(kernel - 1) // 2] * 4
    return Case(op, MAP, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=pads)


def recurrent(
    op: str, steps: int, batch: int, units: int, directions: int = 1, **more: int
) -> Case:
    rows = units * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    return Case(
        op,
        data(steps, batch, units),
        weights(directions, rows, units),
        weights(directions, rows, units),
        weights(directions, 2 * rows),
        hidden_size=units,
        direction="bidirectional" if directions == 2 else "forward",
        **more,
    )


def resize(x: Operand, scale: float, mode: str) -> Case:
    nearest: dict[str, Any] = {
        "coordinate_transformation_mode": "asymmetric",
        "nearest_mode": "floor",
    }
    options = nearest if mode == "nearest" else {}
    return Case("Resize", x, None, floats(1, 1, scale, scale), mode=mode, **options)


def roi_align(samples: int) -> Case:
    def make_boxes(random: np.random.Generator) -> NDArray[Any]:
        corners = random.uniform(0, 25, (32, 2))
        return np.hstack([corners, corners + random.uniform(4, 24, (32, 2))]).astype(np.float32)

    return Case(
        "RoiAlign",
        data(1, 256, 50, 50),
        Operand(make_boxes),
        indices(1, 32),
        output_height=7,
        output_width=7,
        sampling_ratio=samples,
    )


def distinct_rows(count: int, *limits: int) -> Operand:
    def make(random: np.random.Generator) -> NDArray[Any]:
        places = random.permutation(int(np.prod(limits)))[:count]
        return np.stack(np.unravel_index(places, limits), -1)

    return Operand(make)


def suppression(classes: int, boxes: int, score_threshold: float) -> Case:
    def make_boxes(random: np.random.Generator) -> NDArray[Any]:
        corners = random.uniform(0, 500, (1, boxes, 2))
        sizes = random.uniform(20, 200, corners.shape)
        return np.concatenate([corners, corners + sizes], -1).astype(np.float32)

    limits = ints(100), floats(0.5), floats(score_threshold)
    return Case("NonMaxSuppression", Operand(make_boxes), uniform(0, 1, 1, classes, boxes), *limits)


def solve(*shape: int, columns: int) -> NumpyCase:
    def make_matrix(random: np.random.Generator) -> NDArray[Any]:
        # Well conditioned, and in need of pivoting.
        large = 3 * shape[-1] ** 0.5 * random.permutation(np.eye(shape[-1]))
        return np.asarray(random.standard_normal(shape) + large, np.float32)

    b = data(*shape[:-1], columns)
    return NumpyCase(sartor.solve, np.linalg.solve, Operand(make_matrix), b)


def argsort(*shape: int) -> NumpyCase:
    return NumpyCase(sartor.argsort, lambda x: np.argsort(x, kind="stable"), data(*shape))


MAP = data(1, 64, 80, 80)
SMALL_MAP = data(1, 64, 40, 40)
IMAGE = data(1, 3, 320, 320)
TOKENS = data(4, 128, 768)
MATRIX = data(768, 640)
POSITIVE = uniform(0.01, 20, 768, 640)
CHANNELS = weights(64)

CASES: dict[str, Case | NumpyCase] = {
    "ConvTranspose k4 s2": conv_transpose([128, 28, 28], 64, 4, 2),
    "ConvTranspose k2 s2": conv_transpose([128, 40, 40], 64, 2, 2),
    "ConvTranspose k3 s2": conv_transpose([128, 28, 28], 64, 3, 2),
    "ConvTranspose k4 s2, to RGB": conv_transpose([64, 64, 64], 3, 4, 2),
    "ConvTranspose 1-D k16 s8": conv_transpose([256, 200], 128, 16, 8),
    "ConvTranspose 4 groups": conv_transpose([128, 28, 28], 128, 4, 2, groups=4),
    "ConvTranspose depthwise": conv_transpose([64, 40, 40], 64, 4, 2, groups=64),
    "Conv 4 groups": conv([128, 28, 28], 128, 3, groups=4),
    "Conv 32 groups": conv([128, 56, 56], 128, 3, groups=32),
    "Conv dilated": conv([64, 40, 40], 64, 3, dilation=4),
    "Conv 1-D k7": conv([128, 1000], 128, 7),
    "Conv 3-D": conv([32, 8, 20, 20], 32, 3),
    "Conv depthwise 5x5": conv([144, 40, 40], 144, 5, groups=144),
    "Conv depthwise 7x7": conv([192, 28, 28], 192, 7, groups=192),
    "MaxPool k3 s2": pool("MaxPool", 3, 2),
    "MaxPool k2 s2": pool("MaxPool", 2, 2),
    "AveragePool k3 s1": pool("AveragePool", 3, 1),
    "AveragePool k2 s2": pool("AveragePool", 2, 2),
    "GlobalAveragePool 80x80": Case("GlobalAveragePool", MAP),
    "GlobalAveragePool 7x7": Case("GlobalAveragePool", data(4, 2048, 7, 7)),
    "GlobalMaxPool": Case("GlobalMaxPool", MAP),
    "LSTM batch 1": recurrent("LSTM", 100, 1, 128),
    "LSTM batch 16": recurrent("LSTM", 32, 16, 128),
    "LSTM bidirectional": recurrent("LSTM", 50, 1, 192, directions=2),
    "GRU batch 1": recurrent("GRU", 100, 1, 128, linear_before_reset=1),
    "GRU batch 16": recurrent("GRU", 32, 16, 128, linear_before_reset=1),
    "GRU bidirectional": recurrent("GRU", 50, 1, 192, directions=2),
    "RNN batch 1": recurrent("RNN", 100, 1, 128),
    "RNN batch 16": recurrent("RNN", 32, 16, 128),
    "Resize nearest up": resize(SMALL_MAP, 2, "nearest"),
    "Resize nearest down": resize(MAP, 0.5, "nearest"),
    "Resize linear up": resize(SMALL_MAP, 2, "linear"),
    "Resize linear down": resize(IMAGE, 0.7, "linear"),
    "Resize cubic up": resize(data(1, 3, 112, 112), 2, "cubic"),
    "Resize cubic down": resize(IMAGE, 0.5, "cubic"),
    "Transpose 2-D": Case("Transpose", MATRIX),
    "Transpose to NHWC": Case("Transpose", MAP, perm=[0, 2, 3, 1]),
    "Transpose to NCHW": Case("Transpose", data(1, 80, 80, 64), perm=[0, 3, 1, 2]),
    "Transpose RGB to NHWC": Case("Transpose", IMAGE, perm=[0, 2, 3, 1]),
    "Transpose RGB to NCHW": Case("Transpose", data(1, 320, 320, 3), perm=[0, 3, 1, 2]),
    "Transpose heads": Case("Transpose", data(4, 128, 12, 64), perm=[0, 2, 1, 3]),
    "Transpose keys": Case("Transpose", data(4, 128, 12, 64), perm=[0, 2, 3, 1]),
    "Transpose rows of 2": Case("Transpose", data(400, 500, 2), perm=[1, 0, 2]),
    "Concat first": Case("Concat", MATRIX, MATRIX, axis=0),
    "Concat middle": Case("Concat", MAP, MAP, axis=1),
    "Concat last": Case("Concat", TOKENS, TOKENS, axis=2),
    "Concat rows of 2": Case("Concat", data(100000, 2), data(100000, 2), axis=1),
    "Split first": Case("Split", MATRIX, results=2, num_outputs=2, axis=0),
    "Split middle": Case("Split", MAP, results=2, num_outputs=2, axis=1),
    "Split last": Case("Split", TOKENS, results=3, num_outputs=3, axis=2),
    "Split rows of 4": Case("Split", data(50000, 4), results=4, num_outputs=4, axis=1),
    "Slice window": Case("Slice", MAP, ints(4, 4), ints(76, 76), ints(2, 3)),
    "Slice step 2": Case("Slice", MAP, ints(0, 0), ints(80, 80), ints(2, 3), ints(2, 2)),
    "Slice reversed": Case("Slice", MATRIX, ints(-1), ints(-1000), ints(1), ints(-1)),
    "Pad constant": Case("Pad", MAP, ints(0, 0, 1, 1, 0, 0, 1, 1)),
    "Pad reflect": Case("Pad", MAP, ints(0, 0, 3, 3, 0, 0, 3, 3), mode="reflect"),
    "Gather rows": Case("Gather", weights(8000, 768), indices(8000, 4, 128)),
    "Gather last": Case("Gather", MATRIX, indices(640, 320), axis=1),
    "GatherElements last": Case("GatherElements", MATRIX, indices(640, 768, 320), axis=1),
    "GatherElements first": Case("GatherElements", MATRIX, indices(768, 384, 640), axis=0),
    "ScatterND rows": Case("ScatterND", MATRIX, distinct_rows(256, 768), data(256, 640)),
    "ScatterND points": Case("ScatterND", MATRIX, distinct_rows(30000, 768, 640), data(30000)),
    "ReduceSum leading": Case("ReduceSum", MATRIX, ints(0)),
    "ReduceMean middle": Case("ReduceMean", TOKENS, ints(1)),
    "ReduceMax channels": Case("ReduceMax", MAP, ints(1)),
    "ReduceSum last": Case("ReduceSum", MATRIX, ints(1)),
    "ReduceMax last": Case("ReduceMax", MATRIX, ints(1)),
    "ReduceSum rows of 4": Case("ReduceSum", data(100000, 4), ints(1)),
    "ReduceSum columns of 4": Case("ReduceSum", data(100000, 4), ints(0)),
    "ReduceSum all": Case("ReduceSum", MATRIX),
    "ArgMax last": Case("ArgMax", MATRIX, axis=1),
    "ArgMax channels": Case("ArgMax", data(1, 21, 128, 128), axis=1),
    "Softmax last": Case("Softmax", data(12, 197, 197)),
    "Softmax channels": Case("Softmax", data(1, 21, 128, 128), axis=1),
    "Softmax rows of 4": Case("Softmax", data(50000, 4)),
    "LogSoftmax last": Case("LogSoftmax", MATRIX),
    "LayerNorm": Case("LayerNormalization", TOKENS, weights(768), weights(768)),
    "InstanceNorm": Case("InstanceNormalization", MAP, CHANNELS, CHANNELS),
    "GroupNorm": Case("GroupNormalization", MAP, CHANNELS, CHANNELS, num_groups=8),
    "BatchNorm": Case("BatchNormalization", MAP, *[CHANNELS] * 3, floats(*[2] * 64)),
    "CumSum last": Case("CumSum", MATRIX, ints(1)),
    "CumSum first": Case("CumSum", MATRIX, ints(0)),
    "TopK 5 of 1000": Case("TopK", data(256, 1000), ints(5), results=2),
    "TopK 50 of 50257": Case("TopK", data(1, 50257), ints(50), results=2),
    "TopK 1000 of 20000": Case("TopK", data(2, 20000), ints(1000), results=2),
    "TopK 100 of 500k": Case("TopK", data(500_000), ints(100), results=2),
    "TopK 100 of 5M": Case("TopK", data(5_000_000), ints(100), results=2),
    "Unique 200k of 1000 values": Case("Unique", indices(1000, 200_000), results=4),
    "Unique 2M of 1000 values": Case("Unique", indices(1000, 2_000_000), results=4),
    "Unique 20k floats": Case("Unique", data(20_000), results=4),
    "Unique 200k floats": Case("Unique", data(200_000), results=4),
    "NonZero 1M": Case("NonZero", Operand(lambda random: random.random(1_000_000) < 0.5)),
    "NMS 80 classes of 840": suppression(80, 840, 0.25),
    "NMS 80 classes of 8400": suppression(80, 8400, 0.25),
    "NMS 80 classes of 8400, 1% pass": suppression(80, 8400, 0.99),
    "argsort rows of 16": argsort(10_000, 16),
    "argsort rows of 1000": argsort(256, 1000),
    "argsort 200k": argsort(200_000),
    "argsort 2M": argsort(2_000_000),
    "fft rows of 1024": NumpyCase(sartor.fft, np.fft.fft, data(256, 1024)),
    "fft 1M": NumpyCase(sartor.fft, np.fft.fft, data(2**20)),
    "solve 10000 of 4x4": solve(10_000, 4, 4, columns=1),
    "solve 128x128": solve(128, 128, columns=1),
    "solve 1024x1024": solve(1024, 1024, columns=1),
    "solve 1024x1024, 1024 columns": solve(1024, 1024, columns=1024),
    "DepthToSpace": Case("DepthToSpace", MAP, blocksize=2, mode="CRD"),
    "SpaceToDepth": Case("SpaceToDepth", MAP, blocksize=2),
    "GridSample": Case("GridSample", SMALL_MAP, uniform(-1.1, 1.1, 1, 40, 40, 2)),
    "GridSample 1 channel": Case("GridSample", data(800, 1, 24, 32), uniform(-1, 1, 800, 9, 9, 2)),
    "RoiAlign 2 samples": roi_align(2),
    "RoiAlign adaptive": roi_align(0),
    "Where": Case("Where", Operand(lambda random: random.random((768, 640)) < 0.5), MATRIX, MATRIX),
    "Cast to int32": Case("Cast", uniform(-1000, 1000, 768, 640), to=6),
    "Cast to int64": Case("Cast", uniform(-1000, 1000, 768, 640), to=7),
    "Log": Case("Log", POSITIVE),
    "Pow 1.7": Case("Pow", POSITIVE, floats(1.7)),
    "Pow 3": Case("Pow", MATRIX, floats(3)),
    "Sin": Case("Sin", POSITIVE),
    "Cos": Case("Cos", POSITIVE),
    "Atan": Case("Atan", MATRIX),
    "Sigmoid": Case("Sigmoid", MATRIX),
    "Softplus": Case("Softplus", MATRIX),
    "Tanh": Case("Tanh", MATRIX),
    "Erf": Case("Erf", MATRIX),
    "Add channels": Case("Add", MAP, data(64, 1, 1)),
    "Add last": Case("Add", TOKENS, data(768)),
    "Add rows of 3": Case("Add", data(320, 320, 3), data(3)),
}
