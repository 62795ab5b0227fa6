"""Each method of the GPU's generators, at sizes that leave parts of its tiles empty."""

import ml_dtypes
import numpy as np
import pytest
from gpu_checks import IS_FULL, check_on_gpu, compile_whole, only_in_full, validate
from harness import build_graph
from scipy import special
from small_models import MODELS
from support import SPECIAL, assert_close, normal

import sartor as s

pytestmark = pytest.mark.usefixtures("silent_validation")
HALF_TOLERANCE = 2e-3
SHADER_BYTES = 160_000


def check(build, *arrays, symbols=None, **options):
    """`symbols` are the shapes of the first inputs."""
    shapes = [*(symbols or []), *(array.shape for array in arrays[len(symbols or []) :])]
    graph = build_graph(build, [(shape, a.dtype) for shape, a in zip(shapes, arrays, strict=True)])
    return check_on_gpu(graph, [{f"x{i}": array for i, array in enumerate(arrays)}], **options)


def constant(like, array):
    return like.graph.constant(array)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("batch", "rows", "depth", "columns", "tile"),
    [
        (1, 2, 301, 70, None),
        (1, 1, 2000, 36, None),
        (3, 37, 45, 34, 32),
        (2, 40, 64, 36, 32),
        pytest.param(50, 100, 20, 68, 64, marks=only_in_full),
        pytest.param(50, 130, 36, 132, 128, marks=only_in_full),
    ],
)
def test_matmul(batch, rows, depth, columns, tile, dtype):
    x = normal(batch, rows, depth, dtype=dtype)
    w, turned = (
        normal(batch, depth, columns, dtype=dtype),
        normal(batch, columns, depth, dtype=dtype),
    )
    methods = check(
        lambda x, w, turned: [s.relu(x @ w + 1), x @ s.transpose(turned, [0, 2, 1])],
        x,
        w,
        turned,
        tolerance=HALF_TOLERANCE if dtype == "float16" else 1e-5,
        guard="end",
    )
    if tile and dtype == "float16" and IS_FULL:
        assert all(method.endswith("in matrices") for method in methods)
    else:
        assert set(methods) == {f"batch_matmul {tile}x{tile}" if tile else "batch_matmul"}


def test_a_symbolic_matmul_chooses_its_kernel_in_each_run():
    w = normal(20, 100)
    graph = build_graph(lambda x: x @ constant(x, w), [(["rows", 20],)])
    rows = [0, 1, 4, 5, 70, *([6200, 25000] if IS_FULL else [])]
    methods = check_on_gpu(graph, [{"x0": normal(count, 20)} for count in rows])
    assert len(methods) == 4


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("channels", "outputs", "kernel", "options"),
    [
        (3, 20, 7, {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
        (8, 36, 3, {"pads": [1, 0, 2, 1], "dilations": [1, 2]}),
        (16, 24, 3, {"groups": 2, "pads": [1, 1, 1, 1]}),
        (12, 12, 3, {"groups": 12, "strides": [2, 1], "pads": [1, 1, 1, 1]}),
    ],
)
def test_convolution(channels, outputs, kernel, options, dtype):
    w = normal(outputs, channels // options.get("groups", 1), kernel, kernel, dtype=dtype)
    bias = normal(outputs, dtype=dtype)

    def build(x, changing):
        return [
            s.relu(s.conv(x, weights, constant(x, bias), **options))
            for weights in (constant(x, w), changing)
        ]

    x = normal(2, channels, 13, 11, dtype=dtype)
    check(build, x, w, tolerance=HALF_TOLERANCE if dtype == "float16" else 1e-5, guard="start")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_attention_is_one_kernel(dtype):
    q, k, v = (
        normal(2, heads, n, size, dtype=dtype)
        for heads, n, size in [(4, 37, 24), (2, 70, 24), (2, 70, 68)]
    )
    mask = normal(2, 1, 37, 70) > 0
    mask[0, 0, 3] = False
    mask[1, 0, 5, :66] = False
    symbols = [["b", 4, "q", 24], ["b", 2, "k", 24], ["b", 2, "k", 68], ["b", 1, "q", "k"]]
    methods = check(
        s.attention,
        q,
        k,
        v,
        mask,
        symbols=symbols,
        tolerance=HALF_TOLERANCE if dtype == "float16" else 1e-5,
    )
    assert ("attention in matrices" if dtype == "float16" and IS_FULL else "attention") in methods
    assert not {"softmax", "batch_matmul"} & set(methods)


@only_in_full
def test_kernels_for_the_matrices_of_real_gpus_are_valid():
    def build(x, w, image, kernel):
        return [x @ w, s.attention(x, x, x), s.conv(image, kernel)]

    shapes = [["b", 4, "n", 64], [64, 100], ["b", 16, "h", "w"], [40, 16, 3, 3]]
    graph = build_graph(build, [(shape, "float16") for shape in shapes])
    program = compile_whole(graph, gpu="portable+matrices")
    methods = {k.kernel.split()[0] for k in program.placement() if "in matrices" in k.kernel}
    assert methods == {"batch_matmul", "attention", "convolve"}
    validate(program)


@pytest.mark.parametrize("to", ["int8-weights", "int4-weights"])
def test_compressed_weights_stay_so(to):
    w = normal(256, 260)
    graph = s.quantize_graph(
        build_graph(lambda x: x @ constant(x, w), [(["rows", 256],)]), to
    ).graph
    check_on_gpu(graph, [{"x0": normal(1, 256)}, {"x0": normal(9, 256)}])
    assert len(compile_whole(graph).__reduce__()[1][0]) < w.nbytes


def package_bytes(graph):
    return len(compile_whole(graph).__reduce__()[1][0])


@pytest.mark.parametrize(
    ("dtype", "bits"), [("int4", 4), ("uint4", 4), ("int2", 2), ("uint8", 5), ("uint8", 6)]
)
@pytest.mark.parametrize("use", ["matmul", "transposed", "convolution"])
def test_sub_byte_weights_stay_packed(use, dtype, bits):
    low = 0 if dtype.startswith("u") else -(2 ** (bits - 1))
    q = np.random.default_rng(bits).integers(low, low + 2**bits, (1003, 512), np.int8)
    q, scale = q.astype(getattr(ml_dtypes, dtype, dtype)), normal(1003, 2)

    def build(x):
        if use == "transposed":
            return x @ s.dequantize(constant(x, q.T.copy()), scale.T.copy(), None, 0, 256)
        if use == "matmul":
            return x @ s.transpose(s.dequantize(constant(x, q), scale, None, 1, 256))
        filters = s.dequantize(constant(x, q.reshape(-1, 256, 2)), scale[:, 0].copy(), None, 0)
        return s.conv(s.reshape(x, [-1, 256, 2]), filters)

    graph = build_graph(build, [(["rows", 512],)])
    check_on_gpu(graph, [{"x0": normal(1, 512)}, {"x0": normal(9, 512)}])
    assert package_bytes(graph) < q.size * bits / 8 + SHADER_BYTES


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.float4_e2m1fn])
def test_a_tied_sub_byte_embedding_is_packed_and_stored_once(dtype):
    q, graph = np.clip(normal(1003, 520) * 3, -6, 6).astype(dtype), s.Graph()
    table = s.dequantize(graph.constant(q), normal(1003), None, 0)
    rows = s.take(table, graph.input("ids", ["n"], "int64"), 0)
    graph.output("y", rows @ s.transpose(table) if dtype == ml_dtypes.int4 else rows)
    check_on_gpu(graph, [{"ids": np.array([3, -1, 0, 64])}])
    assert package_bytes(graph) < q.size / 2 + SHADER_BYTES


@pytest.mark.parametrize("shape", [(3, 5), (7, 130), (2, 2100), (1, 20000), (3000, 6)])
def test_rows_and_totals(shape):
    def build(x):
        norm = s.layer_norm(x, None, None)
        return [
            s.softmax(x),
            s.log_softmax(x),
            norm,
            s.sum(x * x, 1),
            s.max(x, 0),
            s.cumsum(abs(x), 1),
        ]

    check(build, normal(*shape))


def test_sorting_and_selecting():
    x = np.round(normal(3, 700) * 20)
    x[1, ::50] = np.nan
    check(
        lambda x: [s.argsort(x), *s.top_k(x, 5), *s.top_k(x, 40), *s.nonzero(x > 3)],
        x,
        symbols=[["m", "n"]],
    )


def test_a_kernel_with_more_arguments_than_are_pushed():
    arrays = [normal(2, 3) for _ in range(14)]
    symbols = [["rows", "columns"], *([f"rows{i}", "columns"] for i in range(13))]

    def build(first, *others):
        return sum((s.broadcast_to(x, first.shape) for x in others), first)

    assert check(build, *arrays, symbols=symbols) == ["loop"]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 4e-7), ("float64", 2e-14)])
def test_functions_over_their_whole_range(dtype, tolerance):
    reach = np.log10(np.finfo(dtype).max) - 1
    random = np.random.default_rng(0)
    wide = 10 ** random.uniform(-reach + 1, reach, 500) * random.choice([-1, 1], 500)
    x = np.concatenate([SPECIAL, wide, random.normal(0, 3, 500), np.arange(40) * np.pi / 2]).astype(
        dtype
    )
    y = random.permutation(x)
    names = ["sin", "cos", "log", "tanh", "arctan2", "fmod", "erf", *["exp"] * (dtype == "float64")]

    def apply(module, name, x, y):
        function = special.erf if (module, name) == (np, "erf") else getattr(module, name)
        return function(x, y) if name in ("arctan2", "fmod") else function(x)

    graph = build_graph(
        lambda x, y: [apply(s, name, x, y) for name in names], [(x.shape, dtype)] * 2
    )
    for name, actual in zip(
        names, compile_whole(graph).run({"x0": x, "x1": y}).values(), strict=True
    ):
        with np.errstate(all="ignore"):
            expected = apply(np, name, x.astype(np.float64), y.astype(np.float64))
        np.testing.assert_allclose(
            actual, expected, tolerance, np.finfo(dtype).tiny * 2, err_msg=name
        )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tanh_and_erf_reach_their_limits(dtype):
    """GELU multiplies what is left of 1 + tanh or 1 + erf by x, however large that is."""
    x = np.array([20, 200, 1e4, 1e8, 1e12], dtype)
    x = np.concatenate([x, -x])
    graph = build_graph(
        lambda x: [s.tanh(x), s.erf(x), s.gelu(x), s.gelu(x, "tanh")], [(x.shape, dtype)]
    )
    expected = [np.sign(x), np.sign(x), np.maximum(x, 0), np.maximum(x, 0)]
    for actual, wanted in zip(compile_whole(graph).run({"x0": x}).values(), expected, strict=True):
        assert_close(actual, wanted, 0)


def test_whole_quotients_are_exact_in_portable_code():
    a, b = np.meshgrid(np.arange(-60, 60, dtype=np.float32), np.arange(1, 90, dtype=np.float32))
    program = compile_whole(build_graph(s.divide, [(a.shape,)] * 2), gpu="portable")
    assert_close(program.run({"x0": a * b, "x1": b})["y0"], a, 0)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("optimize", [1, pytest.param(0, marks=only_in_full)])
def test_small_models(name, optimize):
    model, make_inputs, sizes = MODELS[name]
    runs = [make_inputs(*size) for size in sizes[: 3 if IS_FULL else 2]]
    check_on_gpu(s.load(model().SerializeToString()), runs, optimize=optimize)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_logarithms_of_tiny_probabilities(device):
    x = np.float32([[0, -90], [-95, 0]])
    graph = s.Graph()
    logits = graph.input("x", x.shape)
    for axis in 0, 1:
        graph.output(f"softmax {axis}", s.log(s.softmax(logits, axis)))
    graph.output("exp", s.log(s.exp(logits)))
    for actual in s.compile(graph, device=device).run({"x": x}).values():
        np.testing.assert_allclose(actual, x, rtol=1e-5, atol=1e-30)
