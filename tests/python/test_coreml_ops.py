"""Every Core ML op, in a package that coremltools wrote, against NumPy."""

import importlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness import as_list
from mil_programs import convert, convert_case, ct, mb, ops_in, tensor
from scipy import stats
from single_nodes import floats
from support import assert_close, compile_guarded, normal

import sartor

# The cases have the same values, whichever tests were imported before them.
normal.calls = 0
FAMILIES = sorted(path.stem for path in Path(__file__).with_name("mil").glob("*.py"))
CASES = [case for name in FAMILIES for case in importlib.import_module(f"mil.{name}").CASES]
# The ops whose results may cancel; see `assert_close`.
CANCELLING = {"affine", "avg_pool", "resample", "resize", "resize_bilinear", "upsample_bilinear"}
CANCELLING |= {"conv", "conv_quantized", "conv_transpose", "einsum", "linear", "matmul"}
CANCELLING |= {"gelu", "gru", "lstm", "rnn", "scaled_dot_product_attention"}
CANCELLING |= {"batch_norm", "instance_norm", "layer_norm", "cumsum", "reduce_mean", "reduce_sum"}
CANCELLING |= {"constexpr_affine_dequantize", "constexpr_blockwise_shift_scale"}
CANCELLING |= {"crop_resize", "linear_activation", "log", "reduce_log_sum", "sigmoid_hard"}
# Each draws 20,000 values.
DISTRIBUTIONS = {
    "random_bernoulli": ({"prob": 0.3}, stats.bernoulli(0.3)),
    "random_normal": ({"mean": 2.0, "stddev": 3.0}, stats.norm(2, 3)),
    "random_uniform": ({"low": -1.0, "high": 4.0}, stats.uniform(-1, 5)),
}


def numbered(cases):
    counts = Counter()
    for case in cases:
        counts[case.op] += 1
        yield pytest.param(case, id=f"{case.op}-{counts[case.op]}")


def check(program, case):
    # Core ML passes bools and small integers as wider types.
    types = program.inputs.values()
    inputs = {
        f"x{i}": x.astype(t.dtype) for i, (x, t) in enumerate(zip(case.arrays, types, strict=True))
    }
    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in case.arrays]
    results = zip(program.run(inputs).values(), as_list(case.expected(*wide)), strict=True)
    for actual, expected in results:
        expected = np.asarray(expected)
        assert actual.dtype == (np.int32 if expected.dtype.kind == "i" else np.float32)
        assert_close(
            actual, expected.astype(actual.dtype), case.tolerance, cancels=case.op in CANCELLING
        )


@pytest.mark.parametrize("case", list(numbered(CASES)))
def test_op(case, tmp_path):
    model = convert_case(case, is_flexible=False)
    assert case.op in ops_in(model)
    graph = sartor.load(model.package_path)
    # A saved graph holds only public ops.
    (saved, *_) = sartor.export_graph(graph, "mlir", tmp_path / "model.mlir")
    check(sartor.compile(sartor.load(saved), device="reference"), case)
    if case.flexible:
        model = convert_case(case, is_flexible=True)
        graph = sartor.load(model.package_path)
    check(compile_guarded(graph, "end"), case)


def draws(build, x):
    model = convert(build, {"x": tensor(*x.shape)})
    program = sartor.compile(sartor.load(model.package_path))
    first, second = (program.run({"x": x})["y0"] for _ in range(2))
    assert not np.array_equal(first, second)
    return first


@pytest.mark.parametrize("op", DISTRIBUTIONS)
def test_random_op_follows_its_distribution(op):
    parameters, distribution = DISTRIBUTIONS[op]
    values = draws(
        lambda x: mb.add(x=x, y=getattr(mb, op)(shape=[100, 200], **parameters)), floats(0)
    )
    assert values.shape == (100, 200)
    points = np.linspace(-4, 8, 49)
    np.testing.assert_allclose(
        [(values <= p).mean() for p in points], distribution.cdf(points), atol=0.015
    )


@pytest.mark.parametrize("mode", ["probs", "logits"])
def test_random_categorical_follows_its_distribution(mode):
    shares = floats([0.1, 0.6, 0.3], [0.5, 0.01, 0.49])
    x = shares if mode == "probs" else np.log(shares) + 3
    rows = draws(lambda x: mb.random_categorical(x=x, mode=mode, size=20000), x)
    np.testing.assert_allclose(
        [np.bincount(row.astype(int)) / 20000 for row in rows], shares, atol=0.015
    )


def test_every_op_has_a_test():
    from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry

    # coremltools writes `write_state`, but has no class for it.
    every = set(SSAOpRegistry.core_ops) - {"_const_symbolic"} | {"write_state"}
    assert (ct.__version__, len(every)) == ("9.0", 168)
    in_test_coreml_features = {"classify", "read_state", "write_state"}
    tested = {case.op for case in CASES} | {*DISTRIBUTIONS, "random_categorical"}
    assert every == tested | in_test_coreml_features
