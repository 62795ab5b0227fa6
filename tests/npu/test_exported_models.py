"""Exported models in the reference model, in Vela and in the emulation layer."""

import sys

import numpy as np
import onnxruntime
import pytest
from arm_tools import compile_with_vela, run_emulation, run_reference, validate_spirv
from quantized_models import quantize_model, steps_by_layer
from support import ROOT, assert_close_in_norm
from tosa_cases import sizes_of

import sartor

sys.path.append(str(ROOT / "bench"))
from suite import image_inputs, token_inputs

FOLDER = ROOT / ".cache/models"


def exported(model, inputs, to, path):
    graph = sartor.load(model)
    sartor.export_graph(graph, to, path, dims=sizes_of(graph, inputs))
    return path


@pytest.fixture(scope="module")
def int8_mobilenet(tmp_path_factory):
    rng = np.random.default_rng(0)
    batches = [{"image": rng.standard_normal((1, 3, 224, 224), np.float32)} for _ in range(4)]
    path = tmp_path_factory.mktemp("int8") / "mobilenetv2.onnx"
    return quantize_model(FOLDER / "mobilenetv2-dynamo.onnx", batches, path)


@pytest.mark.parametrize("name", ["resnet18-dynamo", "mobilenetv2-torchscript", "minilm"])
def test_float_models_match_in_the_reference_model(name, tmp_path):
    inputs = token_inputs(2, 32) if name == "minilm" else image_inputs()
    (expected,) = onnxruntime.InferenceSession(FOLDER / f"{name}.onnx").run(None, inputs)
    model = exported(FOLDER / f"{name}.onnx", inputs, "tosa", tmp_path / "model.tosa")
    (actual,) = run_reference(model, inputs).values()
    print(name, abs(actual - expected).max() / abs(expected).max())
    assert_close_in_norm(actual, expected, 1e-4)


def test_int8_mobilenet_has_the_same_bits_in_the_reference_model(int8_mobilenet, tmp_path):
    inputs = image_inputs()
    model = exported(int8_mobilenet, inputs, "tosa", tmp_path / "model.tosa")
    (expected,) = run_reference(model, inputs).values()
    (actual,) = sartor.compile(sartor.load(model)).run(inputs).values()
    assert actual.tobytes() == expected.tobytes()
    assert len(np.unique(actual)) > 100
    # Only the conversions at both ends are floats.
    float_operators = sartor.check_graph(model, profiles="pro_int").violations
    assert {v.op for v in float_operators} <= {"CAST", "CLAMP", "MUL", "SUB", "RESHAPE"}
    assert len(float_operators) <= 8


@pytest.mark.parametrize("name", ["mobilenetv2-dynamo", "deeplabv3", "mobilevit", "minilm"])
def test_each_quantised_layer_is_within_a_step_of_the_model(name, tmp_path):
    inputs = (
        token_inputs(2, 32) if name == "minilm" else dict(np.load(FOLDER / f"{name}.inputs.npz"))
    )
    model = quantize_model(FOLDER / f"{name}.onnx", [inputs], tmp_path / "int8.onnx")
    steps = steps_by_layer(model, inputs, dims=sizes_of(sartor.load(model), inputs))
    assert {tensor: step for tensor, step in steps.items() if step > 1} == {}


@pytest.mark.parametrize("target", ["ethos-u55", "ethos-u85"])
def test_vela_compiles_int8_mobilenet(target, int8_mobilenet, tmp_path):
    inputs, graph = image_inputs(), sartor.load(int8_mobilenet)
    partition = sartor.partition_graph(graph, target, dims=sizes_of(graph, inputs))
    print(partition)
    assert partition.offloaded_share >= 0.95
    partition.save(tmp_path)
    for region in partition.regions:
        compile_with_vela(tmp_path / region.file, target)

    def in_reference_model(name, module, arrays):
        named = {f"input_{i}": array for i, array in enumerate(arrays)}
        return list(run_reference(tmp_path / f"{name}.tosa", named).values())

    sartor.register_delegate("reference model", in_reference_model)
    (expected,) = sartor.compile(partition.graph, delegate="reference model").run(inputs).values()
    (actual,) = sartor.compile(sartor.load(tmp_path / "model.mlir")).run(inputs).values()
    assert actual.tobytes() == expected.tobytes()


def test_float_resnet_runs_through_the_emulation_layer(tmp_path):
    model, inputs = FOLDER / "resnet18-dynamo.onnx", image_inputs()
    (expected,) = onnxruntime.InferenceSession(model).run(None, inputs)
    module = exported(model, inputs, "spirv-graph", tmp_path / "graph.spv")
    validate_spirv(module)
    assert_close_in_norm(run_emulation(module, inputs.values())[0], expected, 1e-4)


def test_int8_mobilenet_has_the_same_bits_in_the_emulation_layer(int8_mobilenet, tmp_path):
    inputs = image_inputs()
    model = exported(int8_mobilenet, inputs, "tosa", tmp_path / "model.tosa")
    (expected,) = sartor.compile(sartor.load(model)).run(inputs).values()
    module = exported(int8_mobilenet, inputs, "spirv-graph", tmp_path / "graph.spv")
    validate_spirv(module)
    assert run_emulation(module, inputs.values())[0].tobytes() == expected.tobytes()
