"""Models of one node of ONNX Runtime's own domain, and their comparison with ONNX Runtime."""

import numpy as np
from onnx import TensorProto, helper
from single_nodes import run_sartor, single_node
from support import assert_close, integers, run_onnxruntime


def model_of(op, operands, outputs=1, domain="com.microsoft", **attributes):
    model, inputs = single_node(op, 20, operands, outputs, domain=domain, **attributes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    if outputs == 4 and op.endswith("MultiHeadAttention"):
        # ONNX Runtime cannot infer the type of the scores.
        model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    return model, inputs


def check(*arguments, tolerance=1e-5, compared=None, **attributes):
    """Codes may differ by a step, where a float before them rounds another way."""
    model, inputs = model_of(*arguments, **attributes)
    if compared:
        kept = [model.graph.output[i] for i in compared]
        model.graph.node[0].output[:] = [
            name if i in compared else "" for i, name in enumerate(model.graph.node[0].output)
        ]
        del model.graph.output[:]
        model.graph.output.extend(kept)
    all_expected = run_onnxruntime(model, inputs)
    for actual, expected in zip(run_sartor(model, inputs), all_expected, strict=True):
        if expected.dtype.kind == "f":
            # The lowest float stands for a hidden score, and must not set the tolerance.
            lowest = np.finfo(expected.dtype).min
            actual, expected = (np.where(x == lowest, -np.inf, x) for x in (actual, expected))
        if expected.dtype.itemsize > 1:
            assert_close(actual, expected, tolerance, cancels=True)
        else:
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            assert (
                np.abs(np.int32(actual) - expected).max() <= 1
                and (actual != expected).mean() < 0.02
            )


def mild(*shape):
    """int8 weights with which ONNX Runtime cannot saturate."""
    return integers("int8", *shape) // 2
