"""What a Core ML model has beside its ops: shapes, images, classes, state, functions, float16."""

import json

import numpy as np
import pytest
from mil_programs import convert, ct, mb, ops_in, package, state, tensor
from PIL import Image
from single_nodes import floats
from support import assert_close, integers, normal, run_onnxruntime, run_tool

import sartor

HALF = {"compute_precision": ct.precision.FLOAT16, "pass_pipeline": ct.PassPipeline.DEFAULT}
PIXELS = integers("uint8", 6, 8, 3)
LABELS = ["cat", 'a "dog"\n', "émeu"]


def doubled(x):
    return mb.add(x=x, y=x)


def compiled(path, **options):
    return sartor.compile(sartor.load(path, **options))


def test_a_range_is_a_symbol_within_its_bounds(tmp_path):
    inputs = [ct.TensorType("x", [ct.RangeDim(2, 9, default=4), 3])]
    path = package(tmp_path, doubled, {"x": tensor(None, 3)}, inputs=inputs)
    program = compiled(path)
    assert str(program.outputs["y0"]) == "float32[x_dim0, 3]"
    for x in normal(2, 3), normal(9, 3):
        assert_close(program.run({"x": x})["y0"], 2 * x)
    for rows, message in (1, "must have size 2 or more, got 1"), (10, r"\(10\) must have size 9"):
        with pytest.raises(sartor.Error, match=f'axis 0 of "x" {message}'):
            program.run({"x": normal(rows, 3)})
    report = json.loads(run_tool("sartor", "run", path, "--random", "--json").stdout)
    assert report["outputs"][0]["shape"] == [4, 3]


def test_only_enumerated_shapes_run(tmp_path):
    shapes = [(1, 5), (2, 3), (4, 4)]
    inputs = [ct.TensorType("x", ct.EnumeratedShapes(shapes))]
    program = compiled(package(tmp_path, doubled, {"x": tensor(None, None)}, inputs=inputs))
    for shape in np.ndindex(6, 7):
        x = normal(*shape)
        if shape in shapes:
            assert_close(program.run({"x": x})["y0"], 2 * x)
        else:
            with pytest.raises(sartor.Error, match=r"must have (size|one of the shapes)"):
                program.run({"x": x})


def test_an_optional_input_has_its_default(tmp_path):
    inputs = [ct.TensorType("x", [2]), ct.TensorType("y", [2], default_value=floats(3, 3))]
    specs = {"x": tensor(2), "y": tensor(2)}
    program = compiled(package(tmp_path, lambda x, y: mb.mul(x=x, y=y), specs, inputs=inputs))
    assert_close(program.run({"x": floats(1, 2)})["y0"], floats(3, 6))
    assert_close(program.run({"x": floats(1, 2), "y": floats(5, 7)})["y0"], floats(5, 14))


def test_a_run_may_decide_a_rank(tmp_path):
    specs = {"x": tensor(2, 6), "shape": tensor(None, dtype="int32")}
    inputs = [ct.TensorType("x", [2, 6]), ct.TensorType("shape", [ct.RangeDim(1, 4)], np.int32)]
    path = package(tmp_path, lambda x, shape: mb.reshape(x=x, shape=shape), specs, inputs=inputs)
    program, x = compiled(path), normal(2, 6)
    for shape in [12], [2, 3, 2]:
        assert_close(program.run({"x": x, "shape": np.int32(shape)})["y0"], x.reshape(shape))


def image_model(folder, layout, channels=3):
    inputs = [
        ct.ImageType("x", [1, channels, 6, 8], 0.5, [1, 2, 3] if channels == 3 else 1, layout)
    ]
    options = {"inputs": inputs, "pass_pipeline": ct.PassPipeline.DEFAULT}
    return package(folder, lambda x: mb.abs(x=x), {"x": tensor(1, channels, 6, 8)}, 16, **options)


def preprocessed(planes):
    return np.float32(
        planes.transpose(2, 0, 1)[None] / 2 + np.arange(1, planes.shape[2] + 1)[:, None, None]
    )


@pytest.mark.parametrize("layout", ["RGB", "BGR", "G"])
def test_an_image_is_taken_as_pixels_or_as_planes(layout, tmp_path):
    picture = Image.fromarray(PIXELS)
    gray = np.asarray(picture.convert("L"))[..., None]
    planes = {"RGB": PIXELS, "BGR": PIXELS[..., ::-1], "G": gray}[layout]
    program = compiled(image_model(tmp_path, layout, planes.shape[2]))
    for x in PIXELS, picture, picture.convert("RGBA"), np.float32(planes.transpose(2, 0, 1)[None]):
        assert_close(program.run({"x": x})["y0"], preprocessed(planes))
    with pytest.raises(sartor.Error, match="width 8 and height 6, got width 6 and height 8"):
        program.run({"x": PIXELS.transpose(1, 0, 2)})


@pytest.mark.parametrize(
    ("suffix", "mode"), [("png", "RGBA"), ("png", "P"), ("png", "L"), ("jpg", "RGB"), ("jpg", "L")]
)
def test_the_command_reads_image_files(suffix, mode, tmp_path):
    model, file = image_model(tmp_path, "BGR"), tmp_path / f"picture.{suffix}"
    Image.fromarray(PIXELS).convert(mode).save(file)
    result = run_tool("sartor", "run", model, "-i", f"x={file}", "-o", tmp_path / "y.npz")
    assert result.returncode == 0, result.stderr
    expected = preprocessed(np.asarray(Image.open(file).convert("RGB"))[..., ::-1])
    assert_close(np.load(tmp_path / "y.npz")["y0"], expected)

    file.write_bytes(file.read_bytes()[:-40])
    result = run_tool("sartor", "run", model, "-i", f"x={file}")
    assert result.returncode == 1
    assert "expected a whole" in result.stderr


def classifier(folder, labels):
    model = convert(
        lambda x: mb.softmax(x=x),
        {"x": tensor(1, 3)},
        classifier_config=ct.ClassifierConfig(labels),
    )
    assert "classify" in ops_in(model)
    model.save(folder / "model.mlpackage")
    return folder / "model.mlpackage"


def test_a_classifier_keeps_its_labels_in_every_form(tmp_path):
    graph = sartor.load(classifier(tmp_path, LABELS))
    sartor.export_graph(graph, "mlir", tmp_path / "saved.mlir")
    sartor.compile(sartor.load(tmp_path / "saved.mlir")).save(tmp_path / "model.sartor")
    program, x = sartor.load_program(tmp_path / "model.sartor"), np.log(floats([0.2, 0.5, 0.3]))
    outputs = program.run({"x": x})
    assert program.details("classLabel").labels[outputs["classLabel"]] == LABELS[1]
    assert program.details("classLabel_probs").labels == tuple(LABELS)
    assert_close(outputs["classLabel_probs"], np.exp(x))

    np.save(tmp_path / "x.npy", x)
    report = run_tool(
        "sartor-run", tmp_path / "model.sartor", "-i", f"x={tmp_path}/x.npy", "--json"
    )
    best, scores = (output["classes"] for output in json.loads(report.stdout)["outputs"])
    assert best == [{"label": LABELS[1]}]
    assert [entry["label"] for entry in scores] == [LABELS[1], LABELS[2], LABELS[0]]


def test_a_classifier_of_integers_gives_the_integer(tmp_path):
    program = compiled(classifier(tmp_path, [30, 10, 20]))
    assert program.run({"x": floats([0, 1, 2])})["classLabel"] == 20


def accumulator(folder, name="model", factor=1):
    def build(x, total):
        before = mb.read_state(input=total)
        step = mb.mul(x=x, y=np.float16(factor))
        return before, mb.coreml_update_state(state=total, value=mb.add(x=before, y=step))

    return package(
        folder, build, {"x": tensor(2, dtype="float16"), "total": state(2)}, 18, name=name
    )


def test_state_starts_at_zero_and_is_read_in_order(tmp_path):
    path = accumulator(tmp_path)
    assert {"read_state", "write_state"} <= ops_in(
        ct.models.MLModel(str(path), skip_model_load=True)
    )
    program, x = compiled(path), np.float16([1, 2])
    fresh = program.clone()
    for step in range(3):
        before, after = program.run({"x": x}).values()
        assert_close(before, x * step)
        assert_close(after, x * (step + 1))
    assert_close(program.variable("total"), floats(3, 6))
    assert_close(fresh.run({"x": x})["y1"], x)


def test_functions_share_their_state(tmp_path):
    descriptor = ct.utils.MultiFunctionDescriptor()
    for name, factor in {"up": 1, "down": -3}.items():
        descriptor.add_function(str(accumulator(tmp_path, name, factor)), "main", name)
    descriptor.default_function_name = "down"
    ct.utils.save_multifunction(descriptor, str(tmp_path / "both.mlpackage"))
    program, x = compiled(tmp_path / "both.mlpackage"), np.float16([1, 2])
    assert set(program.functions) == {"main", "up", "down"}
    for function, total in [("up", 1), ("down", -2), ("main", -5)]:
        assert_close(program.run({"x": x}, function)["y1"], x * total)


def test_rounding_to_float16_shows_an_overflow(tmp_path):
    path = package(tmp_path, lambda x: mb.sqrt(x=mb.square(x=x)), {"x": tensor(2)}, **HALF)
    x = floats(1.0001, 300)
    assert_close(compiled(path).run({"x": x})["y0"], x)
    assert_close(compiled(path, round_float16=True).run({"x": x})["y0"], floats(1, np.inf))
    np.save(tmp_path / "x.npy", x)
    assert (
        "inf"
        in run_tool("sartor", "run", path, "-i", f"x={tmp_path}/x.npy", "--round-float16").stdout
    )


def test_validated_indices_must_not_be_negative(tmp_path):
    def build(x, places):
        return mb.gather(x=x, indices=places, validate_indices=True)

    program = compiled(
        package(tmp_path, build, {"x": tensor(3), "i": tensor(1, dtype="int32")}, 17)
    )
    with pytest.raises(sartor.Error, match="each index must be 0 or more, got -1"):
        program.run({"x": normal(3), "i": np.int32([-1])})


@pytest.fixture
def layer(tmp_path):
    """A float16 model, and its weights."""
    weight = normal(5, 4).astype(np.float16).astype(np.float32)

    def build(x):
        return mb.tanh(x=mb.linear(x=x, weight=mb.const(val=weight, name="w")))

    return package(tmp_path, build, {"x": tensor(3, 4)}, **HALF), weight


def test_it_differentiates(layer):
    (path, weight), x = layer, normal(3, 4)
    graph = sartor.load(path)
    (name,) = (name for name, type in graph.weights.items() if len(type.shape) == 2)
    sources = [graph.tensor("x"), graph.make_variable(name)]
    for i, gradient in enumerate(sartor.gradients(sartor.sum(graph.tensor("y0")), sources)):
        graph.output(f"d{i}", gradient)
    outputs, slope = sartor.compile(graph).run({"x": x}), 1 - np.tanh(x @ weight.T) ** 2
    assert_close(outputs["d0"], slope @ weight, 1e-5, cancels=True)
    assert_close(outputs["d1"], slope.T @ x, 1e-5, cancels=True)


def test_it_exports_checks_and_benchmarks(layer, tmp_path):
    import onnx

    (path, weight), x = layer, normal(3, 4)
    exported = sartor.export_graph(sartor.load(path), "onnx", tmp_path / "model.onnx")[0]
    assert_close(
        run_onnxruntime(onnx.load(exported), {"x": x})[0], np.tanh(x @ weight.T), cancels=True
    )
    assert run_tool("sartor", "check", path, "--target", "tosa").returncode == 0
    assert "(linear)" in run_tool("sartor", "bench", path, "--seconds", "0.01", "--profile").stdout


def test_a_tables_first_positions_have_the_inputs_length(tmp_path):
    table = normal(9, 3)

    def build(x):
        return mb.slice_by_index(x=table, begin=[0, 0], end=mb.shape(x=x))

    for most, shape in (9, "x_dim0"), (10, "min(9, x_dim0)"):
        inputs = [ct.TensorType("x", [ct.RangeDim(1, most), 3])]
        program = compiled(package(tmp_path, build, {"x": tensor(None, 3)}, inputs=inputs))
        assert str(program.outputs["y0"]) == f"float32[{shape}, 3]"
        for rows in 4, most:
            assert_close(program.run({"x": normal(rows, 3)})["y0"], table[:rows])
