"""Casts, quantisation and packing, against ONNX Runtime where it has the op and types."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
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

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def number_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def model_for(nodes, inputs, weights=None, opset=21, outputs=("y",)):
    """Every axis of every input is a symbol."""
    specs = {
        name: ([f"{name}{axis}" for axis in range(x.ndim)], x.dtype) for name, x in inputs.items()
    }
    return make_model(nodes, specs, outputs, weights, opset)


def run(model, inputs):
    graph = sartor.load(model.SerializeToString())
    return list(compile_guarded(graph, "end").run(inputs).values())


def check(nodes, inputs, weights=None, opset=21, outputs=("y",), oracle=run_onnxruntime):
    model = model_for(nodes, inputs, weights, opset, outputs)
    for actual, expected in zip(run(model, inputs), oracle(model, inputs), strict=True):
        assert_close(actual, expected, 0)


def scales(*shape):
    return np.asarray(np.abs(normal(*shape)) / 30 + 0.01)


@pytest.mark.parametrize("before", ["Identity", "Relu"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int4"])
def test_a_quantized_nan_is_the_lowest_code(dtype, before):
    """As in ONNX Runtime on x86-64."""
    nodes = [
        node(before, "x", "a"),
        node("QuantizeLinear", "a scale zero", "q"),
        node("DequantizeLinear", "q scale zero"),
    ]
    x = np.tile(np.float32([np.nan, 1, np.inf, 0.3, np.nan]), 7)
    weights = {"scale": np.float32(0.5), "zero": np.array(3).astype(dtype)}
    graph = sartor.load(model_for(nodes, {"x": x}, weights).SerializeToString())
    limits = ml_dtypes.iinfo(dtype)
    codes = np.tile(np.float32([limits.min, 5, limits.max, 4, limits.min]), 7)
    for options in [{}, {"optimize": 0}, {"device": "reference"}, {"device": "vulkan"}]:
        assert_close(sartor.compile(graph, **options).run({"x": x})["y"], (codes - 3) / 2, 0)


@pytest.mark.parametrize("opset", [19, 24])
@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", FLOAT8)
def test_cast_to_float8(dtype, saturate, opset):
    x = np.float32([np.nan, np.inf, -np.inf, 0, 1e9, -1e9, 465, 250, 6.2e4, *normal(50) * 100])
    nodes = [
        node("Cast", "x", "t", to=number_of(dtype), saturate=saturate),
        node("CastLike", "t x"),
    ]
    check(nodes, {"x": x}, opset=opset, oracle=run_reference)


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cast_to_a_power_of_two(dtype, mode):
    points = np.outer(2.0 ** np.arange(-127, 128), [1, 1.5]).ravel().astype(dtype)
    x = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    nodes = [node("Cast", "x", to=TensorProto.FLOAT8E8M0, round_mode=mode)]
    check(nodes, {"x": x}, opset=24, oracle=run_reference)


@pytest.mark.parametrize(
    ("x", "attributes", "codes"),
    [
        ([0, np.nan, np.inf, 2e38, 1e-40], {}, [0, 255, 254, 254, 0]),
        ([0, np.nan, np.inf, 2e38, 1e-40], {"saturate": 0, "round_mode": "nearest"}, [255] * 5),
        ([2**60 - 1, 2**60, 2**60 + 1], {"round_mode": "down"}, [186, 187, 187]),
        ([2**60 - 1, 2**60, 2**60 + 1], {}, [187, 187, 188]),
    ],
)
def test_powers_of_two_at_the_edges_follow_the_specification(x, attributes, codes):
    inputs = {"x": np.array(x)}
    nodes = [node("Cast", "x", to=TensorProto.FLOAT8E8M0, **attributes)]
    assert run(model_for(nodes, inputs, opset=24), inputs)[0].view("u1").tolist() == codes


@pytest.mark.parametrize("dtype", ["int2", "uint2", "int4", "uint4"])
def test_cast_to_few_bits(dtype):
    for x in [np.arange(-20, 20, 0.25, np.float32), np.arange(-20, 20)]:
        wrapped = [x.astype(np.int32).astype(dtype)]
        nodes = [node("Cast", "x", to=number_of(dtype))]
        check(nodes, {"x": x}, opset=25, oracle=lambda *_, wrapped=wrapped: wrapped)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("count", [0, 1, 7, 70])
def test_tensors_of_every_type_are_read(count, raw):
    for number in sorted(helper.get_all_tensor_dtypes() - {8, 15}):
        dtype = helper.tensor_dtype_to_np_dtype(number)
        values = (np.arange(count) % 3 - (dtype.kind in "ifc" or "int4" in dtype.name)).astype(
            dtype
        )
        values = values * (1 + 2j) if dtype.kind == "c" else values
        model = make_model([node("Identity", "w")], {})
        listed = helper.make_tensor("w", number, [count], values)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, "w") if raw else listed)
        expected = onnx.numpy_helper.to_array(model.graph.initializer[0])
        (actual,) = run(model, {})
        assert (actual.dtype, actual.tobytes()) == (dtype, expected.tobytes())


@pytest.mark.parametrize(
    ("opset", "dtype", "shape", "parameter_shape", "attributes"),
    [
        (10, "uint8", (3, 19), (), {}),
        (10, "int8", (19,), (1,), {}),
        (13, "int8", (2, 3, 5), (3,), {}),
        (13, "uint8", (0, 3), (3,), {"axis": -1}),
        (19, "float8_e4m3fn", (3, 19), (3,), {"axis": 0}),
        (21, "int16", (2, 9, 3), (2, 3, 3), {"block_size": 4}),
        (21, "int4", (3, 32), (3, 2), {"block_size": 16}),
        (21, "uint4", (5, 3), (1, 3), {"block_size": 8, "axis": 0}),
    ],
)
def test_quantize_and_dequantize(opset, dtype, shape, parameter_shape, attributes):
    zeros = np.asarray(np.abs(normal(*parameter_shape)) * 2 * (dtype not in FLOAT8)).astype(dtype)
    nodes = [
        node("QuantizeLinear", "x scale zero", "q", **attributes),
        node("DequantizeLinear", "q scale zero", **attributes),
    ]
    weights = {"scale": scales(*parameter_shape), "zero": zeros}
    check(nodes, {"x": normal(*shape) * 3}, weights, opset)


@pytest.mark.parametrize("precision", [0, TensorProto.FLOAT])
def test_quantize_divides_in_the_type_that_is_asked_for(precision):
    nodes = [node("QuantizeLinear", "x s", output_dtype=TensorProto.INT16, precision=precision)]
    inputs = {"x": (normal(99) * 100).astype("float16")}
    check(nodes, inputs, {"s": np.float16(0.03)}, opset=23, oracle=run_reference)


def test_dequantize_by_powers_of_two_to_bfloat16():
    nodes = [node("DequantizeLinear", "x s", block_size=4, output_dtype=TensorProto.BFLOAT16)]
    inputs = {"x": normal(3, 8).astype(ml_dtypes.float4_e2m1fn)}
    weights = {"s": scales(3, 2).astype(ml_dtypes.float8_e8m0fnu)}
    check(nodes, inputs, weights, opset=24, oracle=run_reference)


@pytest.mark.parametrize("x", [normal(7, 19), np.abs(normal(5)), -np.abs(normal(5))])
def test_dynamic_quantize(x):
    nodes = [node("DynamicQuantizeLinear", "x", "y scale zero")]
    check(nodes, {"x": x}, opset=11, outputs=("y", "scale", "zero"))


@pytest.mark.parametrize("shapes", [[(2, 7, 33), (33, 19)], [(33,), (33, 19)], [(0, 33), (33, 19)]])
def test_integer_matmuls_with_a_zero_point_for_each_column(shapes):
    inputs = {"a": np.resize(integers("uint8", 99), shapes[0])}
    weights = {"b": integers("uint8", *shapes[1]), "az": np.uint8(7), "bz": integers("uint8", 19)}
    check([node("MatMulInteger", "a b az bz")], inputs, weights, 10)
    weights |= {"as": scales(), "bs": scales(19), "ys": np.float32(2), "yz": np.uint8(101)}
    check([node("QLinearMatMul", "a as az b bs bz ys yz")], inputs, weights, 10)


def test_integer_matmul_with_a_zero_point_for_each_row():
    a, b, zeros = integers("int8", 5, 5), integers("uint8", 5, 3), integers("int8", 5)
    inputs = {"a": a, "b": b, "az": zeros}
    (actual,) = run(model_for([node("MatMulInteger", "a b az")], inputs), inputs)
    assert_close(actual, (a.astype("i4") - zeros[:, None]) @ b.astype("i4"))


def test_quantized_matmul_of_float8():
    a, b = (normal(*shape).astype(FLOAT8[0]) for shape in [(3, 4), (4, 5)])
    weights = {"s": np.float32(0.5), "z": np.zeros((), FLOAT8[0])}
    model = model_for([node("QLinearMatMul", "a s z b s z s z")], {"a": a, "b": b}, weights)
    expected = (a.astype("f8") @ b.astype("f8") / 2).astype(FLOAT8[0])
    assert_close(run(model, {"a": a, "b": b})[0], expected)


@pytest.mark.parametrize(
    ("shape", "filters", "attributes"),
    [
        ((2, 3, 9, 8), (19, 3, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((1, 19, 7, 7), (19, 1, 3, 3), {"group": 19, "auto_pad": "SAME_LOWER"}),
        ((1, 8, 11), (6, 4, 2), {"group": 2, "dilations": [3], "kernel_shape": [2]}),
    ],
)
def test_integer_convolutions(shape, filters, attributes):
    inputs = {"x": integers("uint8", *shape)}
    weights = {"w": integers("uint8", *filters), "xz": np.uint8(99), "wz": np.uint8(130)}
    check([node("ConvInteger", "x w xz wz", **attributes)], inputs, weights, 10)
    weights |= {"xs": scales(), "ws": scales(filters[0]), "ys": np.float32(1), "yz": np.uint8(9)}
    weights["b"] = integers("int16", filters[0]).astype("int32")
    check([node("QLinearConv", "x xs xz w ws wz ys yz b", **attributes)], inputs, weights, 10)


@pytest.mark.parametrize("word", ["uint8", "uint32"])
@pytest.mark.parametrize(
    "spelling",
    [
        {"bits": 1},
        {"bits": 7},
        {"radix": 3, "group_size": 5},
        {"radix": 3, "group_size": 39},
        {"radix": 234, "group_size": 8},
    ],
)
def test_pack_and_unpack(spelling, word):
    nodes = [
        node("Pack", "x", "y", axis=0, output_type=number_of(word), **spelling),
        node("Shape", "x", "shape"),
        node("Gather", "shape first", "count"),
        node("Unpack", "y count", "back", axis=-2, **spelling),
    ]
    codes = integers("uint8", 83, 3) % (spelling.get("radix") or 2 ** spelling["bits"])
    model = model_for(nodes, {"x": codes}, {"first": 0}, 29, ("y", "back"))
    program = compile_guarded(sartor.load(model.SerializeToString()), "end")
    for count in [0, 1, 40, 83]:
        inputs = {"x": codes[:count]}
        packed, back = program.run(inputs).values()
        assert_close(packed, run_reference(model, inputs)[0])
        assert_close(back, inputs["x"])


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_gguf_blocks_of_random_bytes(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    blocks = 300 if "fp4" in name else 24
    inputs = {"x": integers("uint8", blocks * size)}
    nodes = [node("DequantizePacked", "x", format=name, shape=[blocks // 2, 2 * elements])]
    check(nodes, inputs, opset=29, oracle=run_reference)


U8 = np.zeros((2, 3), "uint8")


@pytest.mark.parametrize(
    ("refused", "weights", "message"),
    [
        (node("Cast", "x", to=8), {}, "got string"),
        (node("Cast", "x", to=15), {}, "got complex128"),
        (node("Cast", "x", to=128), {}, "got ONNX's type 128"),
        (node("Cast", "x", to=24, round_mode="odd"), {}, 'up, down, nearest, got "odd"'),
        (node("BitCast", "x", to=1), {}, "the 8 bits of uint8, got float32"),
        (node("DequantizeLinear", "x s z"), {"s": 1.0, "z": 1}, "must hold uint8, got int64[]"),
        (node("DequantizeLinear", "x s", axis=2), {"s": np.ones(3)}, "got 2"),
        (node("DequantizeLinear", "x x"), {}, "16 bits or more, got uint8"),
        (node("Pack", "x"), {}, "got neither"),
        (node("Pack", "x", bits=2, radix=4), {}, "got both"),
        (node("Pack", "x", bits=64), {}, "bits must be from 1 to 8, got 64"),
        (node("Pack", "x", radix=3, group_size=40), {}, "below 2^63, got 3^40"),
        (node("Pack", "x", bits=2, output_type=1), {}, "uint8 or uint32, got float32"),
        (node("Unpack", "x n", bits=2), {"n": 3}, "expected 1 words for the count, got 3"),
        (node("Unpack", "x n", bits=2), {"n": -1}, "count must be 0 or more, got -1"),
        (node("DequantizePacked", "x", format="q4", shape=[32]), {}, 'gguf:nvfp4, got "q4"'),
        (
            node("DequantizePacked", "w", format="gguf:q4_0", shape=[3]),
            {"w": U8[0]},
            "a multiple of 32, got [3]",
        ),
        (
            node("DequantizePacked", "w", format="gguf:q4_0", shape=[32]),
            {"w": U8[0]},
            "expected 18 bytes for the shape [32], got 3",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusal(refused, weights, message):
    model = make_model([refused], {"x": ([2, 3], "uint8")}, weights=weights, opset=29)
    with pytest.raises(sartor.Error) as caught:
        sartor.load(model.SerializeToString())
    assert message in str(caught.value)
