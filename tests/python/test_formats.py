"""The files of each format version, which every later release must open. Never make them again."""

import pickle
import re
import shutil

import numpy as np
import pytest
from array_formats import weights_checksum
from package_files import checksum
from support import ROOT, assert_close, run_emulated

import sartor as s

FORMATS = ROOT / "tests/formats"
WEIGHTS = (np.arange(80, dtype=np.float32).reshape(4, 20) % 7 - 3) / 4
X = np.float32([[1, 0, -2, 3.5], [0.25, 4, 0, -1], [2, 2, -3, 0]])


def versions_with(name):
    """Packages and saved graphs are numbered apart, so a version's folder may lack either."""
    folders = sorted(path.parent for path in FORMATS.glob(f"*/{name}"))
    assert folders
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: folder.name)


def stacked(x):
    hidden = np.maximum(x @ WEIGHTS, 0) * (2 if x.sum() > 0 else -2)
    return np.stack([hidden, hidden + 1])


def check_program(program):
    for x in (X, -X[:2]):
        outputs = program.run({"x": x, "index": -1})
        assert_close(outputs["stacked"], stacked(x))
        assert_close(outputs["picked"], np.sort(np.fmod(x, np.float32(0.75)))[:, -1])
        assert_close(outputs["places"], np.nonzero(x)[0])
    with pytest.raises(s.Error, match=r"\(take\): index 4 is out of range"):
        program.run({"x": X, "index": 4})
    assert_close(program.run({}, "read")["grown"], np.exp(np.float64(7)))


@versions_with("package.sartor")
def test_the_package(folder, tmp_path):
    package = folder / "package.sartor"
    check_program(s.load_program(package, threads=2))
    assert package.read_bytes()[-8:] == checksum(package.read_bytes()[:-8])
    shutil.copy(package, tmp_path / "model.sartor")
    assert_close(run_emulated(tmp_path, {"x": X, "index": np.int64(0)}), stacked(X))


@versions_with("package.sartor")
def test_a_package_can_be_mapped_and_saved_again(folder, tmp_path):
    s.load_program(folder / "package.sartor", map_file=True).save(tmp_path / "again.sartor")
    check_program(s.load_program(tmp_path / "again.sartor"))


def test_the_weight_that_two_functions_of_version_2_share():
    program = s.load_program(FORMATS / "v2/package.sartor")
    x, weights = np.tile(X, 4), np.tile(WEIGHTS, (4, 3))
    assert_close(program.run({"x": x}, "wide")["y"], x @ weights)
    assert_close(program.run({"x": x}, "rectified")["y"], np.maximum(x @ weights, 0))


@versions_with("program.pickle")
def test_the_pickle(folder):
    program = pickle.loads((folder / "program.pickle").read_bytes())
    assert_close(program.run({"x": X})["y"], X + 1)


@versions_with("graph.mlir")
def test_the_saved_graph(folder):
    check_program(s.compile(s.load(folder / "graph.mlir")))
    digest = weights_checksum({"constant_0": WEIGHTS})
    assert f'weights_checksum = "{digest}"' in (folder / "graph.mlir").read_text()


@versions_with("packed.mlir")
def test_the_saved_graph_with_packed_weights(folder):
    y = s.compile(s.load(folder / "packed.mlir")).run({"x": X})["y"]
    assert_close(y, X @ WEIGHTS)


@versions_with("every_op.mlir")
def test_every_op_of_the_version_still_gives_its_types(folder):
    graph = s.load(folder / "every_op.mlir")
    pattern = r'"sartor.output".*function = "(\w+)", name = "(\w+)".*tensor<"(.*?)">'
    outputs = re.findall(pattern, (folder / "every_op.mlir").read_text())
    for function, name, stated in outputs:
        actual = str(graph.function(function).outputs[name])
        assert re.sub(r"\?s?\d+", "?", actual) == re.sub(r"\?s?\d+", "?", stated)
    assert len(outputs) > 250
