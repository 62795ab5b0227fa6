"""What `gradients` does beyond one op's rule."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from gradient_checks import check_gradients
from harness import build_graph
from support import assert_close, make_model, node, normal

import sartor as s


def wide(*shape):
    return normal(*shape, dtype="float64")


def run(build, *arrays, **options):
    graph = build_graph(build, [(a.shape, a.dtype) for a in arrays])
    inputs = {f"x{i}": a for i, a in enumerate(arrays)}
    return list(s.compile(graph, **options).run(inputs).values())


def slopes(function, *arrays):
    return run(lambda *x: s.gradients(function(*x), x), *arrays)


def branch(x, w):
    return s.cond(s.sum(x) > 0, lambda: [s.sin(x) * w, x], lambda: [x * x, s.exp(w) + x])


def until_large(x, w):
    return s.while_loop(
        lambda v, t: s.sum(v * v) < 40,
        lambda v, t: [v * (w * w + 1.1), t + s.sum(v)],
        [x, s.sum(w)],
    )


def nested(x, w):
    def outer(i, v):
        def inner(j, u):
            return s.cond(
                s.equal(s.remainder(i + j, 2), 0), lambda: s.tanh(u @ w), lambda: u + v * x
            )

        return s.for_loop(0, i + 1, inner, [v])

    return s.for_loop(0, 3, outer, [x])


def growing(x, w):
    return s.for_loop(0, 3, lambda i, v: s.concatenate([s.tanh(v @ w), x]), [x])


def swapping(x, w):
    return s.for_loop(0, 4, lambda i, a, b, c: [b, s.sin(a + c), c], [x, w, x * 0 + 1])


def reading_entries(x, w):
    def step(i, total):
        return s.tanh(total * s.take(x, i, 0) + s.take(x, i - 1, 0) + s.take(w, i, 1) * s.sum(w))

    return s.for_loop(0, 3, step, [s.sum(x, 0)])


def selecting(x, w):
    def step(i, total):
        return total + s.sum(s.compress(s.reshape(x, [-1]) > total * 0.1, x * w) ** 2)

    return s.for_loop(0, 3, step, [s.sum(w) * 0.1])


def popping(x, w):
    def step(i, rest, total):
        rest, last = s.list_pop(rest)
        return rest, total * s.sum(last) + s.sum(s.list_get(rest, 0))

    return s.for_loop(0, 2, step, [s.make_list([x, w, x * x]), s.sum(w)])[1]


def descending(x, w):
    return s.for_loop(
        0, 3, lambda i, v: v - 0.1 * s.gradients(s.sum(s.tanh(v @ w) ** 2), [v])[0], [x]
    )


def never(x, w):
    return s.for_loop(
        0, s.astype(s.sum(x) > 1e9, "int64"), lambda i, v: v * s.take(w, i, 0), [x * x]
    )


CONTROL = [branch, until_large, nested, growing, swapping, reading_entries, selecting, popping]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("build", [*CONTROL, descending, never])
def test_through_control_flow(build, sign):
    random = np.random.default_rng(2)
    x, w = random.normal(0.4, 0.5, (2, 3, 3))
    check_gradients(build, [x * sign, w], fixed=() if build in (branch, selecting) else (0, 1))


@pytest.mark.parametrize(
    "shapes", [((1, 3), (4, 3)), ((4, 3), (4, 1)), ((4, 1), (1, 3)), ((1, 3), (0, 3))]
)
def test_undoes_broadcasting_that_only_a_run_shows(shapes):
    graph = build_graph(lambda a, b: s.gradients(a * b, [a, b]), [(["m", "n"],), (["p", "q"],)])
    a, b = (normal(*shape) for shape in shapes)
    of_a, of_b = s.compile(graph).run({"x0": a, "x1": b}).values()
    for gradient, own, other in (of_a, a, b), (of_b, b, a):
        whole = np.broadcast_to(other, (a * b).shape)
        assert_close(
            gradient,
            whole.sum(tuple(np.flatnonzero(np.equal(own.shape, 1))), keepdims=True),
            cancels=True,
        )


@pytest.mark.parametrize("shape", [(5, 9, 30, 37), (40, 70, 24), (0, 70, 24)])
def test_a_bias_has_the_sum_over_all_other_axes(shape):
    x, bias = normal(*shape), normal(shape[-1])
    specs = [(["batch", *shape[1:]],), (bias.shape,)]
    graph = build_graph(lambda x, bias: s.gradients(x * bias, [bias]), specs)
    (actual,) = s.compile(graph).run({"x0": x, "x1": bias}).values()
    assert_close(
        actual, x.reshape(-1, shape[-1]).sum(0, np.float64).astype(np.float32), cancels=True
    )


@pytest.mark.parametrize(
    ("parts", "are_joined"),
    [
        ([np.s_[:, :2], np.s_[:, 6:], np.s_[:, 2:6]], True),
        ([np.s_[:, 3:], np.s_[:, :3]], True),
        ([np.s_[1:, 1:4], np.s_[1:, 4:7]], False),
        ([np.s_[:, :4], np.s_[:, 3:]], False),
        ([np.s_[:2, :4], np.s_[1:, 4:]], False),
        ([np.s_[:2, :4], np.s_[:, 4:]], False),
    ],
)
def test_the_gradients_of_neighbouring_slices_need_no_padding(parts, are_joined):
    def gradient(x):
        return s.gradients(sum(s.sum(s.square(x[p])) * (i + 1) for i, p in enumerate(parts)), [x])

    x, expected = wide(3, 8), np.zeros((3, 8))
    for i, part in enumerate(parts):
        expected[part] += 2 * x[part] * (i + 1)
    assert_close(run(gradient, x)[0], expected)
    ir = s.inspect(build_graph(gradient, [(x.shape, x.dtype)]), stage="simplify").ir
    assert ("pad_constant" not in ir) == are_joined


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("side", [2, 6])
def test_the_gradient_of_filters_sums_over_small_and_large_images(side, groups):
    check_gradients(
        lambda x, w: s.conv(x, w, pads=[1, 1, 1, 1], groups=groups),
        [wide(3, 4, side, side), wide(4, 4 // groups, 3, 3)],
        fixed=[1],
    )


def test_of_any_tensor():
    def build(x):
        copy, unused = s.identity(x), x + 1
        (chosen,) = s.cond(x.graph.constant(True), lambda: x, lambda: -x)
        same = s.sum(x, [])
        y = x * 2 + copy * 3 + chosen * 5 + same * 7
        return [*s.gradients(y, [x]), *s.gradients(y, [copy, chosen, same, y, unused, copy])]

    assert [float(g[0]) for g in run(build, normal(2))] == [17, 3, 5, 7, 1, 0, 3]


def test_stop_gradient():
    x = normal(5)
    assert_close(slopes(lambda x: x * s.stop_gradient(x), x)[0], x)


def test_lists_every_op_without_a_gradient():
    graph = s.Graph()
    x, w = graph.input("x", [4]), graph.input("w", [4])
    rounded = s.dequantize(s.quantize(x, 0.1, 0, "int8"), 0.1)
    flipped = s.bit_cast(s.bit_cast(x, "int32") + 1, "float32")
    place = s.astype(s.argmax(w), "float32")
    held = s.optional_value(s.make_optional(x))
    with pytest.raises(s.Error, match="got 5 without one") as caught:
        s.gradients(x + rounded + flipped + place + held, [x, w])
    for op in "quantize", "bit_cast", "argmax", "make_optional", "optional_value":
        assert f"({op})" in str(caught.value)
    assert "from the entries [1] of xs" in str(caught.value)
    assert len(s.gradients(x + s.stop_gradient(rounded) + s.take(w, s.argmax(w), 0), [x, w])) == 2


def test_finds_an_op_without_a_gradient_in_a_loop():
    graph = s.Graph()
    x = graph.input("x", [4])
    (y,) = s.for_loop(0, 2, lambda i, v: s.astype(s.dynamic_quantize(v)[0], "float32"), [x])
    with pytest.raises(s.Error, match=r"1 without one.*\n.*\(dynamic_quantize\)"):
        s.gradients(y, [x])


AT_KINKS = [
    (s.relu, [0], [0]),
    (s.abs, [0], [0]),
    (s.sign, [0], [0]),
    (s.relu6, [0, 6], [0, 0]),
    (s.softplus, [0, 1e4, -1e4], [0.5, 1, 0]),
    (s.sigmoid, [-1e4, 1e4], [0, 0]),
    (s.elu, [1e4], [1]),
    (s.log1p, [0], [1]),
    (s.arcsinh, [0], [1]),
    (lambda x: s.clip(x, 0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
    (lambda x: s.maximum(x, 1), [1], [0.5]),
    (lambda x: s.remainder(x, 2), [4], [1]),
    (lambda x: x**2, [0, -3], [0, -6]),
    (lambda x: s.power(x, 0), [0], [0]),
    (lambda x: s.divide_no_nan(1, x), [0, 2], [0, -0.25]),
    (lambda x: s.where(x > 0, s.sqrt(x) + s.log(x), 0), [-1, 0, 1], [0, 0, 1.5]),
    (s.max, [2, 1, 2], [0.5, 0, 0.5]),
    (s.prod, [2, 0, 3], [0, 6, 0]),
    (s.prod, [0, 0, 3], [0, 0, 0]),
    (s.cumprod, [2, 0, 3], [1, 8, 0]),
    (s.logcumsumexp, [-np.inf, 0, -200], [0, 2, 0]),
    (s.logsumexp, [-np.inf, 5], [0, 1]),
    (s.vector_norm, [0, 0], [0, 0]),
    (lambda x: s.lp_pool(s.reshape(x, [1, 1, 2]), [2]), [0, 0], [0, 0]),
    (lambda x: s.max_pool(s.reshape(x, [1, 1, 3]), [2], pads=[1, 0]), [4, 4, 4], [2, 1, 0]),
    (lambda x: s.det(s.reshape(x, [2, 2])), [1, 2, 2, 4], [4, -2, -2, 1]),
    (lambda x: s.scatter(x, np.array([0, 0]), x, 0, "multiply"), [3, 0], [0, 10]),
]


@pytest.mark.parametrize(("function", "x", "expected"), AT_KINKS)
def test_at_kinks_and_limits(function, x, expected):
    assert_close(slopes(function, np.float32(x))[0], np.float32(expected))


def test_a_query_that_sees_no_key_gives_no_nan():
    mask = np.array([[True, True, False], [False, False, False]])
    arrays = [wide(1, 2, 4), wide(1, 3, 4), wide(1, 3, 4)]
    check_gradients(lambda q, k, v: s.attention(q, k, v, mask), arrays, fixed=(0, 1, 2), orders=1)


def test_a_point_right_on_a_pixel_has_the_slope_to_the_next():
    image = np.float32([[[1, 4, 9]]])
    grid = np.float32([[[-1], [0]]])
    _, of_grid = slopes(lambda x, g: s.grid_sample(x, g, align_corners=True), image, grid)
    assert_close(of_grid, np.float32([[[3], [5]]]))


def test_fake_quantisation_passes_straight_through():
    x = np.float32([-100, -0.26, 0.74, 63.5, 100])
    of_x, of_scale = slopes(
        lambda x, scale: s.fake_quantize(x, scale, 0, "int8"), x, np.array(0.5, "f")
    )
    assert_close(of_x, np.float32([0, 1, 1, 1, 0]))
    assert_close(of_scale, np.float32(-128 + (-1 + 0.52) + (1 - 1.48) + 0 + 127), 1e-5)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_floats(dtype):
    def loss(x, w):
        placed = s.scatter(x, np.array([1]), s.take(w, np.array([0]), 0), 0)
        return s.softmax_cross_entropy(s.layer_norm(s.gelu(placed @ w)), np.array([0, 3, 2]))

    arrays = [normal(3, 4).astype(dtype), normal(4, 4).astype(dtype)]
    expected = slopes(loss, *(a.astype(np.float32) for a in arrays))
    for actual, wanted in zip(slopes(loss, *arrays), expected, strict=True):
        assert actual.dtype == dtype
        assert_close(
            actual.astype(np.float32), wanted, 8 * float(ml_dtypes.finfo(dtype).eps), cancels=True
        )


def test_a_variable_has_the_gradient_of_all_its_reads_and_none_passes_an_assignment():
    graph = s.Graph()
    x, w = graph.input("x", []), graph.variable("w", 3.0)
    first = w * w
    graph.assign(w, w * x)
    second = w * 5 + x
    (total,) = s.for_loop(0, 2, lambda i, t: (graph.assign(w, w + 1), t + w * w)[1], [first * 0])
    for name, y in {
        "first": first,
        "second": second,
        "both": first + second,
        "loop": total,
    }.items():
        graph.output(name, s.stack(s.gradients(y, [w, x])))
    outputs = s.compile(graph).run({"x": np.float32(2)})
    assert [list(pair) for pair in outputs.values()] == [[6, 0], [5, 1], [11, 1], [30, 0]]


def test_where_each_run_decides_the_rank():
    graph = s.load(make_model([node("Softmax", "x")], {"x": None}).SerializeToString())
    x = graph.tensor("x")
    graph.output("dx", s.gradients(graph.tensor("y") * graph.tensor("y"), [x])[0])
    program = s.compile(graph)
    for x in normal(4), normal(2, 3):
        assert_close(
            program.run({"x": x})["dx"], slopes(lambda x: s.softmax(x) ** 2, x)[0], cancels=True
        )


def test_a_long_chain():
    def chain(x):
        for _ in range(5000):
            x = -x
        return x

    assert run(lambda x: s.gradients(chain(x), [x]), normal(1), device="reference")[0] == 1


def layers(x, w):
    pooled = s.max_pool(s.relu(s.conv(x, w, strides=[2, 1], pads=[1, 1, 1, 1])), [2, 2])
    steps = s.for_loop(0, 2, lambda i, v: s.tanh(v) * s.max(w) + v, [s.sort(pooled)])
    rows = s.list_concatenate(s.make_list([s.layer_norm(steps[0]), pooled]))
    return s.gradients(s.cumprod(rows, 1) ** 2, [x, w])


def test_gradients_are_saved_and_exported(tmp_path):
    inputs = {"x0": normal(2, 3, 7, 6), "x1": normal(4, 3, 3, 3) / 4}
    graph = build_graph(layers, [(["batch", 3, 7, 6],), ([4, 3, 3, 3],)])
    expected = s.compile(graph, device="reference").run(inputs).values()
    s.export_graph(graph, "mlir", tmp_path / "g.mlir")
    s.export_graph(graph, "onnx", tmp_path / "g.onnx")
    saved = s.compile(s.load(tmp_path / "g.mlir")).run(inputs).values()
    exported = onnxruntime.InferenceSession(tmp_path / "g.onnx").run(None, inputs)
    for results in saved, exported:
        for actual, wanted in zip(results, expected, strict=True):
            assert_close(actual, wanted, 1e-4, cancels=True)
