"""Variables, and several functions over them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, normal

import sartor as s

on_each_device = pytest.mark.parametrize("device", ["cpu", "reference"])


@on_each_device
def test_reads_see_the_assignments_built_before_them(device):
    g = s.Graph()
    v = g.variable("v", [1.0, 2.0])
    before = s.identity(v)
    g.output("first", v)
    g.assign(v, v + g.input("x", [2]))
    g.output("second", v * 1)
    g.assign(v, v * 10)
    g.output("third", v)
    g.output("before", before)
    program = s.compile(g, device=device)
    x = {"x": np.ones(2, np.float32)}
    assert [y.tolist() for y in program.run(x).values()] == [[1, 2], [2, 3], [20, 30], [1, 2]]
    assert program.run(x)["third"].tolist() == [210, 310]
    assert list(program.inputs) == ["x"]


@on_each_device
def test_assignments_in_branches_and_loops(device):
    g = s.Graph()
    evens, odds = g.variable("evens", 0), g.variable("odds", 0)

    def body(i, last):
        s.cond(i % 2 == 0, lambda: g.assign(evens, evens + i), lambda: g.assign(odds, odds + evens))
        return odds

    n = g.input("n", [], "int64")
    g.output("last", s.for_loop(0, n, body, [n])[0])
    program = s.compile(g, device=device)
    assert program.run({"n": 6})["last"] == 0 + 2 + 6
    assert program.run({"n": 0})["last"] == 0
    assert program.variables == {"evens": 6, "odds": 8}


@on_each_device
def test_functions_share_variables_and_ops(device):
    g = s.Graph()
    x, y = g.input("x", ["batch", 3]), g.input("y", ["batch", 2])
    w = g.variable("w", np.zeros((3, 2), np.float32))
    error = x @ w - y
    loss = s.mean(error**2)
    g.assign(w, w - 0.01 * (x.T @ error))
    g.output("loss", loss)
    predict = g.function("predict")
    predict.output("y", predict.input("x", ["batch", "width"]) @ w)
    g.function("evaluate").output("loss", loss)
    g.function("reset").assign(w, np.ones((3, 2), np.float32))

    program = s.compile(g, device=device)
    assert {name: list(f.inputs) for name, f in program.functions.items()} == {
        "main": ["x", "y"],
        "evaluate": ["x", "y"],
        "predict": ["x"],
        "reset": [],
    }
    data = {"x": normal(20, 3), "y": normal(20, 2)}
    weights = np.zeros((3, 2), np.float32)
    for _ in range(3):
        program.run(data)
        weights -= 0.01 * (data["x"].T @ (data["x"] @ weights - data["y"]))
    assert_close(
        program.run({"x": data["x"][:5]}, "predict")["y"],
        data["x"][:5] @ weights,
        1e-5,
        cancels=True,
    )
    expected = np.mean((data["x"] @ weights - data["y"]) ** 2)
    assert_close(program.run(data, function="evaluate")["loss"], expected, 1e-5)
    assert_close(program.variables["w"], weights, 1e-5, cancels=True)
    assert program.run({}, "reset") == {}
    assert program.variables["w"].min() == 1
    with pytest.raises(s.Error, match='unknown function "fit": expected "main", "evaluate"'):
        program.run({}, "fit")


def test_one_function_is_not_held_to_the_checks_of_another():
    g = s.Graph()
    g.output("pairs", s.reshape(g.input("x", ["n"]), [-1, 2]))
    other = g.function("other")
    other.output("y", -other.input("x", ["n"]))
    program = s.compile(g)
    assert program.run({"x": normal(3)}, "other")["y"].shape == (3,)
    with pytest.raises(s.Error, match=r"\(2\) must equal the operand's \(3\)"):
        program.run({"x": normal(3)})


def counter():
    g = s.Graph()
    count = g.variable("count", [0, 0])
    g.assign(count, count + 1)
    g.output("y", s.take(count, g.input("index", [], "int64"), 0))
    return s.compile(g)


def test_a_failed_run_changes_no_variable():
    program = counter()
    with pytest.raises(s.Error, match="index 2 is out of range"):
        program.run({"index": 2})
    assert program.run({"index": 0})["y"] == 1


def test_runs_that_assign_take_turns():
    program = counter()
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: int(program.run({"index": 0})["y"]), range(400)))
    assert sorted(seen) == list(range(1, 401))


def test_clones_and_callers_have_values_of_their_own():
    program = counter()
    value = np.array([5, 5])
    program.set_variable("count", value)
    value[:] = 0
    program.variables["count"][:] = 0
    clone = program.clone()
    assert [p.run({"index": 0})["y"] for p in [program, program, clone]] == [6, 7, 6]
    with pytest.raises(s.Error, match=r'"count": expected int64\[2\], got int64\[3\]'):
        program.set_variable("count", [1, 2, 3])


def test_refused_assignments():
    g = s.Graph()
    v, x = g.variable("v", [1.0, 2.0]), g.input("x", ["n"])
    with pytest.raises(s.Error, match=r"test_state.py:\d+ \(assign\): expected a variable"):
        g.assign(x, v)
    with pytest.raises(s.Error, match=r"axis 0 \(3\) must equal the variable's \(2\)"):
        g.assign(v, normal(3))
    with pytest.raises(s.Error, match="expected float32 for value, got bool"):
        g.assign(v, v > 0)
    with pytest.raises(s.Error, match='got "v" again'):
        g.variable("v", 1)
    g.assign(v, x)
    with pytest.raises(s.Error, match=r"axis 0 \(1\) must equal the variable's \(2\)"):
        s.compile(g).run({"x": normal(1)})
