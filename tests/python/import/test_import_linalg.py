import numpy as np
import pytest
from support import assert_close, make_model, node, normal, run_onnxruntime

import sartor


def compiled(model):
    return sartor.compile(sartor.load(model.SerializeToString()))


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32", "uint64"])
def test_gemm_on_integers(dtype):
    a, b, c = (np.abs(normal(*shape) * 99).astype(dtype) for shape in [(4, 3), (4, 5), (5,)])
    gemm = node("Gemm", "a b c", transA=1, alpha=2.0, beta=0.5)
    model = make_model([gemm], {"a": ([4, "m"], dtype)}, weights={"b": b, "c": c}, opset=9)
    assert_close(compiled(model).run({"a": a})["y"], 2 * a.T @ b + c // 2)


def test_gemm_takes_batches_only_from_opset_29():
    def model(opset):
        return make_model([node("Gemm", "a b")], {"a": [2, 3, 4], "b": [4, 5]}, opset=opset)

    a, b = normal(2, 3, 4), normal(4, 5)
    assert_close(compiled(model(29)).run({"a": a, "b": b})["y"], a @ b, cancels=True)
    with pytest.raises(sartor.Error, match="input 0 must have rank 2"):
        compiled(model(28))


def test_einsum_and_det_at_any_size():
    nodes = [node("Einsum", "x x", "gram", equation="...ik,...jk->...ij"), node("Det", "gram")]
    model = make_model(nodes, {"x": ["batch", "n", "k"]}, opset=12)
    program = compiled(model)
    for shape in [(3, 4, 30), (1, 1, 1)]:
        inputs = {"x": normal(*shape)}
        assert_close(
            program.run(inputs)["y"], run_onnxruntime(model, inputs)[0], 1e-5, cancels=True
        )


def test_grouped_matmul_at_any_size():
    weights, bias = normal(5, 20, 9), normal(5, 20)
    model = make_model(
        [node("GroupedMatMul", "x w groups b", transB=1)],
        {"x": ["m", 9], "groups": (["m", "picks"], "int32")},
        weights={"w": weights, "b": bias},
        opset=29,
    )
    program = compiled(model)
    random = np.random.default_rng(0)
    for rows, picks, used in [(1, 2, 5), (37, 3, 5), (16, 1, 1), (3, 0, 5)]:
        x, groups = normal(rows, 9), random.integers(0, used, (rows, picks), "int32")
        expected = np.einsum("mk,msnk->msn", x, weights[groups]) + bias[groups]
        assert_close(program.run({"x": x, "groups": groups})["y"], expected, cancels=True)
    with pytest.raises(sartor.Error, match="index 5 is out of range"):
        program.run({"x": normal(1, 9), "groups": np.int32([[5]])})
