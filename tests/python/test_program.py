"""The Python interface to graphs and programs."""

import gc
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from small_models import transformer, transformer_inputs
from support import ROOT, assert_close, normal

import sartor


@pytest.fixture
def graph():
    graph = sartor.Graph()
    x = graph.input("x", ["batch", 3])
    graph.output("sum", x + graph.input("y", ["batch", 1]))
    graph.output("again", graph.tensor("sum"))
    graph.output("echo", x)
    return graph


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_outputs_are_in_order_and_owned_by_the_caller(graph, device):
    program = sartor.compile(graph, device=device)
    x, y = normal(2, 3), normal(2, 1)
    outputs = program.run({"y": y, "x": x})
    program.run({"x": x * 2, "y": y})
    del program
    gc.collect()
    assert list(outputs) == ["sum", "again", "echo"]
    outputs["sum"][:] = 0
    assert_close(outputs["again"], x + y)
    assert_close(outputs["echo"], x)
    assert not np.shares_memory(outputs["echo"], x)


def test_a_large_output_is_reused_only_once_no_view_of_it_is_left(graph):
    program = sartor.compile(graph)
    x, y = normal(9000, 3), normal(9000, 1)
    view = program.run({"x": x, "y": y})["sum"][5:]
    address = program.run({"x": x * 2, "y": y})["sum"].ctypes.data
    grown = {"x": normal(9100, 3), "y": normal(9100, 1)}
    later = program.run(grown)["sum"]
    assert later.ctypes.data == address
    del program
    gc.collect()
    assert_close(view, (x + y)[5:])
    assert_close(later, grown["x"] + grown["y"])


def test_takes_strided_swapped_and_dlpack_arrays(graph):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    program = sartor.compile(graph)
    x, y = normal(3, 8).T[::-2], normal(4, 1)
    for form in [x, x.astype(">f4"), Foreign(x)]:
        assert_close(program.run({"x": form, "y": y})["sum"], x + y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z": normal(1)}, 'unknown input "z": expected "x", "y"'),
        ({"y": None}, 'input "y": expected float32[batch, 1], got nothing'),
        ({"x": np.ones((2, 3))}, 'input "x": expected float32[batch, 3], got float64[2, 3]'),
        ({"x": np.ones((2, 3), "f2")}, 'input "x": expected float32[batch, 3], got float16[2, 3]'),
        ({"x": normal(2, 4)}, 'input "x": expected float32[batch, 3], got float32[2, 4]'),
        ({"x": normal(3)}, 'input "x": expected float32[batch, 3], got float32[3]'),
        ({"y": normal(5, 1)}, "got float32[5, 1], where batch is already 2"),
    ],
)
def test_wrong_inputs(graph, change, message):
    inputs = {"x": normal(2, 3), "y": normal(2, 1)} | change
    with pytest.raises(sartor.Error, match=re.escape(message)):
        sartor.compile(graph).run({name: a for name, a in inputs.items() if a is not None})


def test_pins_symbols_and_inputs_without_changing_the_graph(graph):
    text = str(graph)
    assert sartor.compile(graph, dims={"batch": 4}).outputs["sum"].shape == (4, 3)
    program = sartor.compile(graph, constants={"y": np.ones((2, 1), "f4")})
    assert {name: t.shape for name, t in program.inputs.items()} == {"x": (2, 3)}
    assert str(graph) == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"size": 1}}, 'unknown symbol "size": expected one of [batch]'),
        ({"dims": {"batch": -1}}, "must be 0 or more, got -1"),
        ({"constants": {"y": normal(2)}}, "expected float32[batch, 1], got float32[2]"),
        ({"threads": -1}, "threads must be from 0 to 1024, got -1"),
        ({"device": "tpu"}, 'one of cpu, reference, vulkan, got "tpu"'),
        ({"optimize": 2}, "one of 0, 1"),
        ({"cpu": "z80"}, 'got "z80"'),
    ],
)
def test_wrong_options(graph, options, message):
    with pytest.raises(sartor.Error, match=re.escape(message)):
        sartor.compile(graph, **options)


def test_misuse_of_the_builder(graph):
    x = graph.tensor("x")
    for action, message in [
        (lambda: x + sartor.Graph().input("x", [3]), "expected a tensor of this graph"),
        (lambda: graph.input("x", [1]), 'expected a new name, got "x" again'),
        (lambda: graph.input("z", [-1]), "must be a size or a symbol, got [-1]"),
        (lambda: graph.input("z", [None]), "for a size, got None"),
        (lambda: graph.output("sum", x), 'expected a new name, got "sum" again'),
        (lambda: graph.tensor("nothing"), 'got "nothing"'),
        (lambda: bool(x > 0), "no value until a run"),
        (lambda: x @ normal(4), "test_program.py:"),
        (lambda: sartor.compile(sartor.Graph()), "expected a graph with an output"),
    ]:
        with pytest.raises(sartor.Error, match=re.escape(message)):
            action()


def test_an_exception_in_a_loop_body_leaves_the_graph_usable(graph):
    with pytest.raises(ZeroDivisionError):
        sartor.while_loop(lambda x: sartor.sum(x) < 1, lambda x: x + 1 / 0, [graph.tensor("x")])
    graph.output("later", graph.tensor("x") * np.float32([1, 2, 3]))
    outputs = sartor.compile(graph).run({"x": np.ones((1, 3), "f4"), "y": normal(1, 1)})
    assert outputs["later"].tolist() == [[1, 2, 3]]


def test_a_loops_checks_hold_only_if_it_runs():
    graph = sartor.Graph()
    x, y = graph.input("x", ["n"]), graph.input("y", ["m"])
    (result,) = sartor.while_loop(lambda v: v < 0, lambda v: x @ y, [graph.input("start", [])])
    graph.output("result", result)
    program = sartor.compile(graph)
    inputs = {"x": normal(2), "y": normal(3)}
    assert program.run(inputs | {"start": np.float32(1)})["result"] == 1
    with pytest.raises(sartor.Error, match=r"columns \(2\) must equal the second's rows \(3\)"):
        program.run(inputs | {"start": np.float32(-1)})


def test_integer_division_by_zero_fails_the_run():
    graph = sartor.Graph()
    graph.output("y", sartor.truncate_divide(6, graph.input("x", [3], "int32")))
    program = sartor.compile(graph)
    with pytest.raises(sartor.Error, match="the divisor must not be 0"):
        program.run({"x": np.int32([1, 0, 2])})
    assert program.run({"x": np.int32([1, 3, 2])})["y"].tolist() == [6, 2, 3]


def test_an_index_past_its_own_axis_fails_the_run():
    graph = sartor.Graph()
    graph.output("y", sartor.take_along_axis(normal(2, 3), graph.input("at", [2, 1], "int64")))
    with pytest.raises(sartor.Error, match="index 3 is out of range for an axis of size 3"):
        sartor.compile(graph).run({"at": np.array([[3], [0]])})


def test_several_threads_run_one_program_at_mixed_shapes():
    program = sartor.compile(sartor.load(transformer().SerializeToString()), threads=2)
    inputs = [transformer_inputs(1 + i % 3, 1 + i * 7 % 100) for i in range(40)]
    expected = [program.run(i)["y"].tobytes() for i in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda i: program.run(i)["y"].tobytes(), inputs * 10)) == expected * 10


def test_the_demo_names_all_four_shapes():
    output = subprocess.check_output([sys.executable, ROOT / "examples/shapes/demo.py"], text=True)
    assert re.findall(r"(\w+) \d+\.\d%", output) == ["circle", "square", "triangle", "cross"]


def test_tiny_outputs_outlive_their_neighbours_and_later_runs():
    graph = sartor.Graph()
    x = graph.input("x", [20])
    for length in range(21):
        graph.output(f"y{length}", x[:length] + length)
    program = sartor.compile(graph)
    x = np.arange(20, dtype=np.float32)
    kept = [program.run({"x": x * length})[f"y{length}"] for length in range(21)]
    del program
    for length, y in enumerate(kept):
        np.testing.assert_array_equal(y, x[:length] * length + length)


@pytest.mark.parametrize("layout", ["RGB", "BGR"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_pixels_become_planes(layout, channels):
    graph = sartor.Graph()
    graph.output("y", -graph.input("x", [1, 3, 7, 23]))
    graph.describe("x", sartor.PortDetails(image=layout))
    pixels = np.random.default_rng(0).integers(0, 256, (7, 23, channels), np.uint8)
    order = [0, 0, 0] if channels < 3 else ["RGB".index(colour) for colour in layout]
    expected = pixels.transpose(2, 0, 1)[None, order].astype(np.float32)
    np.testing.assert_array_equal(sartor.compile(graph).run({"x": pixels})["y"], -expected)
