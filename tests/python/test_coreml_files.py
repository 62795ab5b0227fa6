"""The forms in which a Core ML model is stored, whole and damaged."""

import json
import shutil
import zipfile

import mil_texts
import numpy as np
import pytest
from array_formats import zip_bytes
from mil_programs import convert, ct, mb, package, tensor
from single_nodes import floats
from support import assert_close, normal, run_tool

import sartor

WEIGHT, X = normal(5, 4), normal(3, 4)
INNER = "Data/com.apple.CoreML"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coreml")
    return package(
        folder, lambda x: mb.linear(x=x, weight=WEIGHT, name="dense"), {"x": tensor(3, 4)}
    )


@pytest.fixture
def model(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model.mlpackage")


def check(source, weight=WEIGHT):
    graph = source if isinstance(source, sartor.Graph) else sartor.load(source)
    assert_close(sartor.compile(graph).run({"x": X})["y0"], X @ weight.T)


def error_of(source):
    with pytest.raises(sartor.Error) as caught:
        sartor.load(source)
    return str(caught.value)


def zipped(model, method=zipfile.ZIP_STORED, prefix="model.mlpackage/"):
    files = (path for path in model.rglob("*") if path.is_file())
    return zip_bytes({f"{prefix}{f.relative_to(model)}": f.read_bytes() for f in files}, method)


def edit_specification(model, edit):
    path = model / INNER / "model.mlmodel"
    specification = ct.proto.Model_pb2.Model.FromString(path.read_bytes())
    edit(specification.mlProgram.functions["main"].block_specializations["CoreML5"].operations)
    path.write_bytes(specification.SerializeToString())


def edit_blob(model, **fields):
    def edit(operations):
        values = (op.attributes["val"] for op in operations if op.type == "const")
        blob = next(v.blobFileValue for v in values if v.HasField("blobFileValue"))
        for name, value in fields.items():
            setattr(blob, name, value)

    edit_specification(model, edit)


def edit_manifest(model, path):
    manifest = json.loads((model / "Manifest.json").read_text())
    manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]["path"] = path
    (model / "Manifest.json").write_text(json.dumps(manifest))


def test_a_package_and_the_specification_in_it(model):
    check(model)
    check(f"{model}/")
    check(model / INNER / "model.mlmodel")


def test_the_manifest_says_where_the_model_is(model):
    (model / INNER).rename(model / "Data/elsewhere")
    edit_manifest(model, "elsewhere/model.mlmodel")
    check(model)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("prefix", ["", "a/model.mlpackage/"])
def test_a_zipped_package(model, method, prefix, tmp_path):
    (tmp_path / "model.zip").write_bytes(zipped(model, method, prefix))
    check(tmp_path / "model.zip")
    check(zipped(model, method, prefix))


def test_a_specification_without_weights_loads_from_bytes():
    specification = convert(lambda x: mb.abs(x=x), {"x": tensor(2)}).get_spec()
    program = sartor.compile(sartor.load(specification.SerializeToString()))
    assert_close(program.run({"x": floats(-1, 2)})["y0"], floats(1, 2))


def test_a_write_to_mapped_weights_is_refused(tmp_path):
    weight = normal(2**16, 4)
    path = package(tmp_path, lambda x: mb.linear(x=x, weight=weight), {"x": tensor(3, 4)})
    graph = sartor.load(path)
    program = sartor.compile(graph)
    (path / INNER / "weights/weight.bin").write_bytes(b"")
    with pytest.raises(sartor.Error, match=r"weight\.bin as it was when it was loaded"):
        sartor.compile(graph)
    assert_close(program.run({"x": X})["y0"], X @ weight.T)


def test_a_model_whose_ranks_a_run_decides_keeps_its_weights(tmp_path):
    specs = {"x": tensor(3, 4), "shape": tensor(None, dtype="int32")}
    inputs = [ct.TensorType("x", [3, 4]), ct.TensorType("shape", [ct.RangeDim(1, 4)], np.int32)]

    def build(x, shape):
        flat = mb.reshape(x=mb.reshape(x=x, shape=shape), shape=[3, 4])
        return mb.linear(x=flat, weight=WEIGHT)

    path = package(tmp_path, build, specs, inputs=inputs)
    program = sartor.compile(sartor.load(path))
    shutil.rmtree(path)
    assert_close(program.run({"x": X, "shape": np.int32([12])})["y0"], X @ WEIGHT.T)


def compiled_folder(folder, files):
    for name, content in files.items():
        (folder / "model.mlmodelc" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "model.mlmodelc" / name).write_bytes(content)
    return folder / "model.mlmodelc"


def test_a_compiled_classifier(tmp_path):
    x = np.float16([[0, 0, 0], [1, 2, 3]])
    for source in (
        compiled_folder(tmp_path, mil_texts.CLASSIFIER_FILES),
        zip_bytes(mil_texts.CLASSIFIER_FILES, zipfile.ZIP_STORED),
    ):
        program = sartor.compile(sartor.load(source))
        outputs = program.run({"x": x})
        assert_close(outputs["all"].astype(np.float16), x @ mil_texts.WEIGHTS.T + mil_texts.BIAS)
        assert [program.details("best").labels[i] for i in outputs["best"]] == ["a", "c"]
        with pytest.raises(sartor.Error, match=r"\(6\) must have size 5 at most"):
            program.run({"x": np.zeros((6, 3), np.float16)})


@pytest.mark.parametrize("change", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_compiled_text_with_blocks(change):
    program = sartor.compile(sartor.load(change(mil_texts.LOOP).encode()))
    assert_close(program.run({"x": floats(2, -3)})["y"], floats(16, 81))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-> (y);", "-> (y)", "line 14: expected"),
        ("mul(", "fancy(", 'node "product" (fancy): expected a supported op'),
        ("mul(", "slice_update(", "iOS 18"),
        ("y = x)", "y = x, z = x)", '"z"'),
        ("x = z", "x = missing", 'an earlier result, got "missing"'),
        ("[2]> product", "[3]> product", "as declared, got float32[2]"),
        ("<ios15>", "<ios99>", "ios99"),
        ("[]>(3)", "[2]>([3])", "expected 2 elements"),
    ],
)
def test_faulty_text(old, new, message):
    assert message in error_of(mil_texts.LOOP.replace(old, new).encode())


def test_every_unknown_op_is_named(model):
    def edit(operations):
        operations[-1].type, operations[-2].type = "first_fancy", "second_fancy"

    edit_specification(model, edit)
    assert all(
        part in error_of(model)
        for part in ["2 problems", "(first_fancy)", '"dense" (second_fancy)']
    )


@pytest.mark.parametrize(
    ("field", "kind"),
    [
        ("neuralNetwork", "neural network"),
        ("neuralNetworkClassifier", "neural network"),
        ("pipeline", "pipeline"),
        ("pipelineRegressor", "pipeline"),
    ],
)
def test_older_formats_are_named(field, kind, model):
    specification = ct.proto.Model_pb2.Model(specificationVersion=4)
    getattr(specification, field).SetInParent()
    (model / INNER / "model.mlmodel").write_bytes(specification.SerializeToString())
    for source in model, specification.SerializeToString():
        assert f"expected an ML Program, got a Core ML {kind}" in error_of(source)


def test_a_compiled_neural_network_is_named(tmp_path):
    assert "neural network" in error_of(compiled_folder(tmp_path, {"model.espresso.net": b"{}"}))


def test_a_missing_weight_file(model):
    (model / INNER / "weights/weight.bin").unlink()
    for source in model, zipped(model), (model / INNER / "model.mlmodel").read_bytes():
        assert 'weights "@model_path/weights/weight.bin"' in error_of(source)


@pytest.mark.parametrize("length", [0, 63, 100, 130])
def test_a_short_weight_file(model, length):
    weights = model / INNER / "weights/weight.bin"
    weights.write_bytes(weights.read_bytes()[:length])
    assert "the weight file is cut short" in error_of(model)


@pytest.mark.parametrize("offset", [0, 65, 128, 10**6, 2**63, 2**64 - 1])
def test_a_bad_blob_offset(model, offset):
    edit_blob(model, offset=offset)
    assert "the blob's offset is wrong" in error_of(model)


@pytest.mark.parametrize("way", ["parent", "absolute", "bare", "link", "manifest"])
def test_a_path_may_not_leave_the_package(model, way, tmp_path):
    """Each leads to a file that would serve."""
    outside = shutil.copytree(model / INNER, tmp_path / "outside")
    weights = outside / "weights/weight.bin"
    names = {
        "parent": "@model_path/../../../outside/weights/weight.bin",
        "absolute": f"@model_path/{weights}",
        "bare": str(weights),
    }
    if way == "manifest":
        edit_manifest(model, "../../outside/model.mlmodel")
    elif way == "link":
        (model / INNER / "weights/weight.bin").unlink()
        (model / INNER / "weights/weight.bin").symlink_to(weights)
    else:
        edit_blob(model, fileName=names[way])
    for source in [model] + [zipped(model)] * (way != "link"):
        assert "expected a file inside the model's folder" in error_of(source)


@pytest.mark.parametrize(
    "manifest", ["", "{", "[]", '{"rootModelIdentifier": "x", "itemInfoEntries": {}}']
)
def test_a_damaged_manifest(model, manifest):
    (model / "Manifest.json").write_text(manifest)
    assert '"Manifest.json": expected' in error_of(model)


def test_the_command_names_the_model_and_the_cause(model):
    specification = model / INNER / "model.mlmodel"
    specification.write_bytes(specification.read_bytes()[:-9])
    result = run_tool("sartor", "run", model, "--random")
    assert result.returncode == 1
    assert str(model) in result.stderr and "cut short" in result.stderr
