"""Reads test cases in ONNX's layout, and compares results with them."""

import warnings
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper
from support import ROOT

import sartor

STORED = ROOT / ".cache/onnx-1.22/onnx/backend/test/data"


@dataclass
class SuiteCase:
    name: str
    model: onnx.ModelProto
    data_sets: list
    """Inputs and outputs, each a list in the model's order."""
    rtol: float = 1e-3
    atol: float = 1e-7
    release: str = "1.22"


def read_value(path, declared):
    kind = declared.type.WhichOneof("value")
    if kind == "sequence_type":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if kind == "optional_type":
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def read_case(folder):
    model = onnx.load(folder / "model.onnx")

    def read(data, kind, declared):
        paths = [data / f"{kind}_{i}.pb" for i in range(len(declared))]
        return [read_value(*pair) for pair in zip(paths, declared, strict=True) if pair[0].exists()]

    data_sets = [
        (read(data, "input", model.graph.input), read(data, "output", model.graph.output))
        for data in sorted(folder.glob("test_data_set_*"))
    ]
    return SuiteCase(folder.name, model, data_sets)


def importable_node_cases():
    """Each stored case that Sartor imports, with its graph and its inputs."""
    for folder in sorted(STORED.glob("node/test_*")):
        case = read_case(folder)
        try:
            graph = sartor.load(case.model.SerializeToString())
        except sartor.Error:
            continue
        yield case, graph, dict(zip(graph.inputs, case.data_sets[0][0], strict=False))


def interpreted_outputs(graph, inputs):
    """An export may have made constants of some of the inputs."""
    given = {name: inputs[name] for name in inputs if name in graph.inputs}
    return list(sartor.compile(graph, device="reference").run(given).values())


def newest_node_cases():
    from onnx.backend.test.case.node import collect_testcases

    def plain(value):
        if isinstance(value, list | tuple):
            return [plain(part) for part in value]
        return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases()
    return [SuiteCase(c.name, c.model, plain(c.data_sets), c.rtol, c.atol, "newest") for c in cases]


def assert_same(actual, expected, rtol, atol):
    """As ONNX's own runner compares, which allows bfloat16 two steps of rounding."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, rtol, atol)
    else:
        expected = np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.name == "bfloat16":
            rtol = max(rtol, 2**-6)
        if expected.dtype.kind not in "biuc":
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(actual, expected, rtol, atol)


def ops_in(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from ops_in(attribute.g)
