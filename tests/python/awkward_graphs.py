"""Graphs that try an exporter, each with inputs and the outputs that NumPy gives for them."""

import ml_dtypes
import numpy as np
from support import normal

import sartor as s

NAMES = [
    'quote" backslash\\',
    "line\nbreak */ // ??/",
    '"); std::abort(); ("',
    "zero\0byte",
    "größe \u202e",
    "int",
    "graph",
    "([{<" * 200,
    "affine_map< #alias !type",
    "affine_map",
]


def hostile_names():
    g = s.Graph()
    inputs = {name: normal(2, 70) for name in NAMES}
    weights = normal(70)
    total = g.variable(NAMES[1] + "v", weights)
    for name in NAMES:
        total = total + g.input(name, [NAMES[0] + NAMES[3], 70])
    g.output(NAMES[2] + "y", total)
    return g, inputs, {NAMES[2] + "y": sum(inputs.values(), weights)}


def loops():
    """A loop that grows a tensor, around a branch and a counted loop, with sizes from data."""
    g = s.Graph()
    x = g.input("x", ["n"])
    limit = g.default_input("limit", np.int64(3))
    kept = s.compress(x > 0, x)

    def grow(step, rows):
        (part,) = s.cond(s.equal(step % 2, 0), lambda: kept * 2, lambda: rows[1:])
        (part,) = s.for_loop(0, step, lambda i, part: part + i.astype("float32"), [part])
        return [step + 1, s.concatenate([rows, part])]

    _, rows = s.while_loop(lambda step, rows: step < limit, grow, [g.constant(0), x])
    g.output("y", s.reshape(rows, [1, rows.shape[0]]))

    rows = values = normal(7)
    for step in range(3):
        part = values[values > 0] * 2 if step % 2 == 0 else rows[1:]
        rows = np.concatenate([rows, part + np.float32(sum(range(step)))])
    return g, {"x": values}, {"y": rows[None]}


def constants():
    """Large and small constants of many types, with the values that text loses most easily."""
    g, expected = s.Graph(), {}
    edge = np.array([0, -0.0, 1 / 3, np.inf, -np.inf, 1e-45, 3.4e38])
    arrays = [edge.astype("float32"), edge * 1e-280, np.float32([np.nan]), np.zeros((0, 2), "int8")]
    arrays += [np.int64([-(2**63), 2**63 - 1]), np.uint64([2**64 - 1]), np.array([True, False])]
    narrow = ["int4", "uint4", "bfloat16", "float8_e4m3fn"]
    for dtype in [np.float16, np.int16, *(getattr(ml_dtypes, name) for name in narrow)]:
        arrays += [(np.arange(count) % 7 - 3).astype(dtype) for count in (3, 99)]
    for i, array in enumerate(arrays):
        is_native = array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1
        tensor = g.constant(array)
        g.output(f"y{i}", tensor if is_native else tensor.astype("float32"))
        expected[f"y{i}"] = array if is_native else array.astype("float32")
    g.output("sliced", s.slice(g.constant(edge), [2**63 - 1], [-(2**63)], steps=[-2]))
    return g, {}, expected | {"sliced": edge[::-2]}


GRAPHS = [hostile_names, loops, constants]


def stateful():
    """Two functions over one variable, which a loop assigns, and a default of any length."""
    g = s.Graph()
    total = g.variable("total", np.zeros(100, np.float32))
    x = g.default_input("x", np.float32([1, 2]), shape=["n"])

    def add(i, unused):
        g.assign(total, total + s.take(x, i, 0))
        return unused

    s.for_loop(0, s.size(x), add, [g.constant(0)])
    g.output("y", s.identity(total))
    g.function("read").output("doubled", total * 2)
    return g
