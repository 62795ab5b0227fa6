"""Outside test suites. A model may be refused, but one that loads must be right."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from support import ROOT

import sartor

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    NODE_CASES = collect_testcases()

# The ops that docs/onnx.md lists, each in a table row's first cell.
DOCUMENTED = {
    op.strip(" `")
    for line in (ROOT / "docs/onnx.md").read_text().splitlines()
    if line.startswith("| `")
    for op in line.split("|")[1].split(",")
}
SHARED_CASES = ROOT.parent / "shared/cases/onnx"
SUPPORTED_SHARED_CASES = [
    "activations_large_inputs",
    "broadcast_dynamic_dim_is_one",
    "consecutive_transposes",
    "conv_same_pad_dilated",
    "convtranspose_auto_pad",
    "gemm_transposed_then_batchnorm",
    "integer_div_mod_signs",
    "layernorm_large_mean",
    "layernorm_pattern_middle_axis",
    "pad_crop_or_reflect_then_conv",
    "pad_zero_then_maxpool",
    "pool_ceil_window_starts_in_padding",
    "softmax_opset11",
]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def load_node_case(case, inputs):
    """Inputs that decide shapes become initializers, as they are in real models."""
    try:
        return sartor.load(case.model.SerializeToString())
    except sartor.Error:
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        for name, value in inputs.items():
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "i":
                model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return sartor.load(model.SerializeToString())


def test_onnx_node_suite():
    passed_ops, passed = set(), 0
    for case in NODE_CASES:
        if not {node.op_type for node in case.model.graph.node} <= DOCUMENTED:
            continue
        values, expected = (list(map(as_array, part)) for part in case.data_sets[0])
        inputs = dict(zip((i.name for i in case.model.graph.input), values, strict=True))
        try:
            program = sartor.compile(load_node_case(case, inputs))
        except sartor.Error as error:
            assert "internal error" not in str(error), case.name
            continue
        actual = program.run({name: inputs[name] for name in program.inputs})
        for result, wanted in zip(actual.values(), expected, strict=True):
            np.testing.assert_allclose(
                result, wanted, case.rtol, case.atol, err_msg=case.name, strict=True
            )
        passed_ops |= {node.op_type for node in case.model.graph.node}
        passed += 1
    assert passed_ops == DOCUMENTED
    assert passed >= 1117


@pytest.mark.skipif(not SHARED_CASES.exists(), reason="the shared cases are absent")
@pytest.mark.parametrize("name", SUPPORTED_SHARED_CASES)
def test_reported_fault(name):
    program = sartor.compile(sartor.load(SHARED_CASES / name / "model.onnx"))

    def read(paths):
        return {t.name: numpy_helper.to_array(t) for t in map(onnx.load_tensor, paths)}

    for data in sorted((SHARED_CASES / name).glob("test_data_set_*")):
        actual = program.run(read(data.glob("input_*.pb")))
        tolerance = (1e-3, 1e-3) if name == "layernorm_large_mean" else (1e-4, 1e-5)
        for output, wanted in read(data.glob("output_*.pb")).items():
            np.testing.assert_allclose(actual[output], wanted, *tolerance, strict=True)
