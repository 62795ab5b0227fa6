"""One program in many threads and processes, and what a steady run allocates."""

import copy
import multiprocessing
import os
import pickle
import signal
import subprocess
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import case_graph
from op_cases import one_case_for_each_op
from small_models import MODELS, transformer, transformer_inputs
from support import BUILD, assert_close, normal, run_onnxruntime, run_tool, without_preload

import sartor as s

needs_own_malloc = pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer has malloc")


def counting(model):
    graph = s.load(model.SerializeToString())
    counts = graph.variable("counts", np.zeros(1000, np.int64))
    graph.function("count").assign(counts, counts + 1)
    return graph


def digits_program():
    g = s.Graph()
    digits = g.variable("digits", np.int64(0))
    g.assign(digits, digits * 10 + g.input("x", [], "int64"))
    g.output("y", digits)
    return s.compile(g, threads=2)


def test_eight_threads_are_right_and_clean_under_thread_sanitizer(tmp_path):
    model = transformer()
    s.compile(counting(model)).save(tmp_path / "model.sartor")
    for i, shape in enumerate([(1, 1), (3, 17), (2, 40), (1, 9), (4, 2), (1, 100), (2, 5)]):
        inputs = transformer_inputs(*shape)
        np.save(tmp_path / f"x{i}.npy", inputs["tokens"])
        np.save(tmp_path / f"y{i}.npy", run_onnxruntime(model, inputs)[0])
    command = [BUILD / "threads/bin/sartor-stress", tmp_path, "10000"]
    result = subprocess.run(command, capture_output=True, text=True, env=without_preload())
    assert (result.returncode, result.stderr, result.stdout) == (0, "", "10000\n")


def test_futures_finish_in_order_on_copies_of_the_inputs():
    program, x, finished = digits_program(), np.array(0), []
    futures = []
    for digit in range(1, 10):
        x[...] = digit
        futures.append(program.run_async({"x": x}))
        futures[-1].add_done_callback(lambda _, digit=digit: finished.append(digit))
    failing = program.run_async({})
    with pytest.raises(s.Error, match='input "x"'):
        failing.result()
    assert futures[-1].result()["y"] == 123456789
    assert finished == list(range(1, 10))


def last_digit(program, digit):
    return program.run({"x": digit})["y"]


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_process_pool_takes_a_pickled_program(method):
    program = digits_program()
    program.run({"x": 7})
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        assert list(pool.map(last_digit, [program] * 3, range(3))) == [70, 71, 72]
    assert pickle.loads(pickle.dumps(program)).threads == 2


def test_copies_share_variables_and_deep_copies_do_not():
    program = digits_program()
    shallow, deep = copy.copy(program), copy.deepcopy(program)
    program.run({"x": 3})
    assert (shallow.variables["digits"], deep.variables["digits"]) == (3, 0)


def test_a_child_that_is_forked_amid_runs_can_run_on_threads_of_its_own():
    program = s.compile(counting(transformer()), threads=3)
    inputs = transformer_inputs(2, 100)
    expected = program.run_async(inputs).result()["y"]
    stop = threading.Event()

    def keep_running(*arguments):
        while not stop.is_set():
            program.run(*arguments)

    def run_in_child():
        signal.alarm(60)
        before = program.variables["counts"][0]
        program.run({}, "count")
        assert (program.variables["counts"] == before + 1).all()
        assert_close(program.run(inputs)["y"], expected, 0)
        assert len(list(Path("/proc/self/task").iterdir())) == 3
        assert_close(program.run_async(inputs).result()["y"], expected, 0)

    busy = [threading.Thread(target=keep_running, args=a) for a in [(inputs,), ({}, "count")]]
    for thread in busy:
        thread.start()
    try:
        for _ in range(30):
            child = multiprocessing.get_context("fork").Process(target=run_in_child)
            child.start()
            child.join()
            assert child.exitcode == 0
    finally:
        stop.set()


def steady_allocations(program, runs, folder):
    program.save(folder / "model.sartor")
    files = [folder / f"{i}.npz" for i in range(len(runs))]
    for file, inputs in zip(files, runs, strict=True):
        np.savez(file, **inputs)
    result = run_tool("count-allocations", folder / "model.sartor", *files)
    assert result.returncode == 0, result.stderr
    return int(result.stdout)


@needs_own_malloc
@pytest.mark.parametrize("name", MODELS)
def test_steady_runs_of_mixed_shapes_allocate_nothing(name, tmp_path):
    create, make_inputs, shapes = MODELS[name]
    program = s.compile(s.load(create().SerializeToString()))
    assert steady_allocations(program, [make_inputs(*shape) for shape in shapes], tmp_path) == 0


@needs_own_malloc
def test_variables_and_variants_allocate_nothing(tmp_path):
    g = s.Graph()
    x = g.input("a name too long for a string to hold in itself", ["a symbol that is as long"])
    total = g.variable("total", np.zeros(100, np.float32))
    g.assign(total, total + s.sum(x) * g.default_input("factor", 2.0))
    g.output("y", s.cond(s.equal(s.size(x), 1), lambda: s.sum(x), lambda: x)[0])
    (name,) = g.inputs
    runs = [{name: normal(1)}, {name: normal(5)}, {name: normal(6), "factor": normal()}]
    program = s.compile(g)
    for inputs in runs:
        program.prepare(inputs)
    assert steady_allocations(program, runs, tmp_path) == 0


@needs_own_malloc
@pytest.mark.parametrize(
    "case",
    [
        case
        for op, case in one_case_for_each_op().items()
        if op.startswith(("list_", "unique", "non", "lu_", "while", "cond"))
        or op in ["sort", "top_k", "fft", "irfft", "lstm", "solve", "arange", "make_optional"]
    ],
    ids=lambda case: case.name,
)
def test_routines_lists_and_loops_allocate_nothing(case, tmp_path):
    inputs = {f"x{i}": array for i, array in enumerate(case.arrays)}
    assert steady_allocations(s.compile(case_graph(case, True)), [inputs], tmp_path) == 0


@needs_own_malloc
def test_runtime_ops_on_several_threads_allocate_nothing(tmp_path):
    g = s.Graph()
    x = g.input("x", [200, 200])
    row = s.reshape(x, [-1])
    boxes = s.reshape(x[:4], [1, 200, 4])
    results = [s.sort(x), s.sort(row), s.unique(row), s.nonzero(row)[0], s.inv(x), s.fft(row)]
    results.append(s.non_max_suppression(boxes, s.expand_dims(x, 0), 0.5))
    for i, result in enumerate(results):
        g.output(f"y{i}", s.sum(s.abs(result)))
    assert steady_allocations(s.compile(g), [{"x": normal(200, 200)}], tmp_path) == 0
