"""`export --to mlir`, and loading what it wrote."""

import json
import shutil

import numpy as np
import onnx
import pytest
from array_formats import safetensors_bytes
from awkward_graphs import GRAPHS, stateful
from harness import case_graph
from onnx_suites import assert_same, importable_node_cases, interpreted_outputs
from op_cases import CASES
from small_models import MODELS
from support import assert_close, make_model, node, normal, run_tool

import sartor as s


def reloaded(graph, folder, **options):
    s.export_graph(graph, "mlir", folder / "model.mlir", **options)
    return s.load(folder / "model.mlir")


def interpreted(graph, inputs):
    return s.compile(graph, device="reference").run(inputs)


def assert_identical(actual, expected):
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape)
        assert actual[name].tobytes() == wanted.tobytes()


@pytest.fixture
def saved(tmp_path):
    reloaded(s.load(MODELS["transformer"][0]().SerializeToString()), tmp_path)
    return tmp_path / "model.mlir"


@pytest.mark.parametrize("part", range(4))
def test_every_op_gives_the_same_bits(part, tmp_path):
    for case in CASES[part::4]:
        graph = case_graph(case, symbolic=True)
        inputs = {f"x{i}": array for i, array in enumerate(case.arrays)}
        assert_identical(interpreted(reloaded(graph, tmp_path), inputs), interpreted(graph, inputs))


def test_onnxs_node_cases_give_the_same_results(tmp_path):
    count = 0
    for _, graph, inputs in importable_node_cases():
        actual = interpreted_outputs(reloaded(graph, tmp_path, inputs=inputs), inputs)
        assert_same(actual, interpreted_outputs(graph, inputs), 0, 0)
        count += 1
    assert count > 1600


@pytest.mark.parametrize("name", MODELS)
def test_a_model_keeps_its_symbols_names_and_bits(name, tmp_path):
    create, make_inputs, shapes = MODELS[name]
    graph = s.load(create().SerializeToString())
    again = reloaded(graph, tmp_path)
    assert (again.inputs, again.outputs) == (graph.inputs, graph.outputs)
    for each in (graph, again):
        each.output("inner", each.tensor({"transformer": "scaled", "convolutional": "r1"}[name]))
    programs = s.compile(again), s.compile(graph)
    for shape in shapes:
        inputs = make_inputs(*shape)
        assert_identical(*(program.run(inputs) for program in programs))


def test_saving_again_changes_nothing(saved):
    first = saved.read_text()
    reloaded(s.load(saved), saved.parent)  # Over the weights that it has mapped.
    assert saved.read_text() == first


def test_errors_still_name_the_source_node(saved):
    with pytest.raises(s.Error, match=r'node "embed" \(Gather\).*index 50'):
        s.compile(s.load(saved)).run({"tokens": [[50]]})


@pytest.mark.parametrize("make", GRAPHS)
def test_awkward_graphs(make, tmp_path):
    graph, inputs, expected = make()
    actual = s.compile(reloaded(graph, tmp_path)).run(inputs)
    assert_identical(actual, s.compile(graph).run(inputs))
    for name, wanted in expected.items():
        assert_close(actual[name], wanted)


def test_functions_variables_and_defaults(tmp_path):
    trained = s.compile(stateful())
    trained.run({})
    program = s.compile(reloaded(stateful(), tmp_path, variables=trained.variables))
    assert program.run({"x": np.float32([1, 1, 2])})["y"][0] == 7
    assert program.run({}, "read")["doubled"][0] == 14
    only = s.compile(reloaded(stateful(), tmp_path, function="read"))
    assert list(only.functions) == ["main"] and list(only.outputs) == ["doubled"]


def test_unknown_ranks_and_containers(tmp_path):
    g = s.Graph()
    g.output("y", s.relu(g.input("x", None)))
    g.output("rows", s.list_push(g.input("rows", [-1], container="list"), g.constant([1.0])))
    g.output("nothing", g.empty_optional("int8", of_list=True))
    again = reloaded(g, tmp_path)
    assert (again.inputs, again.outputs) == (g.inputs, g.outputs)
    outputs = s.compile(again).run({"x": np.float32([[-1]]), "rows": []})
    assert outputs == {"y": [[0]], "rows": [[1]], "nothing": None}


def test_a_model_whose_inputs_decide_an_axis_asks_for_them(tmp_path):
    model = make_model([node("ReduceSum", "x axes")], {"x": ["n", 3], "axes": ([1], "int64")})
    graph = s.load(model.SerializeToString())
    with pytest.raises(s.Error, match='the value of the input "axes": pin'):
        reloaded(graph, tmp_path)
    assert not list(tmp_path.iterdir())
    pinned = reloaded(graph, tmp_path, constants={"axes": [1]}, dims={"n": 2})
    assert str(pinned.outputs["y"]) == "float32[2, 1]"
    by_example = reloaded(graph, tmp_path, inputs={"x": normal(2, 3), "axes": [0]})
    assert list(by_example.inputs) == ["x"]
    assert interpreted(by_example, {"x": normal(5, 3)})["y"].shape == (1, 3)


def test_an_export_by_example_refuses_the_sizes_that_it_does_not_serve(tmp_path):
    graph = s.load(make_model([node("Squeeze", "x")], {"x": None}).SerializeToString())
    saved = reloaded(graph, tmp_path, inputs={"x": normal(1, 3)})
    assert interpreted(saved, {"x": normal(1, 7)})["y"].shape == (7,)
    for shape in [(2, 3), (1, 1)]:
        with pytest.raises(s.Error, match="must be"):
            interpreted(saved, {"x": normal(*shape)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "tflite"}, "the format must be one of"),
        ({"function": "other"}, 'unknown function "other"'),
        ({"dims": {"m": 1}}, 'unknown symbol "m"'),
        ({"variables": {"other": 1}}, r'the variables: expected one of the names \["total"\]'),
        ({"variables": {"total": normal(3)}}, r"must be float32\[100\], got float32\[3\]"),
        ({"path": "absent/model.mlir"}, "cannot write the file"),
        ({"path": "model.safetensors"}, "expected a .mlir file"),
    ],
)
def test_bad_options(options, message, tmp_path):
    options = {"to": "mlir", "path": "model.mlir"} | options
    with pytest.raises(s.Error, match=message):
        s.export_graph(stateful(), **options | {"path": tmp_path / options["path"]})
    assert not list(tmp_path.iterdir())


def test_the_users_own_weights_are_not_overwritten(tmp_path):
    content = safetensors_bytes({"w": normal(3)})
    (tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(s.Error, match=r"model\.safetensors: .* another one, which is kept"):
        reloaded(stateful(), tmp_path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]


def test_either_file_may_be_renamed_but_the_weights_must_be_its_own(saved):
    weights, other = saved.with_suffix(".safetensors"), saved.with_name("other.mlir")
    shutil.copy(saved, other)
    assert s.load(other).outputs
    content = bytearray(weights.read_bytes())
    weights.rename(other.with_suffix(".safetensors"))
    assert s.load(other).outputs
    with pytest.raises(s.Error, match=r"model\.safetensors: expected a readable file"):
        s.load(saved)
    content[-1] ^= 1
    weights.write_bytes(content)
    with pytest.raises(s.Error, match=r"model\.safetensors: the weights are damaged"):
        s.load(saved)
    with pytest.raises(s.Error, match="expected the graph as a path"):
        s.load(saved.read_bytes())


def test_text_that_an_editor_saved(saved):
    saved.write_bytes(b"\xef\xbb\xbf\r\n" + saved.read_bytes().replace(b"\n", b"\r\n") + b"// end")
    assert list(s.load(saved).outputs) == ["y"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version 1", "version 3", "newer than this release.*2 at most, got 3"),
        ("// Sartor", "// Other", "expected a saved graph, which starts with"),
        ('"sartor.erf"', '"sartor.nothing"', 'expected a public op, got "sartor.nothing"'),
        ('"sartor.erf"(', '"sartor.erf"((', r"line \d+: expected"),
        (
            '"sartor.erf"',
            '"sartor.fourier_rows"',
            'expected a public op, got "sartor.fourier_rows"',
        ),
        ('"sartor.erf"', '"sartor.logical_not"', r"\(Erf\).*got float32"),
        ("axis = 0 : i64", "axes = 0 : i64", 'expected an attribute of take, got "axes"'),
        ("axis = 0 : i64", "axis = 9 : i64", "the axis must be from"),
        ('value = "words"', 'value = "other"', 'expected a weight "other"'),
        ('value = "words"', "value = dense<0.0> : tensor<9999999999xf32>", "up to 64 elements"),
        ('value = "words"', "value = " + '["]",' * 99999, "may nest 640 deep"),
        ('value = "words"', "value = affine_map<(i) -> (" + "-" * 999999 + "i)>", "an affine map"),
        ("version 1\n", "version 1\n#a = [1]\n", "got an alias"),
        ('"sartor.yield"', '"sartor.output"', "ends in sartor.yield"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_text_is_refused(saved, old, new, message):
    assert old in saved.read_text()
    saved.write_text(saved.read_text().replace(old, new, 1))
    with pytest.raises(s.Error, match=f"model.mlir: .*{message}"):
        s.load(saved)


def test_mangled_text_loads_or_is_refused(tmp_path):
    s.export_graph(GRAPHS[1]()[0], "mlir", tmp_path / "model.mlir")
    first, text = (tmp_path / "model.mlir").read_text().split("\n", 1)
    random, words, lines = np.random.default_rng(0), text.split(" "), text.split("\n")
    refused = 0
    for turn in range(3000):
        parts, separator = (list(words), " ") if turn % 2 else (list(lines), "\n")
        target, source = random.integers(len(parts), size=2)
        parts[target] = parts[source] if turn % 3 else ""
        try:
            s.load(f"{first}\n{separator.join(parts)}".encode())
        except s.Error:
            refused += 1
    assert 2000 < refused < 3000


def test_the_command_exports_and_runs_a_saved_graph(tmp_path):
    onnx.save(MODELS["transformer"][0](), tmp_path / "model.onnx")
    flags = ["--to", "mlir", "-o", tmp_path / "saved.mlir", "--dim", "batch=2", "--json"]
    report = json.loads(run_tool("sartor", "export", tmp_path / "model.onnx", *flags).stdout)
    assert report["files"] == [str(tmp_path / f"saved.{kind}") for kind in ["mlir", "safetensors"]]
    saved = run_tool("sartor", "run", tmp_path / "saved.mlir", "--random")
    source = run_tool("sartor", "run", tmp_path / "model.onnx", "--random", "--dim", "batch=2")
    assert saved.stdout == source.stdout != ""
