"""Matmuls of two 8-bit activations, and attention on them, against exact integer arithmetic."""

import numpy as np
import pytest
from kernel_checks import profile
from support import NARROW_CPU, make_model, node
from test_integer_products import check_exactly, harsh

DOTPROD, NEON = ["aarch64+dotprod"], ["aarch64"]


def arithmetic(model, inputs, folder):
    """The method of each kernel that multiplies in integers on AVX2."""
    names = [kernel["kernel"] for kernel in profile(model, inputs, folder, "--cpu", NARROW_CPU)]
    return [name.split()[0] for name in names if " in int" in name]


@pytest.mark.parametrize(
    ("left", "right", "zeros", "is_transposed", "arm"),
    [
        ("uint8", "int8", (0, 0), False, DOTPROD),
        ("uint8", "uint8", (255, 3), True, DOTPROD),
        ("int8", "int8", (-128, 127), True, NEON),
        ("int8", "uint8", (5, 128), False, DOTPROD),
    ],
)
def test_any_sizes(left, right, zeros, is_transposed, arm, tmp_path):
    types = {
        "a": ([2, "m", "k"], left),
        "b": ([2, "n", "k"] if is_transposed else [2, "k", "n"], right),
    }
    view = node("Transpose", "b", "c", perm=[0, 2, 1] if is_transposed else [0, 1, 2])
    points = {"az": np.array(zeros[0], left), "bz": np.array(zeros[1], right)}
    model = make_model([view, node("MatMulInteger", "a c az bz")], types, weights=points)
    sizes = [(0, 5, 3), (2, 0, 3), (1, 1, 1), (3, 3, 70), (300, 64, 64), (5, 4100, 9), (13, 71, 37)]
    runs = [
        {"a": harsh(left, 2, m, k), "b": harsh(right, 2, *((n, k) if is_transposed else (k, n)))}
        for m, k, n in sizes
    ]

    def expected(a, b):
        return (np.int64(a) - zeros[0]) @ (np.int64(b.mT if is_transposed else b) - zeros[1])

    check_exactly(model, runs, expected, tmp_path, arm)


@pytest.mark.parametrize(
    ("k", "left_zero", "right_zero", "arm"),
    [
        (2, [], [], DOTPROD),
        (2051, [], [], DOTPROD),
        (64, [], [], NEON),
        (67, [7, 1], [41], DOTPROD),
    ],
)
def test_zero_points_may_be_inputs(k, left_zero, right_zero, arm, tmp_path):
    shapes = {"a": [3, 7, k], "b": [k, 41], "az": left_zero, "bz": right_zero}
    model = make_model(
        [node("MatMulInteger", "a b az bz")], {name: (s, "uint8") for name, s in shapes.items()}
    )
    inputs = {name: np.array(harsh("uint8", *s, 1)[..., 0]) for name, s in shapes.items()}
    assert arithmetic(model, inputs, tmp_path) == ["batch_matmul"]
    check_exactly(
        model, [inputs], lambda a, b, az, bz: (np.int64(a) - az) @ (np.int64(b) - bz), tmp_path, arm
    )


@pytest.mark.parametrize("shape", [(2, 40, 70), (2, 6, 3), (40, 70)])
def test_constants_that_cannot_be_packed_ahead(shape, tmp_path):
    w = harsh("int8", *shape)
    types = {"a": ([2, 9, shape[-2]], "uint8"), "wz": ([], "int8")}
    model = make_model(
        [node("MatMulInteger", "a w az wz")], types, weights={"w": w, "az": np.uint8(9)}
    )
    inputs = {"a": harsh("uint8", 2, 9, shape[-2]), "wz": np.array(-3, np.int8)}
    check_exactly(
        model, [inputs], lambda a, wz: (np.int64(a) - 9) @ (np.int64(w) - wz), tmp_path, DOTPROD
    )


@pytest.mark.parametrize("k", ["k", 40000])
def test_dequantised_sums_never_wrap(k, tmp_path):
    nodes = [node("DequantizeLinear", f"{x} one", f"{x}f") for x in "ab"]
    types = {"a": ([2, k], "uint8"), "b": ([k, 3], "uint8")}
    model = make_model([*nodes, node("MatMul", "af bf")], types, weights={"one": np.float32(1)})
    inputs = {"a": np.full((2, 40000), 240, np.uint8), "b": np.full((40000, 3), 240, np.uint8)}
    check_exactly(model, [inputs], lambda a, b: np.int64(a) @ b, tmp_path, [])


def attention_model(form, dtype, length):
    """Scores are multiples of 40, so their softmax is 0 or 1/n to within rounding, and its codes do
    not depend on the last bits of exp."""
    lowest = np.iinfo(dtype).min
    steps = {"q": (0.5, 120), "k": (0.25, 133), "v": (0.125, 7), "s": (40, 128), "p": (1 / 248, 0)}
    weights = {}
    for name, (scale, zero) in (steps | {"y": (0.125, 7)}).items():
        weights |= {f"{name}s": np.float32(scale), f"{name}z": np.array(zero + lowest, dtype)}

    def matmul(a, b, result, b_steps):
        a_steps, out = f"{a}s {a}z", f"{result}s {result}z"
        if form == "QLinearMatMul":
            return [node(form, f"{a} {a_steps} {b} {b_steps} {out}", result)]
        return [
            node("DequantizeLinear", f"{a} {a_steps}", f"{a}f"),
            node("DequantizeLinear", f"{b} {b_steps}", f"{b}f"),
            node("MatMul", f"{a}f {b}f", f"{result}x"),
            node("QuantizeLinear", f"{result}x {out}", result),
        ]

    nodes = [
        node("Transpose", "k", "kt", perm=[0, 2, 1]),
        *matmul("q", "kt", "s", "ks kz"),
        node("DequantizeLinear", "s ss sz", "scores"),
        node("Softmax", "scores", "shares"),
        node("QuantizeLinear", "shares ps pz", "p"),
        *matmul("p", "v", "y", "vs vz"),
    ]
    return make_model(nodes, {name: ([3, length, 24], dtype) for name in "qkv"}, weights=weights)


def exact_attention(q, k, v):
    lowest = np.iinfo(q.dtype).min
    q, k, v = (np.int64(x) - lowest - zero for x, zero in [(q, 120), (k, 133), (v, 7)])
    factor = np.float32(0.125) / np.float32(40)
    scores = np.clip(np.rint(np.float32(q @ k.mT) * factor), -128, 127)
    is_largest = scores == scores.max(-1, keepdims=True)
    shares = np.rint(248 * is_largest / is_largest.sum(-1, keepdims=True))
    return np.clip(np.rint(np.float32(shares @ v) * np.float32(1 / 248)) + 7, 0, 255) + lowest


@pytest.mark.parametrize(
    ("form", "dtype", "length", "arm"),
    [
        ("QDQ", "uint8", "length", DOTPROD),
        ("QDQ", "int8", 67, DOTPROD),
        ("QLinearMatMul", "uint8", 67, NEON),
        ("QLinearMatMul", "int8", "length", NEON),
    ],
)
def test_attention_is_one_integer_kernel(form, dtype, length, arm, tmp_path):
    model = attention_model(form, dtype, length)
    runs = [
        {name: harsh(dtype, 3, n, 24) for name in "qkv"}
        for n in ([1, 130, 67] if length == "length" else [length])
    ]
    assert arithmetic(model, runs[-1], tmp_path) == ["attention"]
    check_exactly(model, runs, exact_attention, tmp_path, arm)
