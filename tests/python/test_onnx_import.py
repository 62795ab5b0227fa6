import re

import numpy as np
import onnx
import pytest
from small_models import convolutional, convolutional_inputs, transformer, transformer_inputs
from support import assert_close, make_model, node, normal, run_onnxruntime

import sartor


def load(model):
    return sartor.load(model.SerializeToString())


def refusal(model):
    with pytest.raises(sartor.Error) as caught:
        sartor.load(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model)
    return str(caught.value)


def test_shape_chains_become_expressions():
    graph = load(transformer())
    assert graph.outputs["y"].shape == ("batch", "length", 80)
    assert graph.tensor("k").shape == ("batch", 5, 16, "length")


def test_arithmetic_on_shapes():
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape one", "width"),
        node("Div", "width two", "half"),
        node("Mod", "width two", "odd"),
        node("Unsqueeze", "odd zero", "repeats"),
        node("Tile", "zero repeats", "tiled"),
        node("Range", "one half one", "range"),
        node("Equal", "shape minus", "open"),
        node("Where", "open one shape", "target"),
        node("Expand", "two target", "twos"),
        node("Cast", "shape", "real", to=onnx.TensorProto.FLOAT),
    ]
    outputs = ["range", "twos", "real", "half", "tiled"]
    model = make_model(
        nodes, {"x": ["n", "m"]}, outputs, {"zero": [0], "one": 1, "two": 2, "minus": -1}
    )
    program = sartor.compile(load(model))
    for shape in [(3, 41), (1, 1), (0, 4)]:
        inputs = {"x": normal(*shape)}
        for actual, expected in zip(
            program.run(inputs).values(), run_onnxruntime(model, inputs), strict=True
        ):
            assert_close(actual, expected)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_automatic_padding_at_any_size(mode):
    nodes = [
        node("Conv", "x w", "c", auto_pad=mode, strides=[2, 3]),
        node("MaxPool", "c", auto_pad=mode, kernel_shape=[2, 2], strides=[2, 1]),
    ]
    model = make_model(nodes, {"x": [1, 3, "h", "w_"]}, weights={"w": normal(5, 3, 4, 3)})
    program = sartor.compile(load(model))
    for size in range(9, 15):
        inputs = {"x": normal(1, 3, size, size + 20)}
        assert_close(program.run(inputs)["y"], run_onnxruntime(model, inputs)[0], cancels=True)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_padding_and_cropping_at_any_size(mode):
    pads = {"pads": [-1, 7, 2, 3]}
    model = make_model([node("Pad", "x pads", mode=mode)], {"x": ["h", "w"]}, weights=pads)
    program = sartor.compile(load(model))
    for x in [normal(2, 1), normal(4, 3), normal(9, 40)]:
        assert_close(program.run({"x": x})["y"], np.pad(x[1:], [(0, 2), (7, 3)], mode))


def test_an_output_may_be_listed_twice():
    assert list(load(make_model([node("Relu", "x")], {"x": [2]}, ["y", "y"])).outputs) == ["y"]


def test_unnamed_sizes_are_not_taken_for_equal():
    model = make_model([node("Relu", "x")], {"x": [None, None, "?", "?"]})
    assert sartor.compile(load(model)).run({"x": normal(1, 2, 3, 4)})["y"].shape == (1, 2, 3, 4)


def test_what_cannot_be_proved_is_checked_by_the_run():
    program = sartor.compile(load(transformer()))
    with pytest.raises(sartor.Error, match=r'"add positions" \(Add\): .* got 101 and 100'):
        program.run(transformer_inputs(1, 101))
    with pytest.raises(sartor.Error, match=r'"embed" \(Gather\): index 77 is out of range .* 50'):
        program.run({"tokens": np.array([[1, 77, 2]])})
    assert np.isfinite(program.run(transformer_inputs(1, 100))["y"]).all()


def test_one_load_lists_every_unsupported_node():
    inner = onnx.helper.make_graph([node("Odd", "x", "z", name="inner")], "branch", [], [])
    nodes = [
        node("Odd", "x", "a", name="first"),
        node("Relu", "a", "b", name="fine"),
        node("Fancy", "b", "c", name="second", domain="acme"),
        node("Softmax", "x", "d", name="third", temperature=2.0),
        node("If", "x", name="fourth", then_branch=inner),
    ]
    model = make_model(nodes, {"x": [2, 2]}, opset=17)
    model.opset_import.append(onnx.helper.make_opsetid("acme", 3))
    listed = re.findall(r'node "(\w+)" \((\S+)\): .*opset (\d+)', refusal(model))
    assert listed == [
        ("first", "Odd", "17"),
        ("second", "acme.Fancy", "3"),
        ("inner", "Odd", "17"),
        ("third", "Softmax", "17"),
        ("fourth", "If", "17"),
    ]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Relu", "x", alpha=1.0)], 'attributes that are supported, got "alpha"'),
        ([node("Softmax", "x", axis=1.5)], '"axis" must be an integer'),
        ([node("Relu", "x x")], 'expected no input 1, got "x"'),
        ([node("Add", "x")], "expected input 1, got none"),
        ([node("Relu", "y")], 'an earlier result, got "y"'),
        ([node("Relu", "x"), node("Relu", "x")], 'expected a new name, got "y" again'),
        ([node("Relu", "x", "y at")], 'got also "at"'),
        ([node("Reshape", "x x")], "must be a list of integers, got float32[1, 2, 3]"),
        ([node("Cast", "x", to=onnx.TensorProto.STRING)], "got string"),
        ([node("Relu", "x", "z")], 'output "y"'),
    ],
)
def test_bad_nodes(nodes, message):
    assert message in refusal(make_model(nodes, {"x": [1, 2, 3], "sizes": ([2], "int64")}))


def test_unknown_opsets():
    assert "at most, got 99" in refusal(make_model([node("Relu", "x")], {"x": [1]}, opset=99))
    assert "at opset 6" in refusal(make_model([node("Add", "x x")], {"x": [1]}, opset=6))


def test_weights_that_disagree_with_their_shape():
    model = make_model([node("Add", "x w")], {"x": [3]}, weights={"w": normal(3)})
    model.graph.initializer[0].raw_data = b"1234"
    assert 'initializer "w": expected 12 bytes for float32[3], got 4' in refusal(model)


def test_every_truncation_is_refused():
    data = make_model(
        [node("Add", "x w")], {"x": [3]}, weights={"w": normal(3)}
    ).SerializeToString()
    assert all("expected" in refusal(data[:length]) for length in range(len(data)))


def test_damaged_bytes_load_or_are_refused():
    model = transformer()
    for weight in model.graph.initializer:
        if len(weight.raw_data) > 100:
            weight.CopyFrom(onnx.numpy_helper.from_array(normal(16, 16), weight.name))
    data = np.frombuffer(model.SerializeToString(), np.uint8)
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(2000):
        damaged = data.copy()
        damaged[random.integers(1500)] = random.integers(256)
        try:
            sartor.load(damaged.tobytes())
        except sartor.Error:
            refused += 1
    assert 0 < refused < 2000


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "model" / "net.onnx"
    path.parent.mkdir()
    model = convolutional()
    inputs = convolutional_inputs(1, 9, 9)
    (expected,) = run_onnxruntime(model, inputs)
    onnx.save(model, path, save_as_external_data=True, location="net.data")
    return path, inputs, expected


def test_external_data(external, tmp_path):
    path, inputs, expected = external
    # As a download cache lays files out: both are links into a folder of blobs.
    (tmp_path / "snapshot").mkdir()
    for name in ["net.onnx", "net.data"]:
        (tmp_path / "snapshot" / name).symlink_to(path.with_name(name))
    programs = [sartor.compile(sartor.load(p)) for p in [path, tmp_path / "snapshot/net.onnx"]]
    path.with_name("net.data").write_bytes(b"")
    for program in programs:
        assert_close(program.run(inputs)["y"], expected, 1e-5, cancels=True)


def test_missing_external_data(external):
    path = external[0]
    assert "expected the model as a path" in refusal(path.read_bytes())
    path.with_name("net.data").write_bytes(b"short")
    assert re.search(r'"net.data": expected a file of at least \d+ bytes, got 5', refusal(path))
    path.with_name("net.data").unlink()
    assert "No such file" in refusal(path)


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_stays_in_the_models_folder(external, tmp_path, way):
    path = external[0]
    outside = path.with_name("net.data").rename(tmp_path / "outside")
    path.with_name("link").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for weight in model.graph.initializer:
        for entry in weight.external_data:
            if entry.key == "location":
                entry.value = {"parent": "../outside", "absolute": str(outside), "link": "link"}[
                    way
                ]
    path.write_bytes(model.SerializeToString())
    assert "expected a file inside the model's folder" in refusal(path)
