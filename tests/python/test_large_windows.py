"""Pools, stencils and antialiased resizes, at the sizes that choose their methods."""

import numpy as np
import pytest
from harness import Case, build_graph, check_case
from kernel_checks import check_on_every_target
from numpy.lib.stride_tricks import sliding_window_view
from support import WIDE_CPU, assert_close, compile_guarded, integers, make_model, node, normal

import sartor as s

COMBINE = {"sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min}


def windows_of(x, kernel, strides, dilations):
    """[leading..., output..., kernel...], over the last axes of x."""
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    windows = sliding_window_view(x, spans, tuple(range(-len(kernel), 0)))
    return windows[(..., *[slice(None, None, step) for step in [*strides, *dilations]])]


def pooled(x, reduce, fill, kernel, strides, dilations, pads):
    widths = [(0, 0)] * 2 + list(zip(pads[: len(kernel)], pads[len(kernel) :], strict=True))
    windows = windows_of(np.pad(x, widths, constant_values=fill), kernel, strides, dilations)
    return reduce(windows, tuple(range(-len(kernel), 0)))


# The shape channels-first, and the kernel, strides, dilations and pads.
POOLS = {
    "13x13": ([2, 70, 15, 21], [13, 13], [1, 1], [1, 1], [6, 6, 6, 6]),
    "strided": ([1, 24, 12, 75], [4, 11], [2, 3], [2, 1], [3, 0, 1, 9]),
    "dilated": ([1, 3, 9, 131], [3, 14], [1, 1], [1, 3], [0, 20, 2, 1]),
    "apart": ([2, 5, 20, 200], [9, 9], [10, 10], [1, 1], [0, 0, 0, 0]),
    "long": ([1, 2, 4500], [401], [1], [1], [200, 77]),
    "long with channels": ([1, 17, 300], [37], [2], [1], [30, 30]),
    "volume": ([1, 6, 5, 6, 17], [3, 2, 5], [1, 2, 1], [1, 1, 1], [1, 0, 2, 1, 1, 2]),
    "one channel": ([3, 1, 7, 5], [3, 7], [1, 1], [1, 1], [1, 3, 1, 3]),
}


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("name", POOLS)
def test_large_pools(name, layout):
    shape, kernel, strides, dilations, pads = POOLS[name]
    options = {"strides": strides, "dilations": dilations, "pads": pads, "layout": layout}
    geometry = kernel, strides, dilations, pads
    # Negative data would show a zero of the padding.
    x, codes = normal(*shape) - 9, integers("int8", *shape)
    holed = x.copy()
    holed.flat[::997] = np.nan
    expected = [
        pooled(holed, np.max, -np.inf, *geometry),
        np.float32(pooled(np.float64(x), np.nanmean, np.nan, *geometry)),
        pooled(codes, np.max, -128, *geometry),
    ]
    arrays = [holed, x, codes]
    if layout == "NHWC":
        arrays, expected = ([np.moveaxis(a, 1, -1).copy() for a in b] for b in (arrays, expected))

    def build(*operands):
        pools = s.max_pool, s.average_pool, s.max_pool
        return [pool(x, kernel, **options) for pool, x in zip(pools, operands, strict=True)]

    static = build_graph(build, [(a.shape, a.dtype) for a in arrays])
    symbolic = build_graph(build, [(list("nchwd"[: a.ndim]), a.dtype) for a in arrays])
    for graph, side, cpu in [(static, "end", "native"), (symbolic, "start", WIDE_CPU)]:
        program = compile_guarded(graph, side, cpu=cpu, threads=2)
        results = program.run({f"x{i}": a for i, a in enumerate(arrays)})
        for actual, wanted in zip(results.values(), expected, strict=True):
            assert_close(actual, wanted)


def test_segments_of_a_row_that_are_all_padding():
    x, geometry = normal(1, 2, 40), ([20], [1], [1], [5000, 5000])
    graph = build_graph(lambda x: s.max_pool(x, [20], pads=[5000, 5000]), [(x.shape,)])
    actual = compile_guarded(graph, "end").run({"x0": x})["y0"]
    assert_close(actual, pooled(x, np.max, -np.inf, *geometry))


def test_a_pool_of_planes_is_one_kernel_with_its_epilogue(tmp_path):
    nodes = [node("MaxPool", "x", "p", kernel_shape=[13, 13], pads=[6] * 4), node("Mul", "p scale")]
    model = make_model(nodes, {"x": [2, 3, 9, 70]}, weights={"scale": normal(3, 1, 1)})
    check_on_every_target(model, [{"x": normal(2, 3, 9, 70)}], tmp_path)
    assert kernel_count(s.load(model.SerializeToString())) == 1


def kernel_count(graph):
    return s.inspect(graph, stage="stitch").ir.count('"sartor.stitched"')


@pytest.mark.parametrize(
    ("shape", "kernel", "strides", "dilations", "reduction"),
    [
        ([2, 9, 70], [3, 3], [1, 1], [1, 1], "sum"),
        ([19, 140], [5, 7], [2, 1], [1, 2], "sum"),
        ([2, 7, 8, 21], [3, 4, 5], [1, 2, 3], [2, 1, 1], "max"),
        ([3, 90], [17], [1], [1], "min"),
        ([5, 50], [2, 19], [1, 2], [1, 1], "sum"),
        ([6, 20], [2, 2], [1, 1], [1, 1], "prod"),
    ],
)
def test_stencils(shape, kernel, strides, dilations, reduction):
    def expected(x, w):
        terms = windows_of(x, kernel, strides, dilations) * w
        return COMBINE[reduction](terms, tuple(range(-len(kernel), 0)))

    def build(x, w):
        return s.stencil(x, w, strides=strides, dilations=dilations, reduction=reduction)

    arrays = [normal(*shape), normal(*kernel)]
    check_case(Case("stencil", build, expected, arrays, fixed=(1,), cancels=True))


@pytest.mark.parametrize("size", [3, 5])
def test_the_gradient_of_a_stencil(size):
    def build(x, w, dy):
        return s.gradients(s.sum(s.stencil(x, w) * dy), [x, w])

    def expected(x, w, dy):
        windows = sliding_window_view(np.pad(dy, size - 1), w.shape)
        of_weights = np.einsum("yxij,yx->ij", sliding_window_view(x, w.shape), dy)
        return [(windows * w[::-1, ::-1]).sum((2, 3)), of_weights]

    arrays = [normal(12, 37), normal(size, size), normal(13 - size, 38 - size)]
    check_case(Case("gradient", build, expected, arrays, fixed=(1, 2), cancels=True))


def sum_of_pads(module, x, scale):
    def pad(x, widths, value=0):
        return module.pad(x, widths, constant_values=value)

    total = pad(x, [(2, 0), (1, 1)]) + pad(x, [(0, 2), (1, 1)], 3)
    total = total + pad(-(x * scale), [(1, 1), (0, 2)], 5)
    return total + pad(1 / x, [(1, 1), (2, 0)])


@pytest.mark.parametrize("scale", [2, np.inf])
def test_a_sum_of_paddings_keeps_each_one_s_value(scale):
    arrays = [abs(normal(5, 37)) + 1, np.array(scale, np.float32)]
    ours, exact = (lambda *x, module=module: sum_of_pads(module, *x) for module in (s, np))
    check_case(Case("pads", ours, exact, arrays, cancels=True))


@pytest.mark.parametrize("shape", [[40, 50], ["h", "w"]])
def test_the_gradient_of_slices_pads_once(shape):
    def build(u):
        inner = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - u[1:-1, 1:-1] * 4
        return s.gradients(s.sum(inner * inner), [u])

    graph, u = build_graph(build, [(shape,)]), normal(40, 50)
    expected = s.compile(graph, device="reference").run({"x0": u})["y0"]
    assert_close(compile_guarded(graph, "end").run({"x0": u})["y0"], expected, cancels=True)
    if shape == [40, 50]:
        assert kernel_count(graph) == 2


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(
    ("shape", "sizes"),
    [([1, 3, 90, 450], [1, 3, 43, 37]), ([1, 70, 150, 3], [1, 20, 64, 3])],
)
def test_antialiased_shrinking(mode, shape, sizes, tmp_path):
    resize = node("Resize", "x", mode=mode, antialias=1)
    resize.input.extend(["", "", "sizes"])
    model = make_model([resize], {"x": shape}, weights={"sizes": np.array(sizes)})
    check_on_every_target(model, [{"x": normal(*shape) + 9}], tmp_path)

    def build(x):
        options = {"axes": [0, 1, 2, 3], "mode": mode, "antialias": True}
        return [s.resize(x, sizes, **options), s.resize(s.astype(x, "float32"), sizes, **options)]

    program = compile_guarded(build_graph(build, [(shape, "uint8")]), "end")
    codes, floats = program.run({"x0": integers("uint8", *shape)}).values()
    assert np.abs(codes - floats.clip(0, 255)).max() <= 0.5001
