"""The variants of the matrix product, and the passes that leave it less to do."""

import numpy as np
import pytest
from kernel_checks import check_on_every_target, methods, profile
from support import make_model, node, normal

import sartor


@pytest.mark.parametrize(("depth", "columns"), [(768, 400), (1031, 257), (4096, 70), (40, 33)])
def test_one_program_takes_any_number_of_rows(depth, columns, tmp_path):
    nodes = [node("Gemm", "x w bias", "sum"), node("Relu", "sum")]
    weights = {"w": normal(depth, columns), "bias": normal(columns)}
    model = make_model(nodes, {"x": ["rows", depth]}, weights=weights)
    runs = [{"x": normal(rows, depth)} for rows in [*range(20), 49, 257, 600, 3]]
    check_on_every_target(model, runs, tmp_path)


def test_every_size_may_be_symbolic(tmp_path):
    model = make_model([node("MatMul", "a b")], {"a": ["m", "k"], "b": ["k", "n"]})
    sizes = [(1, 2500, 1), (7, 1, 65), (300, 1100, 97), (5, 0, 3), (13, 33, 130)]
    runs = [{"a": normal(m, k), "b": normal(k, n)} for m, k, n in sizes]
    # A lone result is its own scale, so its terms must not cancel.
    runs[0] = {name: abs(array) for name, array in runs[0].items()}
    check_on_every_target(model, runs, tmp_path)


@pytest.mark.parametrize(
    ("a", "b", "transposed"),
    [(["n", 200], [200, 1], 0), ([1, 200], [200, "n"], 0), ([1, 200], ["n", 200], 1)],
)
def test_a_matrix_times_a_vector_is_a_reduction(a, b, transposed, tmp_path):
    model = make_model(
        [node("Gemm", "a b", "h", transB=transposed), node("Neg", "h")], {"a": a, "b": b}
    )
    runs = [
        {
            name: normal(*(n if size == "n" else size for size in shape))
            for name, shape in (("a", a), ("b", b))
        }
        for n in (7, 300)
    ]
    assert set(methods(model, runs[-1], tmp_path)) == {"reduce"}
    check_on_every_target(model, runs, tmp_path)


def test_projections_of_one_operand_share_a_kernel(tmp_path):
    nodes = [node("MatMul", f"x w{name}", f"{name}0") for name in "qkv"]
    nodes += [node("Add", "q0 bias", "q"), node("Tanh", "k0", "k"), node("Neg", "v0", "v")]
    weights = {f"w{name}": normal(50, 90) / 7 for name in "qkv"} | {"bias": normal(90)}
    model = make_model(nodes, {"x": ["batch", "length", 50]}, list("qkv"), weights)
    runs = [{"x": normal(*size, 50)} for size in [(1, 1), (3, 100), (2, 11)]]
    assert methods(model, runs[-1], tmp_path) == ["joined_matmul"]
    check_on_every_target(model, runs, tmp_path)


def test_an_activation_after_a_reshape_stays_in_the_product(tmp_path):
    nodes = [
        node("Gemm", "x w bias", "flat"),
        node("Reshape", "flat shape", "tokens"),
        node("Gelu", "tokens", "active"),
        node("Add", "active residual"),
    ]
    weights = {"w": normal(20, 40) / 4, "bias": normal(40), "shape": [2, 9, 40]}
    model = make_model(nodes, {"x": [18, 20], "residual": [2, 9, 40]}, weights=weights)
    inputs = {"x": normal(18, 20), "residual": normal(2, 9, 40)}
    assert methods(model, inputs, tmp_path) == ["batch_matmul"]
    check_on_every_target(model, [inputs], tmp_path)


@pytest.mark.parametrize(
    ("first", "second", "shape"),
    [((6, 4), (4, 6), [2, 12]), ((1, 24), (1, 24), [24]), ((1, 24), (24, 1), [1, 1, 24])],
)
def test_two_reshaped_products_meet(first, second, shape, tmp_path):
    nodes = [
        node("MatMul", "a u", "au"),
        node("MatMul", "b v", "bv"),
        node("Reshape", "au shape", "left"),
        node("Reshape", "bv shape", "right"),
        node("Add", "left right", "sum"),
        node("Tanh", "sum"),
    ]
    weights = {"u": normal(5, first[1]), "v": normal(5, second[1]), "shape": shape}
    shapes = {"a": [first[0], 5], "b": [second[0], 5]}
    model = make_model(nodes, shapes, weights=weights)
    check_on_every_target(model, [{n: normal(*size) for n, size in shapes.items()}], tmp_path)


NORM = node("LayerNormalization", "sum scale shift", "normed")
AFTER_THE_SUM = {
    "a norm": ([NORM], ["normed"], True),
    "a norm beside the residual": ([NORM], ["normed", "sum"], True),
    "a norm and a transpose": ([NORM, node("Transpose", "normed", perm=[1, 0, 2])], ["y"], True),
    "a norm gated by its input": ([NORM, node("Mul", "normed sum")], ["y"], True),
    "a norm of other rows": (
        [
            node("Transpose", "sum", "turned", perm=[1, 0, 2]),
            node("LayerNormalization", "turned scale shift"),
        ],
        ["y"],
        False,
    ),
    "a norm beside other rows": (
        [NORM, node("Gather", "sum order", "others", axis=1), node("Add", "normed others")],
        ["y"],
        False,
    ),
}


@pytest.mark.parametrize("follower", AFTER_THE_SUM)
@pytest.mark.parametrize(("length", "depth", "columns"), [(331, 24, 75), (1400, 520, 136)])
def test_many_rows_are_normed_in_the_product(length, depth, columns, follower, tmp_path):
    nodes, outputs, is_fused = AFTER_THE_SUM[follower]
    nodes = [node("MatMul", "x w", "h"), node("Add", "h residual", "sum"), *nodes]
    weights = {"w": normal(depth, columns) / depth**0.5, "order": np.arange(length)[::-1]}
    weights |= {"scale": normal(columns), "shift": normal(columns)}
    shapes = {"x": [3, length, depth], "residual": [3, length, columns]}
    model = make_model(nodes, shapes, outputs, weights)
    inputs = {name: normal(*shape) for name, shape in shapes.items()}
    assert ("normed_matmul" in methods(model, inputs, tmp_path)) == is_fused
    check_on_every_target(model, [inputs], tmp_path)


def token_reader(length, index):
    nodes = [
        node("MatMul", "x w0", "h"),
        node("Add", "h x", "sum"),
        node("LayerNormalization", "sum scale", "normed"),
        node("MatMul", "normed w1", "logits"),
        node("Gather", "logits index", axis=1),
    ]
    weights = {"w0": normal(32, 32), "w1": normal(32, 48), "scale": normal(32), "index": index}
    return make_model(nodes, {"x": [2, length, 32]}, weights=weights)


@pytest.mark.parametrize(("length", "index"), [(30, 0), (30, 7), (30, -2), ("n", 0), ("n", -1)])
def test_only_the_position_that_is_read_is_computed(length, index, tmp_path):
    model = token_reader(length, index)
    runs = [{"x": normal(2, n, 32)} for n in ([1, 30] if length == "n" else [30])]
    kernels = [kernel["kernel"] for kernel in profile(model, runs[-1], tmp_path)]
    assert kernels and not any(f"[2, {length}," in kernel for kernel in kernels)
    check_on_every_target(model, runs, tmp_path)


def test_no_position_can_be_read_from_an_empty_axis():
    program = sartor.compile(sartor.load(token_reader("n", -1).SerializeToString()))
    with pytest.raises(sartor.Error, match="Gather"):
        program.run({"x": np.zeros((2, 0, 32), np.float32)})


def test_the_profile_counts_operations_and_bytes(tmp_path):
    model = make_model([node("MatMul", "a b")], {"a": [30, 50], "b": [50, 70]})
    (kernel,) = profile(model, {"a": normal(30, 50), "b": normal(50, 70)}, tmp_path)
    nanoseconds = kernel["median_ms"] * 1e6
    assert kernel["gflops"] * nanoseconds == pytest.approx(2 * 30 * 50 * 70)
    traffic = 4 * (30 * 50 + 50 * 70 + 30 * 70)
    assert kernel["gigabytes_per_second"] * nanoseconds == pytest.approx(traffic)
    assert kernel["share_of_peak"] > 0


@pytest.mark.parametrize(("rows", "copies"), [(130, False), (300, True)])
def test_a_narrow_transposed_left_operand_is_read_in_place(rows, copies, tmp_path):
    inputs = {"a": normal(70, rows), "b": normal(70, 128)}
    model = make_model([node("Gemm", "a b", transA=1)], {"a": [70, rows], "b": [70, 128]})
    assert ("loop" in methods(model, inputs, tmp_path)) == copies
    check_on_every_target(model, [inputs], tmp_path)
