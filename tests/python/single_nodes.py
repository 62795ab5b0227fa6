"""Models of one ONNX node, and their comparison with another engine."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from support import assert_close, make_model, run_onnxruntime

import sartor

# The ops whose results may cancel; see `assert_close`.
CANCELLING = {"AveragePool", "GridSample", "Resize", "RoiAlign", "Upsample"}
CANCELLING |= {"CausalConvWithState", "Conv", "ConvTranspose", "Gemm", "MatMul"}
CANCELLING |= {"BatchNormalization", "GroupNormalization", "InstanceNormalization"}
CANCELLING |= {"LayerNormalization", "MeanVarianceNormalization", "GeGLU", "ImageScaler", "Affine"}
CANCELLING |= {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}


class Given:
    """An operand that each run gives, under a shape that the model fixes."""

    def __init__(self, values, dtype=None):
        self.array = np.asarray(values, dtype)


def floats(*values):
    return np.array(values, np.float32)


def single_node(op, opset, operands, /, outputs=1, **attributes):
    """The model and its inputs. The first operand has symbolic sizes, None leaves one out, and the
    others are constants unless they are `Given`."""
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    inputs = {"x0": operands[0]}
    types = {"x0": ([f"d{axis}" for axis in range(operands[0].ndim)], operands[0].dtype)}
    weights = {}
    for name, operand in zip(names[1:], operands[1:], strict=True):
        if isinstance(operand, Given):
            inputs[name] = operand.array
            types[name] = (list(operand.array.shape), operand.array.dtype)
        elif name:
            weights[name] = operand
    results = [f"y{i}" for i in range(outputs)]
    nodes = [helper.make_node(op, names, results, **attributes)]
    return make_model(nodes, types, results, weights, opset), inputs


def run_reference(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)


def run_sartor(model, inputs):
    return list(sartor.compile(sartor.load(model.SerializeToString())).run(inputs).values())


def has_cancellation(model):
    return any(node.op_type in CANCELLING for node in model.graph.node)


def check_node(*arguments, engine=run_onnxruntime, tolerance=2e-6, **attributes):
    model, inputs = single_node(*arguments, **attributes)
    for actual, expected in zip(run_sartor(model, inputs), engine(model, inputs), strict=True):
        assert_close(actual, expected, tolerance, cancels=has_cancellation(model))


def node_error(*arguments, **attributes):
    with pytest.raises(sartor.Error) as caught:
        run_sartor(*single_node(*arguments, **attributes))
    return str(caught.value)
