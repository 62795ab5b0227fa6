"""Scatters, slices, reductions and selections, in the forms that ONNX's node cases leave out."""

import itertools

import numpy as np
import pytest
from single_nodes import run_reference
from support import (
    assert_close,
    compile_guarded,
    integers,
    make_model,
    node,
    normal,
    run_onnxruntime,
)

import sartor

END = 2**63 - 1


def model_of(op, arrays, opset, outputs="y", symbolic=True, **attributes):
    """Every input is fed by the run, and each axis longer than 1 has a symbol of its own."""

    def shape(name, array):
        return [f"{name}{i}" if symbolic and n != 1 else n for i, n in enumerate(array.shape)]

    inputs = {name: (shape(name, array), array.dtype) for name, array in arrays.items()}
    nodes = [node(op, " ".join(arrays), outputs, **attributes)]
    return make_model(nodes, inputs, outputs.split(), opset=opset)


def run(model, arrays):
    return list(compile_guarded(sartor.load(model.SerializeToString()), "end").run(arrays).values())


def check(op, arrays, opset, outputs="y", oracle=run_onnxruntime, **attributes):
    arrays = {name: np.asarray(array) for name, array in arrays.items()}
    for symbolic in [False, True]:
        model = model_of(op, arrays, opset, outputs, symbolic, **attributes)
        for actual, expected in zip(run(model, arrays), oracle(model, arrays), strict=True):
            assert_close(actual, expected)


def picks(size, *shape):
    return np.random.default_rng(size).integers(-size, size, shape)


@pytest.mark.parametrize("shape", [(3, 7, 4), (2, 7, 1), (3, 0, 4)])
@pytest.mark.parametrize("reduction", ["add", "max"])
def test_scatter_elements(shape, reduction):
    arrays = {"x": normal(3, 5, 4), "i": picks(5, *shape), "u": normal(*shape)}
    check("ScatterElements", arrays, 18, axis=-2, reduction=reduction)


@pytest.mark.parametrize("dtype", ["float16", "complex64", "bool"])
def test_other_element_types(dtype):
    x = np.round(normal(3, 4)).astype(dtype)
    check("ScatterND", {"x": x, "i": [[2], [0]], "u": x[:2]}, 18, oracle=run_reference)
    check("NonZero", {"x": x}, 13, oracle=run_reference)
    check("OneHot", {"i": [2, 0], "d": 3, "v": x[0, :2]}, 11, oracle=run_reference)


def test_first_scatter():
    check("Scatter", {"x": normal(3, 2), "i": np.int32([[2, 0]]), "u": normal(1, 2)}, 9)


@pytest.mark.parametrize("depth", [0, 1, 2, 3])
def test_scatter_nd(depth):
    x = normal(3, 4, 5)
    arrays = {"x": x, "i": picks(3, 2, 6, depth), "u": normal(2, 6, *x.shape[depth:])}
    check("ScatterND", arrays, 18, oracle=run_reference, reduction="mul")


@pytest.mark.parametrize(
    "x", [*(integers(dtype, 13) for dtype in ["int8", "int64", "uint64"]), np.full(13, 1e308)]
)
def test_scattered_mean_does_not_overflow(x):
    arrays = {"x": x[:4], "i": picks(3, 9), "u": x[4:]}
    check("ScatterElements", arrays, 29, oracle=run_reference, reduction="mean")


@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 3]), ("circular", [4, 12])])
def test_tensor_scatter(mode, starts):
    arrays = {"x": normal(2, 3, 5, 19), "u": normal(2, 3, 2, 19), "i": starts}
    check("TensorScatter", arrays, 24, oracle=run_reference, mode=mode)


def test_scatter_has_the_same_bits_at_any_thread_count():
    arrays = {"x": normal(4, 2000), "i": picks(4, 300, 1), "u": normal(300, 2000)}
    expected = arrays["x"].copy()
    np.add.at(expected, arrays["i"][:, 0], arrays["u"])
    graph = sartor.load(model_of("ScatterND", arrays, 18, reduction="add").SerializeToString())
    for threads in [1, 3]:
        np.testing.assert_array_equal(
            sartor.compile(graph, threads=threads).run(arrays)["y"], expected
        )


def test_slice_with_steps_from_the_run():
    arrays = {"x": normal(2, 6), "s": np.array([0]), "e": np.array([0]), "a": np.array([-1])}
    for length in [6, 0]:
        arrays |= {"x": normal(2, length), "t": np.array([1])}
        model = model_of("Slice", arrays, 13)
        program = compile_guarded(sartor.load(model.SerializeToString()), "end")
        for start, end, step in itertools.product(
            [-END - 1, -2, 1, END], [-END - 1, -3, 5, 99], [-END - 1, -2, 1, 4]
        ):
            arrays |= {"s": np.array([start]), "e": np.array([end]), "t": np.array([step])}
            # Going backwards, ONNX starts at the first element at the earliest.
            expected = arrays["x"][:, max(start, -length) : end : step]
            assert_close(program.run(arrays)["y"], expected)


@pytest.mark.parametrize("step", [2, -1])
def test_slice_with_extreme_bounds_from_the_run(step):
    x = normal(6)
    inputs = {"x": ["n"], "s": ([1], "int64"), "e": ([1], "int64")}
    model = make_model([node("Slice", "x s e a t")], inputs, weights={"a": [0], "t": [step]})
    program = sartor.compile(sartor.load(model.SerializeToString()))
    for start, end in itertools.product([-END - 1, -END, -2, END], repeat=2):
        actual = program.run({"x": x, "s": np.array([start]), "e": np.array([end])})["y"]
        assert_close(actual, x[max(start, -6) : end : step])


@pytest.mark.parametrize("op", ["L1", "L2", "LogSum", "LogSumExp", "Mean", "Prod", "SumSquare"])
def test_integer_reductions(op):
    check(f"Reduce{op}", {"x": np.int32([[3, -4, 9], [7, 1, 12]])}, 11, axes=[-1], keepdims=0)


def test_integer_mean_rounds_towards_zero():
    check("ReduceMean", {"x": np.int64([[-3, -4], [3, 4]])}, 13, axes=[1])


@pytest.mark.parametrize("op", ["L1", "L2", "LogSum", "LogSumExp", "Max", "Min", "Prod", "Sum"])
def test_reductions_of_nothing(op):
    check(f"Reduce{op}", {"x": normal(2, 0)}, 11, axes=[1])


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_hardmax(opset):
    check("Hardmax", {"x": np.round(normal(2, 3, 4))}, opset, axis=1)


def test_cumsum():
    arrays = {"x": integers("int32", 3, 4) >> 8, "axis": np.int32(-2)}
    check("CumSum", arrays, 11, exclusive=1, reverse=1)


def test_one_hot():
    arrays = {"i": np.float32([[0, 2.5], [-1, 3]]), "d": np.float32([3]), "v": np.float32([4, 9])}
    check("OneHot", arrays, 11, axis=1)
    (y,) = run(model_of("OneHot", arrays, 9), arrays)
    np.testing.assert_array_equal(y[1, 0], [4, 4, 4])


def test_top_k():
    x = np.round(normal(3, 9, 2))
    check("TopK", {"x": x}, 9, "v i", k=4, axis=1)
    check("TopK", {"x": x, "k": [2]}, 10, "v i")
    check("TopK", {"x": x, "k": [0]}, 11, "v i", axis=0)
    check("TopK", {"x": x.astype(np.int64), "k": [9]}, 11, "v i", axis=-2, largest=0)


@pytest.mark.parametrize("attributes", [{}, {"sorted": 0}, {"axis": -1, "sorted": 0}, {"axis": 1}])
def test_unique(attributes):
    check("Unique", {"x": np.float32(normal(2, 9, 8) > 1)}, 11, "y i j n", **attributes)


def test_non_zero():
    check("NonZero", {"x": normal(2, 3, 4) > 0}, 9)
    check("NonZero", {"x": normal(2, 0)}, 13)
    check("NonZero", {"x": np.float32(3)}, 13, oracle=run_reference)


def test_compress():
    check("Compress", {"x": normal(3, 4), "c": [False, True, True]}, 9, axis=1)
    check("Compress", {"x": normal(3, 4), "c": [False, False]}, 11)


def test_non_max_suppression():
    arrays = {"b": normal(2, 20, 4), "s": normal(2, 3, 20)}
    check("NonMaxSuppression", arrays, 10)
    check("NonMaxSuppression", arrays | {"m": END}, 11)
    check("NonMaxSuppression", arrays | {"m": [4], "o": np.float32(0.2), "t": np.float32([1])}, 11)
    check("NonMaxSuppression", {"b": normal(1, 0, 4), "s": normal(1, 3, 0), "m": [4]}, 11)


X = np.zeros((2, 3), np.float32)
BOXES = {"b": normal(1, 2, 4), "s": normal(1, 1, 2), "m": [1]}


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize(
    ("op", "arrays", "message"),
    [
        ("ScatterND", {"x": X, "i": [[2]], "u": X[:1]}, "index 2 is out of range"),
        ("ScatterND", {"x": X, "i": [[0, 3]], "u": X[0, :1]}, "index 3 is out of range"),
        ("ScatterND", {"x": X, "i": [[0], [1]], "u": X[:1]}, "updates (1) must have the size 2"),
        ("ScatterElements", {"x": X, "i": [[0, -END, 0]], "u": X[:1]}, f"index {-END} is out"),
        ("ScatterElements", {"x": X.T, "i": [[0, 0, 0]], "u": X[:1]}, "(3) must fit the data's"),
        ("TensorScatter", {"x": X[None], "u": X[None], "i": [1]}, "index 2 is out of range"),
        ("Slice", {"x": X, "s": [0], "e": [1], "a": [0], "t": [0]}, "must move 1 or more, got 0"),
        ("TopK", {"x": X, "k": [4]}, "k (4) must not exceed the axis (3)"),
        ("TopK", {"x": X, "k": [-1]}, "k must be 0 or more, got -1"),
        ("OneHot", {"i": [0], "d": -2, "v": X[:, 0]}, "0 or more, got -2"),
        ("Compress", {"x": X[:, 0], "c": [False, False, True]}, "index 2 is out of range"),
        ("NonMaxSuppression", BOXES | {"o": np.float32(2)}, "from 0 to 1, got 2"),
    ],
)
def test_bad_values_fail_the_run(op, arrays, message, device):
    arrays = {name: np.asarray(array) for name, array in arrays.items()}
    graph = sartor.load(model_of(op, arrays, 24).SerializeToString())
    program = compile_guarded(graph, "end", device=device)
    with pytest.raises(sartor.Error) as caught:
        program.run(arrays)
    assert message in str(caught.value)
