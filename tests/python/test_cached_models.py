"""A model that the compile cache knows is not imported, and a changed one never hits."""

import gc
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from mil_programs import mb, package, tensor
from support import assert_close, make_model, node, normal

import sartor

# 2 MiB, since a file of under 1 MiB is read, not mapped.
W, X = normal(512, 1024), normal(2, 512)
CHANGED = "as it was when it was loaded, got a file that has changed since; load it again"
HIT = {"cache-read", "cache-write", "load-executable", "hash-files"}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("SARTOR_CACHE_MB")
    monkeypatch.setenv("SARTOR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def product(w=W, x=("n", 512)):
    return make_model([node("MatMul", "x w")], {"x": x and list(x)}, weights={"w": w})


# Each of these writes a model of `x @ w` into a new folder, and gives its path.


def as_onnx(folder, w=W, model=None, **options):
    folder.mkdir()
    onnx.save(model or product(w), folder / "model.onnx", **options)
    return folder / "model.onnx"


def as_external_data(folder, w=W):
    return as_onnx(folder, w, save_as_external_data=True, location="data")


def as_saved_graph(folder, w=W):
    folder.mkdir()
    graph = sartor.load(product(w).SerializeToString())
    return sartor.export_graph(graph, "mlir", folder / "model.mlir")[0]


def as_tosa(folder, w=W):
    folder.mkdir()
    graph = sartor.load(product(w, (2, 512)).SerializeToString())
    return sartor.export_graph(graph, "tosa", folder / "model.tosa")[0]


def as_package(folder, w=W):
    folder.mkdir()
    return package(folder, lambda x: mb.matmul(x=x, y=w), {"x": tensor(2, 512)})


FORMATS = [as_onnx, as_external_data, as_saved_graph, as_tosa, as_package]


def check(source, w=W, **options):
    graph = source if isinstance(source, sartor.Graph) else sartor.load(source)
    check_program(sartor.compile(graph, **options), w)


def check_program(program, w=W, **inputs):
    y = next(iter(program.run({"x": X} | inputs).values()))
    assert_close(y.reshape(2, -1), X @ w, 1e-5, cancels=True)


def phases(model, *flags):
    """Of a load in another process. `bin/sartor` is another build, with entries of its own."""
    command = [sys.executable, "-m", "sartor", "bench", model, "--seconds", "0", "--json", *flags]
    result = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return json.loads(result.stdout)["phases_ms"].keys()


def lazily(model):
    sartor.compile(sartor.load(model))
    return sartor.load(model)


def negate_in_place(file):
    """Flips the sign of `W` in the file, and keeps the file's inode, size and mtime."""
    before = file.stat()
    with file.open("r+b") as opened:
        opened.seek(file.read_bytes().index(W.tobytes()))
        opened.write((-W).tobytes())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("write", FORMATS)
def test_a_model_and_its_copy_hit_and_other_weights_do_not(write, tmp_path):
    model = write(tmp_path / "a")
    check(model)
    copy = shutil.copytree(model.parent, tmp_path / "b") / model.name
    for path in model, copy:
        assert phases(path) <= HIT
        check(path)
    shutil.copytree(write(tmp_path / "c", -W).parent, model.parent, dirs_exist_ok=True)
    check(model, -W)
    check(copy)


@pytest.mark.parametrize("write", [as_external_data, as_saved_graph, as_package])
def test_load_reports_missing_weights_of_a_known_model(write, tmp_path):
    model = write(tmp_path / "a")
    check(model)
    max(model.parent.rglob("*"), key=lambda file: file.stat().st_size).unlink()
    with pytest.raises(sartor.Error, match="No such file"):
        sartor.load(model)


def test_a_saved_graph_under_another_name_reads_that_names_weights(tmp_path):
    model = as_saved_graph(tmp_path / "a")
    check(model)
    other = as_saved_graph(tmp_path / "b", -W).with_suffix(".safetensors")
    other.rename(model.with_name("other.safetensors"))
    with pytest.raises(sartor.Error, match="the weights are damaged, or are another graph's"):
        sartor.load(shutil.copy(model, model.with_name("other.mlir")))


def test_stamps_save_hashing_and_miss_no_write(tmp_path):
    untouched, rewritten, mapped = (as_onnx(tmp_path / name) for name in "abc")
    start = mapped.read_bytes().index(W.tobytes())
    writer = np.memmap(mapped, np.float32, "r+", start, W.shape)
    writer[:] = W  # Further writes to these dirty pages would not move the file's times.
    check(untouched)
    assert "hash-files" in phases(untouched) or time.time() > untouched.stat().st_ctime + 1
    time.sleep(1.3)
    for model in untouched, rewritten, mapped:
        check(model)
    gc.collect()
    negate_in_place(rewritten)
    writer[:] = 2 * W
    check(rewritten, -W)
    check(mapped, 2 * W)
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", tmp_path], text=True).strip()
    if kind not in ("ext2/ext3", "xfs", "btrfs", "overlayfs"):
        pytest.skip(f"files on {kind} are always hashed")
    assert phases(untouched) <= HIT - {"hash-files"}


def test_a_file_that_is_rewritten_at_once_is_hashed(tmp_path):
    model = as_onnx(tmp_path / "a")
    writer = np.memmap(model, np.float32, "r+", model.read_bytes().index(W.tobytes()), W.shape)
    for scale in 1, 2, 3:
        writer[:] = scale * W
        check(model, scale * W)


def test_a_model_from_bytes_hits_by_its_content(cache):
    for w in W, -W, W:
        check(product(w).SerializeToString(), w)
    assert len(list(cache.glob("*.program"))) == 2


def test_options_have_programs_of_their_own(tmp_path, cache):
    model = as_onnx(tmp_path / "a")
    for _ in range(2):
        assert sartor.compile(sartor.load(model)).inputs["x"].shape[0] == "n"
        for n in 2, 3:
            assert sartor.compile(sartor.load(model), dims={"n": n}).inputs["x"].shape[0] == n
        for x in X, -X:
            y = sartor.compile(sartor.load(model), constants={"x": x}).run({})["y"]
            assert_close(y, x @ W, 1e-5, cancels=True)
        assert sartor.compile(sartor.load(model), precision="fast").precision == "fast"
        check(model, optimize=0)
        cpus = ["x86-64-v3", "aarch64"]
        assert sartor.compile(sartor.load(model), cpu=cpus).cpus == cpus
        assert len(list(cache.glob("*.program"))) == 8
    assert phases(model, "--dim", "n=3") <= HIT


def test_import_options_have_programs_of_their_own(tmp_path):
    def third(x):
        return mb.cast(x=mb.real_div(x=mb.cast(x=x, dtype="fp16"), y=np.float16(3)), dtype="fp32")

    model = package(tmp_path, lambda x: mb.mul(x=third(x), y=3.0), {"x": tensor(1)})
    one = np.ones(1, np.float32)
    results = [
        sartor.compile(sartor.load(model, round_float16=rounds)).run({"x": one})["y0"][0]
        for rounds in (False, True, False, True)
    ]
    assert results[:2] == results[2:] and results[0] != results[1]


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_graph_that_was_changed_does_not_get_its_models_program(is_lazy, tmp_path):
    model = as_onnx(tmp_path / "a")

    def load():
        graph = sartor.load(model)
        sartor.compile(graph)
        return sartor.load(model) if is_lazy else graph

    graph = load()
    graph.function("other").output("z", -graph.tensor("y"))
    assert_close(sartor.compile(graph).run({"x": X}, "other")["z"], -X @ W, 1e-5, cancels=True)
    model = as_onnx(tmp_path / "b", W + 1)
    graph = load()
    graph.make_variable("w")
    assert sartor.compile(graph).variables.keys() == {"w"}
    model = as_onnx(tmp_path / "c", W[:, :2])
    graph = load()
    graph.describe("y", sartor.PortDetails(labels=("cat", "dog")))
    assert list(sartor.compile(graph).details("y").labels) == ["cat", "dog"]
    assert not sartor.compile(sartor.load(model)).details("y").labels


def test_a_lazy_graph_is_the_imported_one(tmp_path):
    model = as_external_data(tmp_path / "a")
    first, lazy = sartor.load(model), lazily(model)
    shutil.rmtree(model.parent)
    for name in "inputs", "default_inputs", "outputs", "functions", "weights":
        assert getattr(lazy, name) == getattr(first, name)
    assert str(lazy) == str(first)
    check(lazy, cache=False)


def test_threads_may_look_at_a_lazy_graph_at_once(tmp_path):
    graph = lazily(as_onnx(tmp_path / "a"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda level: check(graph, optimize=level % 2), range(4)))


@pytest.mark.parametrize("change", [negate_in_place, lambda file: os.truncate(file, 0)])
def test_a_lazy_graph_refuses_a_file_that_was_written_into(change, tmp_path):
    model = as_external_data(tmp_path / "a")
    graph = lazily(model)
    program = sartor.compile(graph)
    change(model.with_name("data"))
    assert graph.inputs.keys() == {"x"}
    for use in sartor.compile, str:
        with pytest.raises(sartor.Error, match=CHANGED):
            use(graph)
    check_program(program)


def test_a_cached_program_compiles_variants_from_the_weights_that_it_had(tmp_path):
    nodes = [node("MatMul", "x w", "p"), node("Mul", "p scale")]
    weights = {"w": W, "scale": np.float32(2)}
    with_default = make_model(nodes, {"x": [2, 512], "scale": []}, weights=weights)
    model = as_onnx(tmp_path / "a", model=with_default)
    graph = lazily(model)
    assert phases(model) <= HIT
    program = sartor.compile(graph)
    graph.make_variable("w")
    negate_in_place(model)
    check_program(program, 2 * W)
    check_program(program, 3 * W, scale=3.0)


def test_a_cached_program_takes_inputs_that_break_the_declared_shapes(tmp_path):
    add = make_model([node("Add", "a b")], {"a": ["n"], "b": ["n"]})
    program = sartor.compile(lazily(as_onnx(tmp_path / "a", model=add)))
    assert program.run({"a": X[0], "b": X[1, :1]})["y"].tolist() == (X[0] + X[1, 0]).tolist()


def test_a_model_whose_rank_a_run_decides_is_not_compiled_again(tmp_path):
    model = as_onnx(tmp_path / "a", model=product(x=None))
    np.save(tmp_path / "x.npy", X)
    check(model)
    assert "llvm" not in phases(model, "-i", f"x={tmp_path / 'x.npy'}")
    graph = sartor.load(model)
    negate_in_place(model)
    check(graph)


def test_functions_variables_and_details_come_from_the_cache(tmp_path):
    g = sartor.Graph()
    total = g.state_variable("total", np.ones(2, np.float32))
    g.output("y", total + g.input("x", [2]))
    g.describe("y", sartor.PortDetails(labels=("cat", "dog")))
    add = g.function("add")
    add.assign(total, total + add.input("step", [2]))
    model = sartor.export_graph(g, "mlir", tmp_path / "model.mlir")[0]
    for _ in range(2):
        program = sartor.compile(sartor.load(model))
        program.run({"step": np.float32([1, 2])}, "add")
        assert program.run({"x": np.float32([10, 10])})["y"].tolist() == [12, 13]
        assert list(program.details("y").labels) == ["cat", "dog"]
        program.reset_state()
        assert not program.variable("total").any()
    assert phases(model) <= HIT


@pytest.mark.parametrize("kind", ["model", "program", "sartor"])
@pytest.mark.parametrize("damage", ["delete", "cut", "flip", "swap"])
def test_a_damaged_entry_is_replaced(kind, damage, tmp_path, cache):
    models = [as_onnx(tmp_path / "a"), as_onnx(tmp_path / "b", -W)]
    check(models[0])
    check(models[1], -W)
    files = sorted(cache.glob(f"*.{kind}"))
    contents = [file.read_bytes() for file in files]
    for i, file in enumerate(files):
        flipped = bytearray(contents[i])
        flipped[len(flipped) // 2] ^= 1
        file.unlink()
        if damage != "delete":
            other = contents[i - 1]
            file.write_bytes({"cut": contents[i][:-9], "flip": flipped, "swap": other}[damage])
    check(models[0])
    check(models[1], -W)
    assert [file.read_bytes() for file in files] == contents or phases(models[0]) <= HIT


def test_weights_that_exceed_the_cache_are_packed_again(tmp_path, cache, monkeypatch):
    monkeypatch.setenv("SARTOR_CACHE_MB", "1")
    model = as_onnx(tmp_path / "a")
    assert "llvm" in phases(model)
    again = phases(model)
    assert "pack-weights" in again and "llvm" not in again
    assert sum(file.stat().st_size for file in cache.iterdir()) < 1 << 20
    check(model)
    monkeypatch.setenv("SARTOR_CACHE_MB", "3")
    assert "llvm" not in phases(model)
    assert phases(model) <= HIT


def test_the_default_size_grows_with_the_largest_entry(tmp_path, cache):
    if shutil.disk_usage(tmp_path).free < 4 << 30:
        pytest.skip("the limit also depends on free space")
    cache.mkdir(mode=0o700)
    entries = [cache / f"{number:032}.sartor" for number in range(5)]
    for number, entry in enumerate(entries):
        entry.touch()
        os.truncate(entry, 700 << 20)
        os.utime(entry, (number, number))
    check(as_onnx(tmp_path / "a"))
    assert [entry.exists() for entry in entries] == [False, False, True, True, True]
