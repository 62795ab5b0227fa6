"""A program keeps its weights whatever happens to a file. A graph keeps them, or raises."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from array_formats import npy_bytes, safetensors_bytes
from onnx import helper, numpy_helper
from support import assert_close, make_model, node, normal, run_tool

import sartor

# 2 MiB, since a file of under 1 MiB is read, not mapped.
W, X = normal(512, 1024), normal(2, 512)
CHANGED = "as it was when it was loaded, got a file that has changed since; load it again"


def overwrite(path):
    """As `cp` does, with a file of the same size and other weights."""
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 8192] = bytes(8192)
    path.write_bytes(content)


def overwrite_keeping_times(path):
    before = path.stat()
    overwrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rename_and_truncate(path):
    os.truncate(path.rename(path.with_name("moved")), 0)


def replace(path):
    path.with_name("new").write_bytes(b"other")
    path.with_name("new").replace(path)


WRITES = {
    "overwrite": overwrite,
    "overwrite_keeping_times": overwrite_keeping_times,
    "truncate": lambda path: os.truncate(path, 0),
    "rename_and_truncate": rename_and_truncate,
}
HARMLESS = {"delete": Path.unlink, "replace": replace, "chmod": lambda path: path.chmod(0o400)}
each_write = pytest.mark.parametrize("change", WRITES.values(), ids=WRITES)


def product():
    return make_model([node("MatMul", "x w")], {"x": [2, 512]}, weights={"w": W})


# Each of these gives a graph of `X @ W`, and the file that holds `W`.


def from_onnx(folder, model=None):
    onnx.save(model or product(), folder / "model.onnx")
    return sartor.load(folder / "model.onnx"), folder / "model.onnx"


def from_external_data(folder, model=None):
    options = {"save_as_external_data": True, "location": "data", "convert_attribute": True}
    onnx.save(model or product(), folder / "model.onnx", **options)
    return sartor.load(folder / "model.onnx"), folder / "data"


def exported(folder, to, name):
    files = sartor.export_graph(sartor.load(product().SerializeToString()), to, folder / name)
    return sartor.load(files[0]), files[-1]


def from_constant(path, content):
    path.write_bytes(content)
    graph = sartor.Graph()
    graph.output("y", graph.input("x", [2, 512]) @ graph.load_constant(path))
    return graph, path


MAPPED = {
    "onnx": from_onnx,
    "external_data": from_external_data,
    "saved_graph": lambda folder: exported(folder, "mlir", "model.mlir"),
    "constant": lambda folder: from_constant(folder / "w", npy_bytes(W)),
}
each_mapped = pytest.mark.parametrize("load", MAPPED.values(), ids=MAPPED)


def check(program, **inputs):
    (y,) = program.run({"x": X} | inputs).values()
    assert_close(y.reshape(2, 1024), X @ W, 1e-5, cancels=True)


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@each_mapped
@each_write
def test_a_graph_refuses_a_file_that_was_written_into(load, change, tmp_path):
    graph, file = load(tmp_path)
    program = sartor.compile(graph)
    assert is_mapped(file)
    change(file)
    with pytest.raises(sartor.Error, match=f"{file.name} {CHANGED}"):
        sartor.compile(graph)
    check(program)


@each_mapped
@pytest.mark.parametrize("change", HARMLESS.values(), ids=HARMLESS)
def test_a_graph_outlives_the_name_of_its_file(load, change, tmp_path):
    graph, file = load(tmp_path)
    change(file)
    check(sartor.compile(graph))


@each_write
def test_a_small_file_and_a_tosa_file_may_change(change, tmp_path):
    small = make_model([node("MatMul", "x w")], {"x": [2, 512]}, weights={"w": W[:, :64]})
    graph, file = from_onnx(tmp_path, small)
    change(file)
    assert_close(sartor.compile(graph).run({"x": X})["y"], X @ W[:, :64], 1e-5, cancels=True)
    graph, file = exported(tmp_path, "tosa", "model.tosa")
    change(file)
    check(sartor.compile(graph))


def test_a_write_through_another_mapping_is_found(tmp_path):
    """Only the first write to a page moves the file's timestamps."""
    np.save(tmp_path / "w.npy", W)
    writer = np.load(tmp_path / "w.npy", "r+")
    writer[0, 0] = 1
    graph = sartor.Graph()
    graph.output("y", graph.load_constant(tmp_path / "w.npy"))
    writer[0, 0] = 2
    with pytest.raises(sartor.Error, match=CHANGED):
        sartor.compile(graph)


USES = {
    "export": lambda graph, folder: sartor.export_graph(graph, "onnx", folder / "out.onnx"),
    "save": lambda graph, folder: sartor.export_graph(graph, "mlir", folder / "out.mlir"),
    "tosa": lambda graph, folder: sartor.export_graph(graph, "tosa", folder / "out.tosa"),
    "check": lambda graph, _: sartor.check_graph(graph),
    "partition": lambda graph, _: sartor.partition_graph(graph),
    "quantize": lambda graph, _: sartor.quantize_graph(graph, "int8-weights"),
    "reference": lambda graph, _: sartor.compile(graph, device="reference"),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_each_reader_of_weights_refuses_a_changed_file(use, tmp_path):
    graph, file = from_onnx(tmp_path)
    overwrite(file)
    with pytest.raises(sartor.Error, match=CHANGED):
        use(graph, tmp_path)
    assert list(tmp_path.iterdir()) == [file]
    assert sartor.load(file).outputs.keys() == {"y"}


def test_a_file_that_is_truncated_during_an_export(tmp_path):
    """The export waits on a full FIFO, whose reader first truncates the weights."""
    graph, file = from_onnx(tmp_path)
    os.mkfifo(tmp_path / "constants.safetensors")
    script = 'exec 3<"$1" && truncate -s 0 "$2" && cat <&3 >/dev/null'
    reader = subprocess.Popen(["sh", "-c", script, "sh", tmp_path / "constants.safetensors", file])
    with pytest.raises(sartor.Error, match=CHANGED):
        sartor.export_graph(graph, "cpp", tmp_path)
    assert reader.wait() == 0
    assert not (tmp_path / "graph.cpp").exists()


def test_other_bus_errors_still_end_the_process(tmp_path):
    _, file = from_onnx(tmp_path)
    script = (
        "import mmap, os, sys, sartor\n"
        "graph = sartor.load(sys.argv[1])\n"
        "own = mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0)\n"
        "os.truncate(sys.argv[1], 0)\n"
        "own[5000]"
    )
    result = subprocess.run([sys.executable, "-c", script, file], capture_output=True, timeout=60)
    assert result.returncode == -signal.SIGBUS or b"AddressSanitizer: BUS" in result.stderr


@each_write
def test_the_interpreter_and_variables_keep_their_weights(change, tmp_path):
    graph, file = from_onnx(tmp_path)
    interpreted = sartor.compile(graph, device="reference")
    graph = sartor.load(file)
    graph.make_variable("w")
    with_variable = sartor.compile(graph)
    change(file)
    check(interpreted)
    check(with_variable)


@each_write
def test_a_later_variant_has_the_weights_that_were_compiled(change, tmp_path):
    nodes = [node("MatMul", "x w", "p"), node("Mul", "p scale")]
    weights = {"w": W, "scale": np.float32(2)}
    graph, file = from_onnx(
        tmp_path, make_model(nodes, {"x": [2, 512], "scale": []}, weights=weights)
    )
    program = sartor.compile(graph)
    change(file)
    check(program, scale=1.0)


@pytest.mark.parametrize("load", [from_onnx, from_external_data])
@pytest.mark.parametrize("change", [overwrite, rename_and_truncate, replace])
def test_a_model_whose_ranks_a_run_decides(load, change, tmp_path):
    """Its import stops at the first node, before the branch that holds the weights."""
    branch = helper.make_graph(
        [node("Constant", "", "w", value=numpy_helper.from_array(W)), node("MatMul", "r w", "p")],
        "branch",
        [],
        [onnx.ValueInfoProto(name="p")],
    )
    nodes = [node("Identity", "x", "r"), node("If", "c", then_branch=branch, else_branch=branch)]
    graph, file = load(tmp_path, make_model(nodes, {"x": None, "c": ([], "bool")}))
    change(file)
    check(sartor.compile(graph), c=True)


@pytest.fixture
def package(tmp_path):
    graph, _ = from_onnx(tmp_path)
    graph.function("read").output("w", sartor.identity(graph.variable("copy", W)))
    sartor.compile(graph).save(tmp_path / "live.sartor")
    return tmp_path / "live.sartor"


@each_write
def test_a_loaded_program_and_its_pickle_keep_their_weights(package, change):
    program = sartor.load_program(package)
    change(package)
    for each in program, pickle.loads(pickle.dumps(program)):
        check(each)
        assert_close(each.variable("copy"), W, 0)


@each_write
def test_a_program_outlives_its_cache_entry(change, tmp_path, monkeypatch):
    monkeypatch.delenv("SARTOR_CACHE_MB")
    monkeypatch.setenv("SARTOR_CACHE_DIR", str(tmp_path / "cache"))
    graph, _ = from_onnx(tmp_path)
    sartor.compile(graph)
    program = sartor.compile(graph)
    (entry,) = (tmp_path / "cache").glob("*.sartor")
    change(entry)
    check(program)


def test_mapping_a_package_is_an_option(package):
    read = sartor.load_program(package)
    assert not is_mapped(package)
    mapped = sartor.load_program(package, map_file=True)
    assert is_mapped(package)
    read.save(package)
    check(mapped)
    for command in ["sartor-run"], ["sartor", "run"]:
        assert run_tool(*command, package, "--random", "--map-file").returncode == 0
    with pytest.raises(sartor.Error, match="expected a path with `map_file`, got bytes"):
        sartor.load_program(package.read_bytes(), map_file=True)


def test_a_checkpoint_may_change_once_it_is_loaded(package, tmp_path):
    program = sartor.load_program(package)
    (tmp_path / "step").write_bytes(safetensors_bytes({"copy": W + 1}))
    sartor.load_checkpoint(program, tmp_path / "step")
    os.truncate(tmp_path / "step", 0)
    assert_close(program.variable("copy"), W + 1, 0)
