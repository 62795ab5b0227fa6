"""Functions, variants and programs hold each packed weight once, in memory and in a package."""

import gc
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from gpu_checks import compile_whole, with_spy
from support import NARROW_CPU, assert_close, integers, make_model, node, normal

import sartor as s

SMALL, LARGE = (512, 512), (2048, 4096)


def resident_bytes():
    gc.collect()
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def saved_bytes(program, folder):
    program.save(folder / "model.sartor")
    return (folder / "model.sartor").stat().st_size


def matmuls(*weights):
    g = s.Graph()
    x = g.input("x", ["n", len(weights[0])])
    for number, w in enumerate(weights):
        g.output(f"y{number}", x @ g.constant(w))
    return g


def check_matmuls(program, *weights):
    x = normal(3, len(weights[0]))
    for y, w in zip(program.run({"x": x}).values(), weights, strict=True):
        assert_close(y, x @ w, 1e-5, cancels=True)


def two_functions(w, head):
    g = s.Graph()
    weights, other = g.constant(w), g.function("other")
    g.output("y", g.input("x", ["n", len(w)]) @ weights)
    other.output("y", s.relu(other.input("x", ["m", len(w)]) @ weights) @ g.constant(head))
    return g


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("map_file", [False, True])
def test_two_functions_store_a_weight_once(device, map_file, tmp_path):
    w, head, x = normal(*SMALL), normal(512, 16), normal(3, 512)
    assert saved_bytes(s.compile(two_functions(w, head), device=device), tmp_path) < 1.5 * w.nbytes
    loaded = s.load_program(tmp_path / "model.sartor", map_file=map_file)
    assert_close(loaded.run({"x": x})["y"], x @ w, 1e-5, cancels=True)
    assert_close(
        loaded.run({"x": x}, "other")["y"], np.maximum(x @ w, 0) @ head, 1e-5, cancels=True
    )


def test_variants_store_a_weight_once(tmp_path):
    w, x, g = normal(*SMALL), normal(3, 512), s.Graph()
    g.output("y", g.input("x", ["n", 512]) @ g.constant(w) + g.default_input("b", normal(512)))
    program, inputs = s.compile(g), {"x": x, "b": normal(512)}
    program.prepare(inputs)
    assert saved_bytes(program, tmp_path) < 1.2 * w.nbytes
    loaded = s.load_program(tmp_path / "model.sartor")
    assert_close(loaded.run(inputs)["y"], x @ w + inputs["b"], 1e-5, cancels=True)


@pytest.mark.parametrize("precision", ["exact", "fast"])
def test_one_row_and_many_share_a_weight(precision, tmp_path):
    w, g = normal(*SMALL), s.Graph()
    weights = g.constant(w)
    g.output("y", g.input("x", [1, 512]) @ weights)
    g.output("z", g.input("rows", ["n", 512]) @ weights)
    program = s.compile(g, cpu="x86-64-v3", precision=precision)
    assert saved_bytes(program, tmp_path) < (1.2 if precision == "exact" else 0.7) * w.nbytes


def test_cpus_with_one_layout_store_a_weight_once(tmp_path):
    table, g = normal(*SMALL), s.Graph()
    g.output("y", s.take(g.constant(table), g.input("i", ["n"], "int64"), 0) @ normal(512, 40))
    program = s.compile(g, cpu=["aarch64", "x86-64-v3", "x86-64-v4"])
    assert saved_bytes(program, tmp_path) < 1.5 * table.nbytes


def test_tied_weights_are_stored_once(tmp_path):
    w, x, g = normal(*SMALL), normal(3, 512), s.Graph()
    weights = g.constant(w)
    g.output("y", s.relu(g.input("x", ["n", 512]) @ weights) @ weights)
    program = s.compile(g)
    assert saved_bytes(program, tmp_path) < 1.2 * w.nbytes
    assert_close(program.run({"x": x})["y"], np.maximum(x @ w, 0) @ w, 1e-5, cancels=True)


@pytest.mark.parametrize("first", ["compile", "cache", "package"])
def test_programs_hold_a_weight_once_wherever_they_come_from(first, tmp_path, monkeypatch):
    monkeypatch.delenv("SARTOR_CACHE_MB")
    w = normal(*LARGE)
    graph = matmuls(w)
    s.compile(graph, cache=tmp_path / "cache").save(tmp_path / "model.sartor")
    sources = {
        "compile": lambda: s.compile(graph, cache=False),
        "cache": lambda: s.compile(graph, cache=tmp_path / "cache"),
        "package": lambda: s.load_program(tmp_path / "model.sartor"),
    }
    programs = [sources[first]()]
    before = resident_bytes()
    programs += [make() for make in sources.values()]
    assert resident_bytes() - before < w.nbytes / 2
    while programs:
        check_matmuls(programs.pop(0), w)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_shared_weight_does_not_keep_its_neighbours(is_loaded, tmp_path):
    shared, own = normal(2048, 64), normal(*LARGE)
    graph = matmuls(shared, own)
    first = s.compile(graph)
    if is_loaded:
        first.save(tmp_path / "model.sartor")
        del first
        first = s.load_program(tmp_path / "model.sartor")
    second = s.compile(matmuls(shared))
    before = resident_bytes()
    del first
    assert before - resident_bytes() > 0.9 * own.nbytes
    check_matmuls(second, shared)


def test_a_variable_outlives_an_equal_weight_of_its_package(tmp_path):
    w, g = normal(*SMALL), s.Graph()
    g.output("y", g.input("x", []) * g.constant(w) + g.variable("v", w))
    compiled = s.compile(g)
    assert saved_bytes(compiled, tmp_path) < 1.2 * w.nbytes
    # It drops its own section for the weight that `compiled` holds.
    loaded = s.load_program(tmp_path / "model.sartor")
    assert_close(loaded.run({"x": 1.0})["y"], 2 * w, 0)


def test_no_program_depends_on_the_mapped_package_of_another(tmp_path):
    w, path = normal(*SMALL), tmp_path / "model.sartor"
    s.compile(matmuls(w)).save(path)
    mapped = s.load_program(path, map_file=True)
    others = [s.load_program(path), s.compile(matmuls(w))]
    del mapped
    path.write_bytes(bytes(path.stat().st_size))
    for program in others:
        check_matmuls(program, w)


def test_new_weights_may_be_packed_among_those_of_a_package(tmp_path):
    # Weights are packed largest first, so new and known ones alternate in one batch.
    a, b, c, d, e = [normal(64, columns) for columns in (501, 403, 305, 207, 109)]
    saved_bytes(s.compile(matmuls(a, c, e)), tmp_path)
    gc.collect()
    loaded = s.load_program(tmp_path / "model.sartor")
    weights = a, b, c, d, e, b.copy(), a.copy()
    check_matmuls(s.compile(matmuls(*weights)), *weights)
    check_matmuls(loaded, a, c, e)


def test_weights_that_differ_in_one_element_stay_apart():
    w = normal(*SMALL)
    programs = []
    for value in (0, 100, 200):
        w[301, 77] = value
        programs.append((s.compile(matmuls(w)), w.copy()))
    for program, own in programs:
        check_matmuls(program, own)


def test_a_model_that_is_written_into_and_loaded_again_has_its_new_weights(tmp_path):
    path, programs = tmp_path / "model.onnx", []
    for _ in range(2):
        weights = {"a": normal(*SMALL), "b": normal(*SMALL)}
        nodes = [node("MatMul", "x a", "y0"), node("MatMul", "x b", "y1")]
        onnx.save(make_model(nodes, {"x": ["n", 512]}, ("y0", "y1"), weights), path)
        os.utime(path, (0, 0))
        graph = s.load(path)
        programs += [(s.compile(graph), weights) for _ in range(2)]
    for program, weights in programs:
        check_matmuls(program, *weights.values())


def test_views_of_one_weight_stay_apart():
    w, x, g = normal(128, 128), normal(3, 64), s.Graph()
    weights, given = g.constant(w), g.input("x", ["n", 64])
    views = [lambda a: a[:64], lambda a: a[64:], lambda a: a[::2]]
    for number, view in enumerate(views):
        g.output(f"y{number}", given @ view(weights))
        g.output(f"t{number}", given @ view(s.transpose(weights)))
    for device in ("cpu", "vulkan"):
        results = s.compile(g, device=device).run({"x": x})
        for number, view in enumerate(views):
            assert_close(results[f"y{number}"], x @ view(w), 1e-5, cancels=True)
            assert_close(results[f"t{number}"], x @ view(w.T), 1e-5, cancels=True)


def test_integer_weights_stay_apart_for_each_zero_point_and_cpu():
    w, x = integers("int8", 64, 512), integers("uint8", 5, 64)
    programs = []
    for zero in (3, 4):
        weights = {"w": w, "zero": np.uint8(zero)}
        nodes = [node("MatMulInteger", "x w zero")]
        model = make_model(nodes, {"x": (["n", 64], "uint8")}, weights=weights)
        for cpu in ("native", NARROW_CPU):
            programs.append((s.compile(s.load(model.SerializeToString()), cpu=cpu), zero))
    for program, zero in programs:
        assert (program.run({"x": x})["y"] == (np.int32(x) - zero) @ np.int32(w)).all()


def test_threads_may_compile_load_and_drop_programs_of_one_weight(tmp_path):
    w, x = normal(*SMALL), normal(3, 512)
    s.compile(matmuls(w)).save(tmp_path / "model.sartor")

    def result(number):
        path = tmp_path / "model.sartor"
        program = s.load_program(path, threads=1) if number % 8 else s.compile(matmuls(w))
        return program.run({"x": x})["y0"]

    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(result, range(48)):
            assert_close(y, x @ w, 1e-5, cancels=True)


@with_spy()
def test_a_gpu_holds_a_weight_once(spy):
    w, head, x = normal(*SMALL), normal(512, 16), normal(3, 512)
    programs = [compile_whole(matmuls(head))]

    def uploads_and_allocations(graph):
        names = "vkCmdCopyBuffer", "vkAllocateMemory"
        return spy.calls(lambda: programs.append(compile_whole(graph)), *names)

    assert uploads_and_allocations(two_functions(w, head))[0] == 1
    assert uploads_and_allocations(matmuls(w)) == [0, 0]
    del programs[:-1]
    assert_close(programs[0].run({"x": x})["y0"], x @ w, 1e-5, cancels=True)
    programs.clear()
    assert uploads_and_allocations(matmuls(w))[0] == 1
