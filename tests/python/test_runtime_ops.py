"""The runtime ops at sizes that reach their blocked and threaded paths."""

import numpy as np
import pytest
import scipy.linalg
from support import SPECIAL, assert_close_in_norm, make_model, node, run_emulated, run_onnxruntime

import sartor as s


def run(build, *arrays):
    """The results of `build`, which must have the same bits on 1 and on 3 threads."""
    g = s.Graph()
    inputs = {f"x{i}": array for i, array in enumerate(arrays)}
    results = build(*[g.input(name, x.shape, x.dtype.name) for name, x in inputs.items()])
    for i, result in enumerate(results):
        g.output(f"y{i}", result)
    alone, shared = (list(s.compile(g, threads=n).run(inputs).values()) for n in (1, 3))
    assert [y.tobytes() for y in alone] == [y.tobytes() for y in shared]
    return alone


def hard_rows(dtype, length):
    """Rows that are random, tied, ordered, clustered, or mostly at the type's limits."""
    random = np.random.default_rng(length)
    if dtype == "bool":
        return random.random((4, length)) < np.c_[[0, 0.001, 0.5, 1]]
    if np.dtype(dtype).kind == "f":
        spread, special = random.standard_normal(length).astype(dtype), SPECIAL.astype(dtype)
        cluster = (1 + np.finfo(dtype).eps * random.integers(0, 3000, length)).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        spread = random.integers(limits.min, limits.max, length, dtype, True)
        special = np.array([limits.min, limits.max, 0], dtype)
        cluster = random.integers(1, 100, length, dtype)
    cluster[-len(special) :] = special
    rows = [spread, cluster, np.sort(spread), np.sort(spread)[::-1], random.choice(special, length)]
    rows += [np.where(random.random(length) < 3 / length, spread, fill) for fill in special[:3]]
    return np.stack(rows)


def stable_order(x, descending):
    if descending:
        x = -x if x.dtype.kind == "f" else ~x
    return np.argsort(x, kind="stable")


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint32", "int64", "bool"])
@pytest.mark.parametrize(("length", "counts"), [(301, [1, 9, 37, 38, 301]), (110_017, [5, 700])])
def test_top_k_of_many_rows_and_of_one(dtype, length, counts):
    x = hard_rows(dtype, length)
    options = [(k, largest) for k in counts for largest in (False, True)]
    results = run(lambda x: [s.top_k(x, k, largest=largest)[1] for k, largest in options], x)
    orders = [stable_order(x, False), stable_order(x, True)]
    for (k, largest), result in zip(options, results, strict=True):
        np.testing.assert_array_equal(result, orders[largest][:, :k])
    singles = run(lambda *rows: [s.top_k(row, counts[-1])[1] for row in rows], *x)
    np.testing.assert_array_equal(singles, orders[True][:, : counts[-1]])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64"])
@pytest.mark.parametrize("length", [1, 5, 32])
def test_the_first_few_of_many_short_rows(dtype, length):
    x = hard_rows(dtype, 1001 * length).reshape(-1, length)
    options = [(k, largest) for k in range(1, min(length, 5) + 1) for largest in (False, True)]
    results = run(lambda x: [s.top_k(x, k, largest=largest)[1] for k, largest in options], x)
    for (k, largest), result in zip(options, results, strict=True):
        np.testing.assert_array_equal(result, stable_order(x, largest)[:, :k])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "uint64"])
def test_threads_share_the_sort_of_one_row(dtype):
    x = hard_rows(dtype, 40_001)
    results = run(lambda *rows: [s.argsort(row) for row in rows], *x)
    np.testing.assert_array_equal(results, stable_order(x, False))
    results = run(lambda *rows: [s.top_k(row, 9000)[1] for row in rows], *x)
    np.testing.assert_array_equal(results, stable_order(x, True)[:, :9000])


def expected_groups(x, is_sorted, equal_nan):
    """The indices, inverse and counts of `unique_all` along axis 0 of a matrix."""
    order = np.lexsort(x.T[::-1])
    a, b = x[order[1:]], x[order[:-1]]
    starts = np.r_[True, ~((a == b) | (equal_nan & (a != a) & (b != b))).all(1)]
    first_equal = np.empty_like(order)
    first_equal[order] = order[starts][np.cumsum(starts) - 1]
    firsts = order[starts] if is_sorted else np.sort(order[starts])
    numbers = np.empty_like(order)
    numbers[firsts] = np.arange(len(firsts))
    return firsts, numbers[first_equal], np.bincount(numbers[first_equal])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("columns", [[0], [1], [4], [5, 4, 1], [0, 1, 2]], ids=str)
def test_unique_of_many_rows(dtype, columns):
    x = hard_rows(dtype, 60_001)[columns].T.copy()
    options = [(True, True), (True, False), (False, False)]
    results = run(lambda x: [y for o in options for y in s.unique_all(x, 0, *o)[1:]], x)
    expected = [y for option in options for y in expected_groups(x, *option)]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_nonzero_of_long_rows():
    x = hard_rows("bool", 70_001)
    results = run(lambda *rows: [s.nonzero(row)[0] for row in rows], *x)
    for result, row in zip(results, x, strict=True):
        np.testing.assert_array_equal(result, np.flatnonzero(row))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "most", "threshold"),
    [
        ((2, 7, 3001), 30, 0.99),
        ((2, 7, 1001), 1001, 0.5),
        ((1, 5, 3001), 40, None),
        ((1, 1, 40_001), 60, None),
    ],
)
def test_non_max_suppression_of_many_boxes(dtype, shape, most, threshold):
    random = np.random.default_rng(0)
    # Whole coordinates give overlaps of exactly the limit, and boxes with no area.
    corners = random.integers(0, 6, (shape[0], shape[2], 2))
    boxes = np.concatenate([corners, corners + random.integers(0, 12, corners.shape)], -1)
    arrays = {"b": boxes.astype("float32"), "s": random.random(shape).round(3).astype("float32")}
    limits = {"most": np.int64([most]), "iou": np.float32([0.25])}
    if threshold is not None:
        threshold = float(np.float32(threshold))
        limits["score"] = np.float32([threshold])
    nms = node("NonMaxSuppression", " ".join([*arrays, *limits]))
    model = make_model([nms], {k: list(x.shape) for k, x in arrays.items()}, weights=limits)
    (result,) = run(
        lambda boxes, scores: [s.non_max_suppression(boxes, scores, 0.25, most, threshold)],
        *[x.astype(dtype) for x in arrays.values()],
    )
    np.testing.assert_array_equal(result, run_onnxruntime(model, arrays)[0])


@pytest.mark.parametrize(
    "shape",
    [
        *[(1, 2**15), (1, 2 * 3**5 * 35), (1, 10_007), (40, 360), (3, 12), (3, 45), (9, 997)],
        *[(17, 2048), (2, 2050), (4, 31**3), (9, 29 * 31), (4, 1031), (9, 1)],
    ],
)
def test_fft_of_long_rows_and_of_many(shape):
    real, imaginary = np.random.default_rng(0).standard_normal((2, *shape))
    x = (real + 1j * imaginary).astype("complex64")
    results = run(lambda x: [s.fft(x), s.ifft(x)], x)
    for result, transform in zip(results, [np.fft.fft, np.fft.ifft], strict=True):
        expected = transform(x.astype("complex128")).astype("complex64")
        assert_close_in_norm(result.view("float32"), expected.view("float32"), 2e-7)


@pytest.mark.parametrize("length", [2, 6, 400, 401, 2 * 37, 4096, 4100])
def test_fft_of_real_rows(length):
    x = np.random.default_rng(0).standard_normal((19, length)).astype("float32")
    x[3] = np.nan
    half, padded, whole = run(lambda x: [s.rfft(x), s.rfft(x, 2 * length), s.fft(x)], x)
    wide = np.delete(x, 3, 0).astype("float64")
    for result, expected in [
        (half, np.fft.rfft(wide)),
        (padded, np.fft.rfft(wide, 2 * length)),
        (whole, np.fft.fft(wide)),
    ]:
        expected = expected.astype("complex64").view("float32")
        assert_close_in_norm(np.delete(result, 3, 0).view("float32"), expected, 2e-7)


def plain_lu(a):
    """Unblocked elimination, which rounds each product as the runtime does."""
    a, pivots = a.copy(), []
    for i in range(len(a)):
        pivots.append(i + np.argmax(np.abs(a[i:, i])))
        a[[i, pivots[i]]] = a[[pivots[i], i]]
        a[i + 1 :, i] /= a[i, i]
        a[i + 1 :, i + 1 :] -= np.outer(a[i + 1 :, i], a[i, i + 1 :])
    return a, pivots


@pytest.mark.parametrize(
    ("batch", "order", "columns"), [(1, 331, 203), (1, 256, 1), (7, 45, 33), (300, 9, 2)]
)
def test_lu_and_solve_of_large_matrices_and_of_many(batch, order, columns):
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((batch, order, n)) for n in (order, columns))
    lu, pivots, x = run(lambda a, b: [*s.lu_factor(a), s.solve(a, b)], a, b)
    np.testing.assert_array_equal(lu[-1], plain_lu(a[-1])[0])
    np.testing.assert_array_equal(pivots, [scipy.linalg.lu_factor(matrix)[1] for matrix in a])
    assert_close_in_norm(x, np.linalg.solve(a, b), 1e-10)


def test_lu_has_the_same_bits_on_aarch64(tmp_path):
    a = np.random.default_rng(0).standard_normal((77, 77))
    g = s.Graph()
    g.output("lu", s.lu_factor(g.input("a", a.shape, "float64"))[0])
    s.compile(g, cpu="aarch64").save(tmp_path / "model.sartor")
    np.testing.assert_array_equal(run_emulated(tmp_path, {"a": a}), plain_lu(a)[0])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_blocked_solve_in_narrow_types(dtype):
    random = np.random.default_rng(0)
    a = (random.standard_normal((70, 70)) + 30 * np.eye(70)[::-1]).astype(dtype)
    b = random.standard_normal((70, 5)).astype(dtype)
    (x,) = run(lambda a, b: [s.solve(a, b)], a, b)
    expected = np.linalg.solve(a.astype("float64"), b.astype("float64")).astype(dtype)
    assert_close_in_norm(x, expected, 2 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("batch", "order", "columns"), [(1, 331, 203), (3, 64, 33)])
def test_float32_solve_of_many_columns_is_as_accurate_as_lapack(batch, order, columns):
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((batch, order, n), np.float32) for n in (order, columns))
    (x,) = run(lambda a, b: [s.solve(a, b)], a, b)
    theirs = [scipy.linalg.lapack.sgesv(*system)[2] for system in zip(a, b, strict=True)]
    ours, lapack = (np.linalg.norm(np.float64(a) @ y - b) for y in (x, np.stack(theirs)))
    assert ours < 1.5 * lapack


def test_equal_rows_in_different_blocks_give_a_determinant_of_zero():
    a = np.random.default_rng(0).standard_normal((150, 150)) / 8
    a[140] = a[3]
    assert run(lambda a: [s.det(a)], a) == [0]
