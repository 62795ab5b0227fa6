"""The types that are not native: their conversions, their movement, and ops on half floats."""

import bisect
import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import build_graph
from support import (
    NARROW_CPU,
    compile_guarded,
    compile_package,
    make_model,
    node,
    normal,
    run_emulated,
    run_tool,
)

import sartor

HALVES = ["float16", "bfloat16"]
FLOATS = [
    *HALVES,
    *["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"],
    *["float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"],
]
INTEGERS = ["int2", "uint2", "int4", "uint4"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def every_value(dtype):
    bits = (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype="u2" if bits > 8 else "u1").view(dtype)


def finite_values(dtype):
    values = every_value(dtype).astype(np.float64)
    return np.unique(values[np.isfinite(values)])


def with_neighbours(x):
    return np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])


def boundaries(dtype):
    """Where rounding changes: between all neighbours, and half a step beyond each end."""
    values = finite_values(dtype)
    beyond = values[-1] * 2 if dtype == "float8_e8m0fnu" else 2 * values[-1] - values[-2]
    values = np.concatenate([[-beyond], values, [beyond]])
    return (values[1:] + values[:-1]) / 2


def results(build, *arrays, types=None):
    """From the reference, from each instruction set, and folded where the arrays are constants."""
    types = types or [array.dtype for array in arrays]
    graph = build_graph(build, [(a.shape, t) for a, t in zip(arrays, types, strict=True)])
    inputs = {f"x{i}": array for i, array in enumerate(arrays)}
    for program in [
        sartor.compile(graph, device="reference"),
        compile_guarded(graph, "end"),
        compile_guarded(graph, "start", cpu=NARROW_CPU, optimize=0),
        sartor.compile(graph, constants=inputs),
    ]:
        yield program.run({name: inputs[name] for name in program.inputs})["y0"]


def assert_same(actual, expected):
    """The same bits, but that any NaN stands for any other."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    code = f"u{expected.dtype.itemsize}"
    is_nan = expected != expected
    np.testing.assert_array_equal(actual != actual, is_nan)
    np.testing.assert_array_equal(actual.view(code)[~is_nan], expected.view(code)[~is_nan])


def check_cast(x, expected):
    for actual in results(lambda t: t.astype(expected.dtype), x):
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_every_value_widens_exactly(dtype):
    x = every_value(dtype)
    check_cast(x, x.astype(np.float32))
    check_cast(x, x.astype(np.float32) != 0)
    check_cast(x, np.clip(np.nan_to_num(x.astype(np.float64)), -128, 127).astype(np.int8))
    # Long arrays are converted through a table.
    check_cast(np.tile(x, 3), np.tile(x, 3).astype(np.float64))


def rounding_inputs(dtype):
    extremes = [np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 3.4e38, -3.4e38, 1e-45, -1e-45]
    points = np.concatenate([boundaries(dtype), finite_values(dtype)]).astype(np.float32)
    return np.concatenate([with_neighbours(points), np.float32(extremes)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_float32_rounds_as_in_ml_dtypes(dtype):
    x = rounding_inputs(dtype)
    check_cast(x, x.astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float64_rounds_once(dtype):
    # A float64 just beside a boundary must go where the float32 beside it goes.
    points = boundaries(dtype)
    check_cast(with_neighbours(points), with_neighbours(points.astype(np.float32)).astype(dtype))


@pytest.mark.parametrize("source", ["int32", "uint32", "int64", "uint64"])
def test_integers_round_once(source):
    limits = np.iinfo(source)
    values = [int(value) for value in finite_values("bfloat16") if value == int(value)]
    near = [int(point) + step for point in boundaries("bfloat16") for step in (-1, 0, 1)]
    x = [limits.min, limits.max, *(n for n in near[::7] if limits.min <= n <= limits.max)]

    def is_odd(value):
        return np.array(float(value)).astype("bfloat16").view("u2") % 2

    def nearest(n):
        i = bisect.bisect_left(values, n)
        return min(values[i - 1 : i + 1], key=lambda value: (abs(value - n), is_odd(value)))

    check_cast(np.array(x, source), np.array([float(nearest(n)) for n in x]).astype("bfloat16"))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_small_integers_wrap_and_floats_saturate(dtype):
    limits = ml_dtypes.iinfo(dtype)
    whole = np.arange(-300, 300)
    wrapped = (whole - limits.min) % 2**limits.bits + limits.min
    check_cast(whole, wrapped.astype(dtype))
    x = np.float32([np.nan, np.inf, -np.inf, *(whole / 4)])
    check_cast(x, np.clip(np.nan_to_num(x), limits.min, limits.max).astype(int).astype(dtype))


def test_int48_is_an_int64_to_numpy():
    top = 2**47
    x = np.array([0, -1, top - 1, top, -top, -top - 1, 2**63 - 1])
    for actual in results(lambda t: t.astype("int48"), x):
        assert_same(actual, (x % (2 * top) + top) % (2 * top) - top)
    for actual in results(lambda t: t.astype("int48"), np.array([1e30, -1e30, np.nan, -2.5])):
        assert actual.tolist() == [top - 1, -top, 0, -2]
    held = np.array([top - 1, -top, 5])
    for actual in results(lambda t: sartor.rescale(t, 3, 30, "int32"), held, types=["int48"]):
        assert actual.tolist() == [3 * 2**17, -3 * 2**17, 0]

    graph = build_graph(lambda t: t, [([1], "int48")])
    assert str(graph.inputs["x0"]) == "int48[1]"
    with pytest.raises(sartor.Error, match=f"expected numbers that int48 holds, got {top}"):
        sartor.compile(graph).run({"x0": np.array([top])})


@pytest.mark.parametrize("dtype", [*FLOATS[:3], "float8_e8m0fnu", "int4", "complex64"])
def test_movement_keeps_every_bit(dtype):
    values = normal(57) + 1j * normal(57) if dtype == "complex64" else every_value(dtype)[::-1]
    x = np.resize(values, (3, 19))

    def moved(m, t, picks, flags):
        joined = m.concatenate([m.transpose(t), m.take(m.flip(m.transpose(t)), picks, 0)], 0)
        return m.where(flags, m.tile(joined, [1, 2]), 1)

    arrays = x, np.array([18, 0, -2]), normal(22, 6) > -1
    expected = moved(np, *arrays).astype(dtype)
    for actual in results(lambda *t: moved(sartor, *t), *arrays):
        assert (actual.dtype, actual.tobytes()) == (expected.dtype, expected.tobytes())


HALF_OPS = {
    "add": (sartor.add, [(3, 19), (19,)]),
    "softmax": (sartor.softmax, [(3, 50)]),
    "layer_norm": (sartor.layer_norm, [(3, 50), (50,), (50,)]),
    "matmul": (lambda x, w: x @ sartor.transpose(w), [(7, 300), (19, 300)]),
    "conv": (sartor.conv, [(1, 4, 6, 6), (5, 4, 3, 3), (5,)]),
    "resize": (lambda x: sartor.resize(x, [7, 9]), [(1, 2, 4, 5)]),
    "grid_sample": (sartor.grid_sample, [(1, 2, 4, 5), (1, 9, 9, 2)]),
    "mean": (sartor.mean, [(5000,)]),
    "argmax": (lambda x: sartor.argmax(x, 1), [(3, 19)]),
    "equal": (lambda x: sartor.equal(x * 0, -x * 0), [(19,)]),
}


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", HALF_OPS)
def test_an_op_on_half_floats_is_the_float32_op_rounded_once(name, dtype):
    op, shapes = HALF_OPS[name]
    arrays = [(normal(*shape) * 4).astype(dtype) for shape in shapes]
    wide = results(op, *(array.astype(np.float32) for array in arrays))
    for actual, single in zip(results(op, *arrays), wide, strict=True):
        assert_same(actual, single.astype(dtype) if single.dtype == np.float32 else single)


def test_each_op_of_a_bfloat16_chain_rounds():
    x, y = (normal(99).astype("bfloat16") for _ in range(2))
    for actual in results(lambda a, b: (a * b + a) / b - a, x, y):
        assert_same(actual, (x * y + x) / y - x)


@pytest.mark.parametrize("dtype", [*HALVES, "float8_e4m3fn", "int4", "int8"])
def test_a_pair_of_lossy_casts_stays(dtype):
    x = np.abs(normal(19))
    for actual in results(lambda t: t.astype(dtype).astype("float32"), x):
        assert_same(actual, x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "bfloat16", "float8_e5m2"])
@pytest.mark.parametrize("source", ["int32", "int64"])
def test_a_narrowed_tail_of_one_element_leaves_its_neighbours(source, dtype):
    x, first = np.full((3, 17), 2, source), np.ones((3, 2), dtype)
    for actual in results(lambda a, b: sartor.concatenate([a, b.astype(dtype)], 1), first, x):
        assert_same(actual, np.concatenate([first, x.astype(dtype)], 1))


def test_neon_converts_alike(tmp_path):
    x = np.concatenate([rounding_inputs(dtype)[::5] for dtype in FLOATS])
    x = x[x > 0]
    nodes = [node("Cast", "x", "wide", to=onnx.TensorProto.DOUBLE)]
    for dtype in FLOATS[:6]:
        to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        nodes.append(node("Cast", "wide", dtype, to=to, saturate=0))
        nodes.append(node("CastLike", f"{dtype} x", f"{dtype}_back"))
    nodes.append(node("Concat", " ".join(f"{dtype}_back" for dtype in FLOATS[:6]), axis=0))
    compile_package(make_model(nodes, {"x": ["n"]}), "aarch64", tmp_path)
    expected = np.concatenate([x.astype(dtype).astype(np.float32) for dtype in FLOATS[:6]])
    assert_same(run_emulated(tmp_path, {"x": x}), expected)


def test_graph_text_holds_every_type(tmp_path):
    graph = sartor.Graph()
    for dtype in FLOATS + INTEGERS:
        values = every_value(dtype)[:: 257 if dtype in HALVES else 1]
        for start in range(0, len(values), 64):
            graph.output(f"{dtype}_{start}", graph.constant(values[start : start + 64]))
    graph.output("complex", graph.constant(np.complex64([1 - 2j, complex(0.1, np.inf)])))
    graph.output(
        "wide", sartor.where(graph.input("x", [], bool), graph.input("y", [], "int48"), -3)
    )
    (tmp_path / "graph.mlir").write_text(str(graph))
    printed = run_tool("sartor-opt", tmp_path / "graph.mlir")
    assert (printed.stderr, printed.stdout.strip()) == ("", str(graph).strip())
    assert "dense<-3> : tensor<i48>" in printed.stdout


def identity_model(folder, dtypes):
    nodes = [node("Identity", dtype, f"{dtype}_out") for dtype in dtypes]
    inputs = {dtype: ([2], dtype) for dtype in dtypes}
    onnx.save(make_model(nodes, inputs, [n.output[0] for n in nodes]), folder / "model.onnx")
    return folder / "model.onnx"


def test_the_command_line_randomises_and_prints_every_type(tmp_path):
    dtypes = [*FLOATS, *INTEGERS, "complex64"]
    ran = run_tool("sartor", "run", identity_model(tmp_path, dtypes), "--random", "--json")
    outputs = json.loads(ran.stdout)["outputs"]
    assert [output["dtype"] for output in outputs] == dtypes
    for output in outputs[:-1]:
        assert set(output["first_elements"]) <= set(finite_values(output["dtype"]))
    assert np.shape(outputs[-1]["first_elements"]) == (2, 2)


def test_npy_files_hold_float16_and_complex64_and_refuse_the_rest(tmp_path):
    arrays = {"float16": np.array([0.5, -3], ">f2"), "complex64": np.array([1 - 2j, 3j], ">c8")}
    np.savez(tmp_path / "in.npz", **arrays)
    model = identity_model(tmp_path, arrays)
    ran = run_tool("sartor", "run", model, "-i", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert [line.split(": ")[1] for line in ran.stdout.splitlines()] == ["0.5 -3", "1-2j 0+3j"]
    for name, array in arrays.items():
        assert_same(np.load(tmp_path / "out.npz")[f"{name}_out"], array.astype(name))

    np.savez(tmp_path / "in.npz", complex64=np.complex128([1, 2]))
    assert "got complex128" in run_tool("sartor", "run", model, "-i", tmp_path / "in.npz").stderr
    model = identity_model(tmp_path, ["bfloat16"])
    assert "got bfloat16" in run_tool("sartor", "run", model, "--random", "-o", tmp_path).stderr


LAZY_IMPORT = """
import sys
import numpy as np
import sartor

for dtype in ["float16", "bfloat16"]:
    graph = sartor.Graph()
    graph.output("y", graph.input("x", [1]).astype(dtype))
    y = sartor.compile(graph).run({"x": np.float32([1.5])})["y"]
    print(y.dtype, y[0], "ml_dtypes" in sys.modules)
"""


def test_ml_dtypes_is_imported_only_for_its_types():
    output = subprocess.check_output([sys.executable, "-c", LAZY_IMPORT], text=True)
    assert output.splitlines() == ["float16 1.5 False", "bfloat16 1.5 True"]


@pytest.mark.parametrize("dtype", ["complex128", "str"])
def test_other_types_are_refused_by_name(dtype):
    with pytest.raises(sartor.Error, match=f'got "?{dtype}'):
        sartor.Graph().input("x", [2], dtype)
    with pytest.raises(sartor.Error, match=f"got {dtype}"):
        sartor.Graph().constant(np.zeros(2, dtype))
