"""Weights that stay compressed, and that kernels expand."""

import ml_dtypes
import numpy as np
import pytest
from mil.layers import conv
from support import NARROW_CPU, WIDE_CPU, assert_close, compile_guarded, normal, run_emulated

import sartor as s

DEPTH, COLUMNS = 384, 203
SHAPE = (DEPTH, COLUMNS)


def codes(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return ((normal(*shape) * 999).astype(int) % 2**limits.bits + limits.min).astype(dtype)


def halves(dtype):
    w = normal(*SHAPE).astype(dtype)
    return lambda graph: s.astype(graph.constant(w), "float32"), np.float64(w), 16


def scaled(dtype, block, zero=None, scale_type="float32"):
    """Stored by columns, as models do."""
    q, scale = codes(dtype, COLUMNS, DEPTH), normal(COLUMNS, DEPTH // block).astype(scale_type)
    points = {
        None: None,
        "one": codes(dtype),
        "each": codes(dtype, *scale.shape),
        "real": normal(*scale.shape),
    }[zero]
    offsets = (
        0 if points is None else np.broadcast_to(np.float64(points), scale.shape).repeat(block, 1)
    )
    dense = ((np.float64(q) - offsets) * scale.repeat(block, 1)).astype(scale_type)

    def build(graph):
        given = None if points is None else graph.constant(points)
        return s.astype(
            s.transpose(s.dequantize(graph.constant(q), scale, given, 1, block)), "float32"
        )

    return build, np.float64(dense.T), ml_dtypes.iinfo(dtype).bits


def palette(entries, groups=1):
    table, picks = normal(groups * entries), codes("uint8", *SHAPE) % np.uint16(entries)
    starts = np.int32(np.arange(COLUMNS) // 32 % groups * entries)

    def build(graph):
        return s.take(
            graph.constant(table), s.astype(graph.constant(np.uint8(picks)), "int32") + starts, 0
        )

    return (
        build,
        np.float64(table[picks + starts]),
        2 if entries <= 4 else 4 if entries <= 16 else 8,
    )


def scaled_palette(block):
    """Stored by columns, as NF4 is."""
    table, picks = normal(16), codes(ml_dtypes.uint4, COLUMNS * DEPTH // block, block)
    scale = normal(len(picks), 1)

    def build(graph):
        entries = s.take(graph.constant(table), s.astype(graph.constant(picks), "int32"), 0)
        return s.transpose(s.reshape(entries * scale, [COLUMNS, DEPTH]))

    return build, np.float64(table[np.int32(picks)] * scale).reshape(COLUMNS, DEPTH).T, 4


FORMS = {
    "float16": lambda: halves(np.float16),
    "bfloat16": lambda: halves(ml_dtypes.bfloat16),
    "int8": lambda: scaled("int8", DEPTH),
    "uint8 blocks": lambda: scaled("uint8", 64, "each"),
    "int4": lambda: scaled(ml_dtypes.int4, 32),
    "int4 with zero points": lambda: scaled(ml_dtypes.int4, 128, "each"),
    "uint4": lambda: scaled(ml_dtypes.uint4, 32, "one"),
    "uint4 with real zero points": lambda: scaled(ml_dtypes.uint4, 16, "real"),
    "int2": lambda: scaled(ml_dtypes.int2, 32),
    "uint2 with zero points": lambda: scaled(ml_dtypes.uint2, 64, "each"),
    "int4 in float16": lambda: scaled(ml_dtypes.int4, 32, None, "float16"),
    "table of 16": lambda: palette(16),
    "table of 16 with scales": lambda: scaled_palette(64),
    "table of 4": lambda: palette(4),
    "tables of 4": lambda: palette(4, 5),
    "tables of 200": lambda: palette(200, 3),
}


def product(build):
    graph = s.Graph()
    graph.output("y", s.relu(graph.input("x", ["rows", DEPTH]) @ build(graph)))
    return graph


def package_size(graph, folder, **options):
    s.compile(graph, **options).save(folder / "model.sartor")
    return (folder / "model.sartor").stat().st_size


@pytest.mark.parametrize("form", FORMS)
def test_matmul(form, tmp_path):
    build, dense, bits = FORMS[form]()
    graph = product(build)
    programs = [
        compile_guarded(graph, "end", cpu=NARROW_CPU, threads=3),
        compile_guarded(graph, "start", cpu=WIDE_CPU),
    ]
    for rows in [0, 2, 7, 300, 1]:
        x = normal(rows, DEPTH)
        expected = np.float32(np.maximum(x @ dense, 0))
        for program in programs:
            assert_close(program.run({"x": x})["y"], expected, 3e-6, cancels=True)
    assert package_size(graph, tmp_path, cpu="aarch64") < dense.size * (bits + 4.5) / 8 + 25_000
    for x in normal(1, DEPTH), normal(9, DEPTH):
        assert_close(
            run_emulated(tmp_path, {"x": x}),
            np.float32(np.maximum(x @ dense, 0)),
            3e-6,
            cancels=True,
        )


def test_projections_of_one_row_each_survey_it():
    forms = [scaled(ml_dtypes.uint4, block, "each") for block in (32, 64, 128)]
    graph, x = s.Graph(), normal(1, DEPTH)
    row = graph.input("x", [1, DEPTH])
    for i, (build, _, _) in enumerate(forms):
        graph.output(f"y{i}", row @ build(graph))
    for actual, (_, dense, _) in zip(
        compile_guarded(graph, "end").run({"x": x}).values(), forms, strict=True
    ):
        assert_close(actual, np.float32(x @ dense), 3e-6, cancels=True)


@pytest.mark.parametrize("zero", [None, "each"])
def test_activations_are_rounded_only_on_request(zero, tmp_path):
    build, dense, _ = scaled(ml_dtypes.int4, 32, zero)
    graph, x = product(build), normal(1, DEPTH)
    x[0, :32] = 0
    blocks = x.reshape(-1, 32)
    units = np.maximum(np.abs(blocks).max(1, keepdims=True) / np.float32(127), np.float32(1e-30))
    expected = np.float32(np.maximum((np.rint(blocks / units) * units).reshape(1, -1) @ dense, 0))
    for cpu in "native", WIDE_CPU:
        program = compile_guarded(graph, "end", cpu=cpu, quantize_activations=True)
        assert_close(program.run({"x": x})["y"], expected, 3e-6, cancels=True)
        assert np.isnan(program.run({"x": np.where(np.arange(DEPTH) == 40, np.nan, x)})["y"]).all()
    package_size(graph, tmp_path, cpu="aarch64+dotprod", quantize_activations=True)
    assert_close(run_emulated(tmp_path, {"x": x}), expected, 3e-6, cancels=True)
    assert np.abs(s.compile(graph).run({"x": x})["y"] - expected).max() > 1e-4 * expected.max()


@pytest.mark.parametrize(("kernel", "block"), [(1, 32), (3, 0), (3, 32)])
def test_convolution(kernel, block, tmp_path):
    channels = 576 // kernel**2
    q, x = codes(ml_dtypes.int4, 120, channels, kernel, kernel), normal(2, channels, 9, 8)
    scale = normal(120, channels // 32, kernel, kernel) if block else normal(120)
    dense = np.float64(q) * (scale.repeat(32, 1) if block else scale[:, None, None, None])
    graph = s.Graph()
    weights = s.dequantize(graph.constant(q), scale, None, 1 if block else 0, block)
    graph.output("y", s.conv(graph.input("x", x.shape), weights, strides=[2, 2], pads=[1] * 4))
    assert_close(
        compile_guarded(graph, "end").run({"x": x})["y"],
        np.float32(conv(x, dense, (2, 2), [(1, 1)] * 2)),
        3e-6,
        cancels=True,
    )
    assert package_size(graph, tmp_path) < dense.size * 1.3


def embedding(form, graph):
    """The table, and its values."""
    if form == "float16":
        return s.astype(graph.constant(w := normal(*SHAPE, dtype="float16")), "float32"), w
    q, entries = codes(ml_dtypes.uint4, *SHAPE), normal(16)
    if form == "table":
        return s.take(graph.constant(entries), s.astype(graph.constant(q), "int32"), 0), entries[
            np.int32(q)
        ]
    if form == "rows":
        return s.dequantize(graph.constant(q), scale := normal(DEPTH), 8, 0), (
            np.float32(q) - 8
        ) * scale[:, None]
    scale = normal(DEPTH, 7, dtype="float16")
    dense = np.float16(q) * scale.repeat(32, 1)[:, :COLUMNS]
    return s.astype(s.dequantize(graph.constant(q), scale, None, 1, 32), "float32"), dense


@pytest.mark.parametrize("form", ["float16", "table", "rows", "blocks"])
def test_an_embedding_expands_only_its_rows(form, tmp_path):
    graph, ids = s.Graph(), np.array([[3, -1, 3], [0, 200, 7]])
    table, dense = embedding(form, graph)
    graph.output("y", s.take(table, graph.input("ids", ["batch", 3], "int64"), 0))
    assert_close(compile_guarded(graph, "end").run({"ids": ids})["y"], np.float32(dense[ids]))
    assert package_size(graph, tmp_path) < dense.size * (2.2 if form == "float16" else 1.3)
