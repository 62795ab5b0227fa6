"""8-bit products, against exact integer arithmetic. ONNX Runtime's own saturate on AVX2."""

import platform

import numpy as np
import onnx
import pytest
from kernel_checks import methods, profile
from mil.layers import windows
from package_files import disassembled
from support import (
    NARROW_CPU,
    WIDE_CPU,
    compile_guarded,
    compile_package,
    integers,
    make_model,
    node,
    normal,
    run_emulated,
)

import sartor


def bell(*shape, dtype="int8"):
    """As trained weights are: a few pairs could saturate."""
    return (
        np.clip(np.rint(normal(*shape) * 31), -128, 127) + (128 if dtype == "uint8" else 0)
    ).astype(dtype)


def harsh(dtype, *shape):
    """Half of them are the extremes."""
    limits = np.iinfo(dtype)
    return np.clip(
        np.rint(normal(*shape) * 190 + (limits.min + 128)), limits.min, limits.max
    ).astype(dtype)


def exact_conv(x, w, strides=(1, 1), pads=(0,) * 4, dilations=(1, 1), group=1):
    parts = zip(np.split(x, group, 1), np.split(w, group), strict=True)
    pairs = list(zip(pads[:2], pads[2:], strict=True))
    sums = [
        np.tensordot(
            windows(np.float64(a), w.shape[2:], strides, pairs, dilations),
            b,
            ((1, 4, 5), (1, 2, 3)),
        )
        for a, b in parts
    ]
    return np.concatenate(sums, 3).transpose(0, 3, 1, 2).astype(np.int64)


def check_exactly(model, runs, expected, folder, arm=("aarch64", "aarch64+dotprod")):
    graph = sartor.load(model.SerializeToString())
    programs = [
        compile_guarded(graph, "end", threads=3),
        compile_guarded(graph, "start", cpu=WIDE_CPU),
    ]
    if programs[0].cpu != NARROW_CPU:
        programs.append(compile_guarded(graph, "end", cpu=NARROW_CPU))
    for inputs in runs:
        wanted = expected(**inputs)
        for program in programs:
            np.testing.assert_array_equal(program.run(inputs)["y"], wanted)
    for cpu in arm:
        compile_package(model, cpu, folder)
        np.testing.assert_array_equal(run_emulated(folder, inputs), wanted)


@pytest.mark.parametrize(
    ("data", "weights", "zero"),
    [
        ("uint8", lambda: bell(768, 700), 0),
        ("int8", lambda: bell(9000, 37), 0),
        ("uint8", lambda: harsh("int8", 260, 70), 0),
        ("uint8", lambda: bell(64, 50, dtype="uint8"), 128),
        ("int8", lambda: harsh("uint8", 130, 33), 3),
        ("uint8", lambda: harsh("int8", 51, 20), -7),
        ("uint8", lambda: harsh("int8", 1001, 5), 0),
    ],
)
@pytest.mark.parametrize("is_zero_given", [False, True])
def test_matmul(data, weights, zero, is_zero_given, tmp_path):
    w, point = weights(), np.array(19, data)
    constants = {"w": w, "wz": np.array(zero, w.dtype)} | ({} if is_zero_given else {"xz": point})
    types = {"x": (["rows", len(w)], data)} | ({"xz": ([], data)} if is_zero_given else {})
    model = make_model([node("MatMulInteger", "x w xz wz")], types, weights=constants)
    runs = [
        {"x": harsh(data, rows, len(w))} | ({"xz": point} if is_zero_given else {})
        for rows in [0, 1, 2, 3, 4, 50, 5]
    ]
    check_exactly(
        model,
        runs,
        lambda x, **_: np.int64((x - 19.0) @ (w - float(zero))),
        tmp_path,
        ["aarch64", "aarch64+dotprod"][is_zero_given:],
    )


def test_the_largest_products_do_not_saturate(tmp_path):
    """Each pair in turn, among weights that leave the steps on bytes worth while."""
    w = np.zeros((256, 64), np.int8)
    for column, pair in enumerate(
        [(127, 127), (-128, -128), (127, 2), (-1, -128), (64, 64), (-64, -65)] * 2
    ):
        w[6 * column : 6 * column + 2, 5 * column] = pair
    model = make_model([node("MatMulInteger", "x w")], {"x": ([9, 256], "uint8")}, weights={"w": w})
    check_exactly(
        model, [{"x": np.full((9, 256), 255, np.uint8)}], lambda x: np.int64(x) @ w, tmp_path
    )


CONVOLUTIONS = {
    "pointwise": ((40, 96, 1, 1), {}),
    "strided": ((24, 32, 3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 0]}),
    "dilated": ((17, 12, 3, 2), {"dilations": [2, 1], "pads": [2, 0, 1, 1]}),
    "grouped": ((48, 8, 2, 3), {"group": 3, "pads": [1] * 4}),
    "even": ((9, 10, 3, 3), {"pads": [1] * 4}),
    "odd": ((16, 9, 3, 3), {"pads": [1] * 4}),
    "stem": ((32, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
    "grey": ((20, 1, 3, 5), {"dilations": [2, 1]}),
    "patches": ((64, 4, 4, 2), {"strides": [4, 2]}),
    "dilated stem": ((8, 2, 3, 3), {"dilations": [1, 2], "pads": [1] * 4}),
    "strided depthwise": ((32, 1, 3, 3), {"group": 32, "strides": [2, 2], "pads": [0, 0, 1, 1]}),
    "depthwise": ((44, 1, 5, 5), {"group": 44, "pads": [2] * 4}),
    "narrow": ((4, 32, 3, 3), {"pads": [1] * 4}),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
@pytest.mark.parametrize(
    ("data", "weights"), [("uint8", bell), ("int8", lambda *shape: harsh("int8", *shape))]
)
def test_convolution(name, data, weights, tmp_path):
    shape, options = CONVOLUTIONS[name]
    w, channels = weights(*shape), shape[1] * options.get("group", 1)
    types = {"x": (["batch", channels, "height", 11], data)}
    model = make_model(
        [node("ConvInteger", "x w xz", **options)],
        types,
        weights={"w": w, "xz": np.array(100, data)},
    )
    runs = [{"x": harsh(data, batch, channels, height, 11)} for batch, height in [(2, 13), (1, 7)]]
    check_exactly(
        model,
        runs,
        lambda x: exact_conv(np.int64(x) - 100, w, **options),
        tmp_path,
        ["aarch64+dotprod" if data == "uint8" else "aarch64"],
    )


@pytest.mark.parametrize(
    "weights",
    [bell(80, 64, 3, 3), np.full((64, 128, 3, 3), -128, np.int8), harsh("int8", 64, 96, 3, 3)],
    ids=["bell", "largest", "harsh"],
)
def test_winograd_is_exact(weights, tmp_path):
    """The largest sums leave room for the smaller patch alone."""
    shape = [1, weights.shape[1], 30, 27]
    model = make_model(
        [node("ConvInteger", "x w xz", pads=[1] * 4)],
        {"x": (shape, "uint8")},
        weights={"w": weights, "xz": np.uint8(0)},
    )
    # The signs of the transform's factors, at which its values are largest.
    stripes = np.resize([0, 255, 255, 0], 30)
    checks = np.broadcast_to(np.where(stripes[:, None] == stripes[:27], 255, 0), shape)
    runs = [
        {"x": x.astype(np.uint8)} for x in [np.full(shape, 255), checks, harsh("uint8", *shape)]
    ]
    assert (
        "winograd" in methods(model, runs[0], tmp_path, "--cpu", NARROW_CPU)
        or platform.machine() != "x86_64"
    )
    check_exactly(
        model, runs, lambda x: exact_conv(x, weights, pads=[1] * 4), tmp_path, ["aarch64"]
    )


@pytest.mark.parametrize(
    ("op", "data", "shape", "options"),
    [
        ("MatMulInteger", [5, 64], [64, 40], {}),
        ("ConvInteger", [1, 32, 5, 6], [32, 1, 3, 3], {"group": 32}),
        ("ConvInteger", [1, 3, 5, 6], [32, 3, 3, 3], {}),
    ],
)
def test_weights_may_be_broadcast(op, data, shape, options, tmp_path):
    row = harsh("int8", shape[-1])
    model = make_model(
        [node("Expand", "row shape", "w"), node(op, "x w", **options)],
        {"x": (data, "uint8")},
        weights={"row": row, "shape": np.array(shape)},
    )
    multiply = exact_conv if op == "ConvInteger" else np.matmul
    w = np.broadcast_to(np.int64(row), shape)
    runs = [{"x": harsh("uint8", *data)}]
    check_exactly(model, runs, lambda x: multiply(x, w, **options), tmp_path, [])


@pytest.mark.parametrize("zero", [0, 77, 255])
def test_quantising_saturates_whatever_the_value(zero, tmp_path):
    extremes = [np.nan, np.inf, -np.inf, 3e9, -3e9, 7e4, -7e4, 0.5, 1.5, -0.5, 255.5]
    x = np.concatenate([np.resize(np.float32(extremes), 64), np.float32(np.arange(-300, 301))])
    model = make_model(
        [node("QuantizeLinear", "x scale zero", "q"), node("Cast", "q", to=onnx.TensorProto.INT32)],
        {"x": [len(x)]},
        weights={"scale": np.float32(1), "zero": np.uint8(zero)},
    )
    expected = np.nan_to_num(np.clip(np.rint(x) + zero, 0, 255))
    check_exactly(model, [{"x": x}], lambda x: expected, tmp_path, [])


@pytest.mark.parametrize("columns", [384, 131])
@pytest.mark.parametrize(("op", "reduce"), [("ReduceMax", np.max), ("ReduceMin", np.min)])
def test_the_range_of_a_whole_tensor(op, reduce, columns, tmp_path):
    """Dynamic quantisation takes it row by row."""
    model = make_model([node(op, "x", keepdims=0)], {"x": [2, "rows", columns]})
    runs = [{"x": normal(2, rows, columns)} for rows in [1, 150, 9, 9, 9]]
    for run, value in zip(runs[2:], [np.nan, 9, -9], strict=True):
        run["x"][1, 4, -1] = value
    check_exactly(model, runs, lambda x: reduce(x), tmp_path, [])


@pytest.mark.parametrize(
    ("shape", "options", "cpu", "instruction"),
    [
        ((32, 3, 3, 3), {}, "x86-64-v4+vnni", "vpdpbusd"),
        ((32, 3, 3, 3), {}, "aarch64+dotprod", "sdot"),
        ((32, 1, 3, 3), {"group": 32}, "x86-64-v4+vnni", "vpdpwssd"),
    ],
)
def test_few_channels_take_integer_instructions(shape, options, cpu, instruction, tmp_path):
    model = make_model(
        [node("ConvInteger", "x w", pads=[1] * 4, **options)],
        {"x": (["batch", options.get("group", 3), "height", "width"], "uint8")},
        weights={"w": bell(*shape)},
    )
    compile_package(model, cpu, tmp_path)
    assert instruction in disassembled(tmp_path / "model.sartor", cpu)


class Network:
    """A QDQ model, and beside it the codes that exact integer arithmetic gives."""

    def __init__(self, x, dtype):
        self.nodes, self.weights, self.dtype = [], {}, dtype
        self.first = self.rounded("x", x)

    def add(self, op, operands, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.nodes.append(node(op, " ".join(names), f"t{len(self.nodes)}", **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        self.weights[name := f"w{len(self.weights)}"] = value
        return name

    def rounded(self, name, values, steps=None):
        """Gives the name, the codes less their zero point, and the scale."""
        lowest, limits = min(values.min(), 0), np.iinfo(self.dtype)
        scale = np.float32((values.max() - lowest) / 300)
        zero = np.array(limits.min - round(lowest * 0.85 / scale), self.dtype)
        codes = np.clip(
            np.rint(steps(scale) if steps else values / scale),
            limits.min - int(zero),
            limits.max - int(zero),
        )
        name = self.add(
            "DequantizeLinear", [self.add("QuantizeLinear", [name, scale, zero]), scale, zero]
        )
        return name, codes.astype(np.int64), scale

    def conv(self, source, filters, kernel, limit=None, **options):
        name, codes, scale = source
        w = bell(filters, codes.shape[1] // options.get("group", 1), kernel, kernel)
        scales, bias = (
            np.float32(1 + normal(filters) ** 2) / np.float32(60 * np.sqrt(w[0].size)),
            np.int32(normal(filters) * 999),
        )
        options["pads"] = [kernel // 2] * 4
        operands = [
            self.add("DequantizeLinear", pair, axis=0)
            for pair in [(w, scales), (bias, scale * scales)]
        ]
        y = self.add("Conv", [name, *operands], **options)
        sums, factor = (
            np.float32(exact_conv(codes, w, **options) + bias[:, None, None]),
            (scale * scales)[:, None, None],
        )
        if limit is None:
            return self.rounded(y, sums * factor, lambda step: sums * (factor / step))
        limit = np.float32(limit)
        y = self.add("Clip", [y, np.float32(0), limit])
        return self.rounded(
            y,
            np.minimum(sums * factor, limit * 2),
            lambda step: np.clip(sums * (factor / step), 0, limit / step),
        )

    def sum(self, a, b):
        return self.rounded(
            self.add("Add", [a[0], b[0]]), np.float32(a[1]) * a[2] + np.float32(b[1]) * b[2]
        )


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_a_qdq_network_has_the_codes_of_integer_arithmetic(dtype, tmp_path):
    x = normal(1, 3, 64, 80)
    net = Network(x, dtype)
    stem = net.conv(net.first, 32, 3, 6, strides=[2, 2])
    expanded = net.conv(stem, 96, 1, 1.5)
    block = net.sum(net.conv(net.conv(expanded, 96, 3, 6, group=96), 32, 1), stem)
    wide = net.conv(net.conv(block, 64, 1, 6), 64, 3, 6)
    name, codes, scale = net.sum(
        net.conv(wide, 40, 3, strides=[2, 2]), net.conv(block, 40, 1, strides=[2, 2])
    )
    model = make_model(
        [*net.nodes, node("Identity", name)], {"x": list(x.shape)}, weights=net.weights
    )
    assert len(np.unique(codes)) > 150
    kernels = profile(model, {"x": x}, tmp_path, "--cpu", NARROW_CPU)
    assert "depth_first" in [kernel["kernel"].split()[0] for kernel in kernels]
    assert len(kernels) < 16, "requantising takes no kernel of its own"
    check_exactly(model, [{"x": x}], lambda x: np.float32(codes) * scale, tmp_path)


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [
        ("x86-64-v3", "vpmaddubsw"),
        ("x86-64-v4", "vpmaddubsw"),
        ("x86-64-v3+vnni", "{vex}\tvpdpbusd"),
        ("x86-64-v4+vnni", "vpdpbusd"),
        ("aarch64+dotprod", "sdot"),
    ],
)
def test_each_target_has_its_instructions(cpu, instruction, tmp_path):
    model = make_model(
        [node("MatMulInteger", "x w")], {"x": ([48, 256], "uint8")}, weights={"w": bell(256, 128)}
    )
    compile_package(model, cpu, tmp_path)
    assert instruction in disassembled(tmp_path / "model.sartor", cpu)
    inputs = {"x": integers("uint8", 48, 256)}
    try:
        actual = sartor.load_program(tmp_path / "model.sartor").run(inputs)["y"]
    except sartor.Error as error:
        assert "the package needs a CPU with" in str(error)
        if not cpu.startswith("aarch64"):
            pytest.skip(f"this CPU cannot run the code for {cpu}")
        actual = run_emulated(tmp_path, inputs)
    reference = sartor.compile(sartor.load(model.SerializeToString()), device="reference")
    np.testing.assert_array_equal(actual, reference.run(inputs)["y"])
