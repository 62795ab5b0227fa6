"""Reading .tosa files and TOSA MLIR. tests/npu runs Arm's generated cases over every operator."""

import numpy as np
import pytest
from harness import build_graph
from support import ROOT, assert_close, normal, run_tool
from tosa_text import Constant, convolution, rescale, shape, single, tensor, unary, zero

import sartor

CASES = ROOT.parent / "shared/cases/tosa"
shared = pytest.mark.skipif(not CASES.exists(), reason="the shared cases are absent")


def run(text, *arrays, **options):
    """Also by way of a .tosa file's bytes, which a partition gives."""
    graph = sartor.load(text.encode(), **options)
    inputs = dict(zip(graph.inputs, arrays, strict=True))
    (result,) = sartor.compile(graph).run(inputs).values()
    (again,) = sartor.compile(sartor.partition_graph(graph).graph).run(inputs).values()
    assert result.tobytes() == again.tobytes()
    return result


@shared
def test_a_quantised_convolution_gives_the_recorded_result():
    graph = sartor.load(CASES / "conv2d_qi8.tosa")
    (name,) = graph.inputs
    x = np.load(CASES / "conv2d_qi8.input.npy").astype(np.int8)
    (actual,) = sartor.compile(graph).run({name: x}).values()
    assert np.array_equal(actual, np.load(CASES / "conv2d_qi8.tflite_result.npy"))


@shared
@pytest.mark.parametrize(
    "name", ["add_f32", "conv2d_f32_tf", "conv2d_qi8", "lstm_stateful_f32", "simple_maxpool2d"]
)
@pytest.mark.parametrize("to", ["tosa", "tosa-mlir", "mlir"])
def test_shared_files_run_and_are_written_again(name, to, tmp_path):
    graph = sartor.load(CASES / f"{name}.tosa")
    assert sartor.check_graph(graph).ok
    inputs = {k: (normal(*port.shape) * 3).astype(port.dtype) for k, port in graph.inputs.items()}
    sartor.export_graph(graph, to, tmp_path / "again.mlir")
    first, second = (
        sartor.compile(graph, device="reference"),
        sartor.compile(sartor.load(tmp_path / "again.mlir")),
    )
    for _ in range(2):
        for actual, expected in zip(
            second.run(inputs).values(), first.run(inputs).values(), strict=True
        ):
            assert_close(actual, expected, 1e-5, cancels=True)


@shared
@pytest.mark.parametrize("command", ["run", "check"])
def test_version_0_80_is_refused(command):
    result = run_tool("sartor", command, CASES / "conv2d_qi8_v0_80.tosa")
    assert (
        result.returncode == 1 and "expected a file of TOSA 1, got version 0.80.1" in result.stderr
    )


def test_a_damaged_file_is_an_error_or_a_model(tmp_path):
    weights = normal(2, 2, 1, 1)

    def build(x):
        return sartor.cond(
            sartor.sum(x) > 0, lambda: sartor.relu(sartor.conv(x, weights)), lambda: x
        )

    (path,) = sartor.export_graph(
        build_graph(build, [([1, 2, 3, 3],)]), "tosa", tmp_path / "m.tosa"
    )
    whole = path.read_bytes()
    for size in range(8, len(whole) - 8, 61):
        with pytest.raises(sartor.Error, match="cut short or damaged"):
            sartor.load(whole[:size])
    refused = 0
    for place in range(8, len(whole), 3):
        try:
            sartor.load(
                whole[:place] + bytes([whole[place] ^ (1 << place % 8)]) + whole[place + 1 :]
            )
        except sartor.Error:
            refused += 1
    assert refused > len(whole) / 10


def test_mlir_in_the_dialects_own_syntax():
    text = """// A comment.
    module {
      tosa.variable @count = dense<1.0> : tensor<2xf32>
      func.func private @other() { return }
      func.func @main(%x: tensor<2xf32> {tosa.tensor_name = "x"}, %c: tensor<i1>) -> tensor<2xf32> {
        %w = "tosa.const"() <{values = dense_resource<w> : tensor<2xf32>}> : () -> tensor<2xf32>
        %old = tosa.variable_read @count : tensor<2xf32>
        %new = tosa.cond_if %c : tensor<i1> -> tensor<2xf32> {
          %sum = tosa.add %x, %old : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          tosa.yield %sum : tensor<2xf32>
        } else {
          tosa.yield %w : tensor<2xf32>
        }
        tosa.variable_write @count, %new : tensor<2xf32>
        return %old : tensor<2xf32>
      }
    }
    {-# dialect_resources: {builtin: {w: "0x040000000000004000004040"}} #-}"""
    program = sartor.compile(sartor.load(text.encode()))
    results = [
        program.run({"x": np.float32([5, 7]), "input_1": np.array(flag)})["output_0"].tolist()
        for flag in [True, False, True]
    ]
    assert results == [[1, 1], [6, 8], [2, 3]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (unary("?", 2), "expected a tensor of fixed sizes, as TOSA 1.0 has, got tensor<?x2xf32>"),
        (
            single("conv2d", [tensor(1, 1, 1, 1)] * 2 + [zero()], tensor(1, 1, 1, 1)),
            "from before TOSA 1.0",
        ),
        (single("reverse", [tensor(2)], tensor(2)), "expected the attribute axis"),
        (single("cast", [tensor(2, of="ui8")], tensor(2)), "unsigned operands only for a rescale"),
        (
            single("dim", [tensor(2)], "!tosa.shape<1>"),
            'expected an operator of TOSA 1.0, got "tosa.dim"',
        ),
        (unary(2).replace("return", "retrun"), "line 3"),
        (
            unary(2).replace("@main", "@a") + unary(2).replace("@main", "@b"),
            "one named main, got 2",
        ),
        (convolution(8, 3, stride=2), "expected valid TOSA, got 1 violation"),
        ("func.func @main() { " + "(" * 100000, "brackets may nest"),
    ],
    ids=lambda value: value[:30],
)
def test_faulty_mlir(text, expected):
    with pytest.raises(sartor.Error) as caught:
        sartor.load(text.encode())
    assert expected in str(caught.value)


def test_a_custom_operator_is_built_by_the_users_function():
    names = {
        "operator_name": '"scale"',
        "domain_name": '"acme"',
        "implementation_attrs": '"\\03\\FF"',
    }
    text = single("custom", [tensor(2)], tensor(2), **names)
    custom = {"acme.scale": lambda inputs, attributes: inputs[0] * sum(attributes)}
    assert run(text, np.float32([1, 2]), custom_operators=custom).tolist() == [258, 516]
    with pytest.raises(sartor.Error, match=r'expected a function for "acme\.scale"'):
        sartor.load(text.encode())
    with pytest.raises(
        sartor.Error, match=r"expected tensors of \[float32\[2\]\], got \[float32\[\]\]"
    ):
        sartor.load(text.encode(), custom_operators={"acme.scale": lambda x, _: sartor.sum(x[0])})


def ints(*shape):
    return tensor(*shape, of="i32")


def test_integer_operators_round_as_tosa_says():
    x = np.int32([5, -5, 6, -(2**31)])
    shifted = single(
        "arithmetic_right_shift", [ints(4), Constant(ints(4), [1, 1, 0, 31])], ints(4), round=True
    )
    assert run(shifted, x).tolist() == [3, -2, 6, -1]
    product = single(
        "mul", [ints(4), Constant(ints(1), 3), Constant(tensor(1, of="i8"), 2)], ints(4)
    )
    assert run(product, x).tolist() == [4, -4, 5, -3 * 2**29]
    assert run(unary(4, of="i32", op="clz"), np.int32([0, 1, -1, 2**16])).tolist() == [
        32,
        31,
        0,
        15,
    ]
    assert run(rescale("i32", "i8", shift=4), np.int32([1, -1, 2, 7])).tolist() == [
        63,
        -62,
        125,
        127,
    ]
    cast = single("cast", [tensor(4)], tensor(4, of="i8"))
    assert run(cast, np.float32([0.5, 1.5, -2.6, 300])).tolist() == [0, 2, -3, 127]


def test_integer_pooling_and_resizing():
    x = np.int8([1, 2, 4, -128]).reshape(1, 1, 4, 1)
    data, steps = (
        tensor(1, 1, 4, 1, of="i8"),
        {"kernel": [1, 2], "stride": [1, 1], "pad": [0, 0, 1, 0]},
    )
    mean = single("avg_pool2d", [data, zero("i8"), zero("i8")], data, acc_type="i32", **steps)
    assert run(mean, x).ravel().tolist() == [1, 2, 3, -62]
    operands = [data, shape(1, 1, 2, 1), shape(0, 0), shape(0, 0)]
    blended = single("resize", operands, ints(1, 1, 7, 1), mode="#tosa.resize_mode<BILINEAR>")
    assert run(blended, x).ravel().tolist() == [2, 3, 4, 6, 8, -124, -256]


def test_nan_may_be_ignored():
    ignoring, x = {"nan_mode": "#tosa.nan_mode<IGNORE>"}, np.float32([np.nan, -np.inf, -np.inf])
    assert run(single("argmax", [tensor(3)], ints(), axis=0, **ignoring), x) == 1
    assert run(single("argmax", [tensor(3)], ints(), axis=0), x) == 0
    larger = single("maximum", [tensor(3), Constant(tensor(1), 2.0)], tensor(3), **ignoring)
    assert run(larger, x).tolist() == [2, 2, 2]
