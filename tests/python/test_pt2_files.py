"""The .pt2 reader, on small archives that hold PyTorch's own results."""

import functools
import json
import pickle

import numpy as np
import pytest
from array_formats import zip_bytes
from pt2_files import FOLDER, archive_files, changed, check_runs, fixture, stored_runs
from support import normal, run_tool

import sartor

RULES = sorted(path.stem for path in FOLDER.glob("rules_*.pt2"))
MODULES = sorted({path.stem for path in FOLDER.glob("*.pt2")}.difference(RULES))
WEIGHTS = "data/weights/model_weights_config.json"


def program_of(name):
    return sartor.compile(sartor.load(fixture(name)))


def run(program, *inputs):
    return program.run(dict(zip(program.inputs, inputs, strict=True)))


def nodes(program):
    return program["graph_module"]["graph"]["nodes"]


def node(program, op):
    return next(entry for entry in nodes(program) if f".{op}." in entry["target"])


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("name", MODULES)
def test_a_modules_runs_match_pytorch(name, device):
    content = fixture(name)
    check_runs(content, sartor.compile(sartor.load(content), device=device))


@pytest.mark.parametrize("name", RULES)
def test_the_rules_match_pytorch(name):
    ((inputs, expected),) = stored_runs(fixture(name))
    outputs = run(program_of(name), *inputs)
    # A call that writes to its input adds an output after the others.
    for (port, actual), wanted in zip(outputs.items(), expected, strict=False):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), port
        # As in tests/torch: a sum's error goes with its terms, for which the largest result stands.
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=4) if wanted.dtype != bool else 0
        np.testing.assert_allclose(actual, wanted, 1e-4, 4e-6 * largest, err_msg=port)
    assert len(outputs) >= len(expected) > 0


def test_the_archives_reach_nearly_all_rules():
    """The others give random or uninitialised values, or only tracing calls them."""
    programs = [json.loads(archive_files(fixture(name))["models/model.json"]) for name in RULES]
    reached = {entry["target"].split(".")[1].rstrip("_") for p in programs for entry in nodes(p)}
    ops = {op.split(".")[1].rstrip("_") for op in sartor._native.aten_ops()}
    assert len(ops & reached) > 0.9 * len(ops)


@pytest.mark.parametrize("name", ["decoder", "counter", "control"])
def test_a_program_survives_a_saved_graph(name, tmp_path):
    sartor.export_graph(sartor.load(fixture(name)), "mlir", tmp_path / "graph.mlir")
    check_runs(fixture(name), sartor.compile(sartor.load(tmp_path / "graph.mlir")))


def test_ports_and_weights_have_the_modules_names():
    graph = sartor.load(FOLDER / "decoder.pt2")
    assert list(graph.inputs) == ["ids"]
    assert list(graph.outputs) == ["logits", "states_0", "states_2"]
    assert {"qkv.weight", "norm.bias", "gain", "positions"} <= set(graph.weights)
    assert list(sartor.load(fixture("input_write")).outputs) == ["output", "inputs_0_updated"]


def test_tied_weights_become_one_variable():
    graph = sartor.load(fixture("decoder"))
    graph.make_variable("head.weight")
    graph.make_variable("embedding.weight")
    assert list(graph.variables) == ["head.weight"]


@pytest.mark.parametrize("name", ["counter", "counter_functional"])
def test_written_buffers_are_variables(name):
    program = program_of(name)
    run(program, np.ones((2, 2), np.float32))
    assert program.variable("steps") == 6
    assert program.variable("cache")[:, 0].tolist() == [1, 2, 2, 1]


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("guard", [normal(5, 2)], r"exported for inputs with .*% 3\) == 1"),
        ("scan", [normal(51, 2)], r"\(51\) must be at most 50"),
        ("sizes", [normal(3, 2), normal(6), np.array(1)], "of 4 or more, got 3"),
        ("sizes", [normal(5, 2), normal(8), np.array(1)], r"\(8\) must be 10"),
        ("computed_size", [normal(4, 2), np.array(5)], "assertion"),
    ],
)
def test_a_run_outside_what_was_traced_fails(name, inputs, message):
    with pytest.raises(sartor.Error, match=message):
        run(program_of(name), *inputs)


@pytest.mark.parametrize(
    ("guard", "allowed"),
    [
        ("2 <= N < 5 and N != 3", [2, 4]),
        ("not N // 2 == 1 or -N + 2**2*1 > 1", [1, 2, 4, 5, 6]),
        ("max(1, N - 3) == (1 if N < 3 else 2)", [1, 2, 5]),
        ("math.trunc(0.5*float(N)) != 1", [1, 4, 5, 6]),
        ("(N + 1) / 2 >= 2.5", [4, 5, 6]),
    ],
)
def test_guards_follow_pythons_rules(guard, allowed):
    text = guard.replace("N", "L['inputs'][0].size()[0]")
    program = sartor.compile(sartor.load(changed("guard", lambda p: p.update(guards_code=[text]))))
    for size in range(1, 7):
        if size in allowed:
            run(program, normal(size, 2))
        else:
            with pytest.raises(sartor.Error, match="exported for inputs with"):
                run(program, normal(size, 2))


def test_all_unsupported_ops_are_listed_with_their_lines():
    def rename(program):
        node(program, "conv2d")["target"] = "torch.ops.mine.first.default"
        node(program, "linear")["inputs"].append({"name": "novel", "arg": {"as_int": 1}})

    with pytest.raises(sartor.Error) as caught:
        sartor.load(changed("classifier", rename))
    first, second = str(caught.value).splitlines()[1:]
    assert first.strip().startswith("programs.py:")
    assert 'node "conv2d" (mine.first.default): expected a supported op' in first
    assert second.endswith('expected only arguments that are supported, got "novel"')


def test_a_written_buffer_may_not_overlap_another():
    def overlap(index):
        index["config"]["steps"]["path_name"] = index["config"]["cache"]["path_name"]

    with pytest.raises(
        sartor.Error, match=r'"cache", which the model writes to.* overlaps "steps"'
    ):
        sartor.load(changed("counter", overlap, WEIGHTS))


def weight_meta(index):
    return index["config"]["features.0.weight"]["tensor_meta"]


def older_layout(files):
    del files[WEIGHTS]
    files["data/weights/model.pt"] = pickle.dumps({})


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (WEIGHTS, lambda i: i["config"]["features.0.bias"].update(use_pickle=True), "a pickled"),
        (WEIGHTS, lambda i: i["config"].pop("features.0.bias"), "in the archive's index"),
        (WEIGHTS, lambda i: weight_meta(i).update(storage_offset={"as_int": 1}), "436 bytes"),
        (WEIGHTS, lambda i: weight_meta(i)["strides"][0].update(as_int=-27), "0 or more"),
        (WEIGHTS, lambda i: weight_meta(i)["strides"][0].update(as_int=2**62), "64 bits"),
        (WEIGHTS, lambda i: weight_meta(i).update(dtype=1e300), "expected an integer"),
        (WEIGHTS, lambda i: weight_meta(i).update(dtype=11), "got complex128"),
        (None, older_layout, "pickled ones; load it with torch.export.load"),
        (None, lambda files: files.update(byteorder="big"), "little-endian"),
        (None, lambda files: files.pop("models/model.json"), "AOTInductor"),
        (None, lambda files: files.pop("data/weights/weight_0"), '"data/weights/weight_0"'),
        (None, lambda files: files.update({"models/model.json": "{"}), "JSON as torch.export"),
        ("models/model.json", lambda p: p["schema_version"].update(major=9), "version 8 .* got 9"),
        ("models/model.json", lambda p: nodes(p).reverse(), "an earlier result"),
        ("models/model.json", lambda p: p.update(guards_code=["(" * 9999]), "deeply nested"),
        ("models/model.json", lambda p: p.update(guards_code=["L['z'] > 1"]), "an argument"),
    ],
)
def test_a_faulty_archive_is_refused(file, change, message):
    with pytest.raises(sartor.Error, match=message):
        sartor.load(changed("classifier", change, file))


@pytest.mark.parametrize("entry", ["model/data.pkl", "model/constants.pkl"])
def test_other_pytorch_files_get_the_line_that_exports_them(entry):
    with pytest.raises(sartor.Error, match=r"torch\.export\.save\(torch\.export\.export\("):
        sartor.load(zip_bytes({entry: pickle.dumps({})}))


def test_the_commands_read_an_archive(tmp_path):
    model, package = FOLDER / "counter.pt2", tmp_path / "counter.sartor"
    sartor_tool = functools.partial(run_tool, "sartor")
    assert "output_1" in sartor_tool("run", model, "--random").stdout
    assert sartor_tool("inspect", model).returncode == 0
    assert sartor_tool("compile", model, "-o", package).returncode == 0
    check_runs(fixture("counter"), sartor.load_program(package))
