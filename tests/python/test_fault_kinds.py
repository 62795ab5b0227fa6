"""Kinds of fault that other runtimes have had, mostly in a rewrite or an old opset's rule.

Each model runs with fixed and with symbolic sizes, stitched and not, against NumPy or ONNX Runtime
without its optimiser.
"""

import numpy as np
import pytest
from onnx import TensorProto
from single_nodes import has_cancellation
from support import NARROW_CPU, assert_close, make_model, node, normal, run_onnxruntime

import sartor


def check(nodes, inputs, weights=None, opset=20, expected=None, tolerance=1e-5, atol=0):
    fixed = {name: (array.shape, array.dtype) for name, array in inputs.items()}
    symbolic = {n: ([f"{n}{i}" for i in range(a.ndim)], a.dtype) for n, a in inputs.items()}
    models = [make_model(nodes, types, weights=weights, opset=opset) for types in [fixed, symbolic]]
    if expected is None:
        (expected,) = run_onnxruntime(models[0], inputs)
    for model in models:
        for options in [{}, {"optimize": 0, "cpu": NARROW_CPU}]:
            program = sartor.compile(sartor.load(model.SerializeToString()), **options)
            actual = program.run(inputs)["y"]
            assert_close(actual, expected, tolerance, atol=atol, cancels=has_cancellation(model))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
@pytest.mark.parametrize("pads", [[1, 2, 2, 1], [-1, 1, 0, -2]])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "Conv"])
def test_padding_stays_apart_from_a_windows_own(op, pads, mode):
    nodes = [
        node("Pad", "x pads", "p", mode=mode),
        node(op, "p w" if op == "Conv" else "p", kernel_shape=[3, 3], pads=[1, 0, 0, 1]),
    ]
    weights = {"pads": [0, 0, *pads[:2], 0, 0, *pads[2:]], "w": normal(4, 3, 3, 3)}
    check(nodes, {"x": -abs(normal(1, 3, 6, 7)) - 1}, weights)


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("size", [2, 5, 6])
def test_no_window_starts_in_the_padding(op, size):
    options = {"kernel_shape": [2], "strides": [3], "pads": [1, 1], "ceil_mode": 1}
    check([node(op, "x", **options)], {"x": normal(1, 2, size)}, opset=22)


@pytest.mark.parametrize(("mode", "pads"), [("SAME_UPPER", [1, 2]), ("SAME_LOWER", [2, 1])])
def test_automatic_padding_follows_the_dilated_kernel(mode, pads):
    x, weights = {"x": normal(1, 2, 9)}, {"w": normal(3, 2, 2)}
    explicit = [node("Conv", "x w", dilations=[3], pads=pads)]
    (expected,) = run_onnxruntime(make_model(explicit, {"x": [1, 2, 9]}, weights=weights), x)
    check([node("Conv", "x w", dilations=[3], auto_pad=mode)], x, weights, expected=expected)


@pytest.mark.parametrize(
    "options",
    [
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"output_padding": [1, 0], "pads": [0, 1, 1, 0]},
        {"output_shape": [8, 9]},
    ],
)
def test_the_size_of_a_transposed_convolution(options):
    nodes = [node("ConvTranspose", "x w", strides=[2, 2], **options)]
    check(nodes, {"x": normal(1, 2, 4, 4)}, {"w": normal(2, 3, 3, 4)})


@pytest.mark.parametrize(
    "mode", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_resizing_keeps_its_coordinate_mode(mode):
    resize = node("Resize", "x", mode="linear", coordinate_transformation_mode=mode)
    resize.input.extend(["", "", "sizes"])
    check([resize], {"x": normal(1, 2, 3, 5)}, {"sizes": [1, 2, 7, 1]})


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("Gather", "x i"),
        ("GatherElements", "x i"),
        ("GatherND", "x i"),
        ("ScatterElements", "x i pair"),
        ("ScatterND", "x i single"),
    ],
)
def test_negative_indices_count_from_the_end(op, inputs):
    weights = {"pair": normal(2, 2), "single": normal(2), "shape": [2, 2]}
    nodes = [node("Reshape", "flat shape", "i"), node(op, inputs)]
    check(nodes, {"x": normal(4, 3), "flat": np.array([-1, -3, -4, 2])}, weights)


@pytest.mark.parametrize("second", [[1, 0, 2], [2, 0, 1], [0, 2, 1], [1, 2, 0]])
def test_transposes_of_a_cube_compose_in_order(second):
    nodes = [node("Transpose", "x", "t", perm=[1, 2, 0]), node("Transpose", "t", perm=second)]
    check(nodes, {"x": normal(3, 3, 3)})


@pytest.mark.parametrize(("a", "b"), [((3, 1), (1, 4)), ((1, 1), (3, 4)), ((3, 4), (1, 1))])
def test_either_side_of_a_broadcast_may_be_one(a, b):
    inputs = {"a": normal(*a), "b": normal(*b)}
    check([node("Sub", "a b")], inputs)
    check([node("Shape", "b", "s"), node("Expand", "a s")], inputs)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_each_opset_has_its_own_default_axis(op, opset):
    check([node(op, "x")], {"x": normal(2, 3, 4)}, opset=opset)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("divisor", [4, -4, 3])
def test_the_signs_of_integer_quotients_and_remainders(dtype, divisor):
    x, weights = np.arange(-9, 10, dtype=dtype), {"d": np.array(divisor, dtype)}
    check([node("Div", "x d")], {"x": x}, weights, expected=np.trunc(x / divisor).astype(dtype))
    check([node("Mod", "x d")], {"x": x}, weights, expected=x % divisor)
    check([node("Mod", "x d", fmod=1)], {"x": x}, weights, expected=np.fmod(x, divisor))


@pytest.mark.parametrize(
    ("op", "limit"),
    [
        ("Softplus", lambda x: x.clip(0)),
        ("Mish", lambda x: x.clip(0)),
        ("Gelu", lambda x: x.clip(0)),
        ("Elu", lambda x: x.clip(-1)),
        ("Sigmoid", lambda x: x.clip(0, 1)),
        ("Tanh", np.sign),
    ],
)
def test_activations_reach_their_limits(op, limit):
    for size in [100, 1e4, 3e37]:
        x = np.float32([-size, size])
        check([node(op, "x")], {"x": x}, expected=limit(x), atol=1e-40)  # exp(-100) is not 0.


@pytest.mark.parametrize("op", ["LayerNormalization", "InstanceNormalization"])
def test_a_large_mean_does_not_cancel_the_variance(op):
    x = np.float32(4096 + np.arange(64).reshape(1, 1, 64) % 8)
    size = 64 if op == "LayerNormalization" else 1
    weights = {"s": np.ones(size, np.float32), "b": np.zeros(size, np.float32)}
    check([node(op, "x s b")], {"x": x}, weights, expected=(x - x.mean()) / x.std())


@pytest.mark.parametrize("through", ["INT32", "INT8", "BOOL", "FLOAT16", "BFLOAT16"])
def test_a_lossy_pair_of_casts_stays(through):
    nodes = [
        node("Cast", "x", "narrow", to=getattr(TensorProto, through)),
        node("Cast", "narrow", to=TensorProto.FLOAT),
    ]
    check(nodes, {"x": np.float32([0, 1.2345678, -77.7777, 100.001])}, tolerance=0)


@pytest.mark.parametrize(("alpha", "beta"), [(1.0, 0.0), (0.5, 2.0), (-1.0, 1.0)])
def test_batch_norm_after_any_gemm(alpha, beta):
    nodes = [
        node("Gemm", "x w c", "g", alpha=alpha, beta=beta, transA=1, transB=1),
        node("BatchNormalization", "g scale shift mean variance"),
    ]
    weights = {name: normal(5) for name in ["c", "scale", "shift", "mean"]}
    check(nodes, {"x": normal(4, 5)}, weights | {"w": normal(5, 4), "variance": abs(normal(5))})


@pytest.mark.parametrize(("first", "second"), [(1, 1), (2, 1), (1, 2), (2, 2)])
def test_a_spelled_out_norm_keeps_its_axes(first, second):
    nodes = [
        node("ReduceMean", "x", "mean", axes=[first]),
        node("Sub", "x mean", "centred"),
        node("Mul", "centred centred", "squares"),
        node("ReduceMean", "squares", "variance", axes=[second]),
        node("Add", "variance epsilon", "shifted"),
        node("Sqrt", "shifted", "deviation"),
        node("Div", "centred deviation"),
    ]
    check(nodes, {"x": normal(4, 4, 4)}, {"epsilon": np.float32(1e-3)}, opset=13)


@pytest.mark.parametrize("weight", [127, -128])
def test_eight_bit_products_do_not_saturate(weight):
    x, w = np.full((3, 64), 255, np.uint8), np.full((64, 17), weight, np.int8)
    expected = x.astype(np.int32) @ w.astype(np.int32)
    check([node("MatMulInteger", "x w")], {"x": x}, {"w": w}, expected=expected)
    inputs, weights = {"x": x[..., None]}, {"w": w.T[..., None]}
    check([node("ConvInteger", "x w")], inputs, weights, expected=expected[..., None])
