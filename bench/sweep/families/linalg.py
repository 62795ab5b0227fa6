"""Matrix products, linear solves, sparse matrices and Fourier transforms."""

from typing import Any

import numpy as np
from numpy.random import Generator

import sartor
from sweep.operands import (
    Array,
    N,
    Operand,
    Size,
    data,
    indices,
    scalar,
    size_at,
    uniform,
    weights,
)
from sweep.problems import Case, built, like_numpy, node


def invertible(batch: Size, large_order: int, small_order: int | None = None) -> Operand:
    """Matrices that are well conditioned, and need pivoting."""

    def make(random: Generator, n: int) -> Array:
        order = small_order if small_order and n == 1 else large_order
        noise = random.standard_normal((size_at(n, batch), order, order)) / (3 * order**0.5)
        return np.asarray(noise + random.permutation(np.eye(order)), np.float32)

    return Operand(make)


def large_solve(columns: int | None) -> Case:
    """The work is cubic, so an order of 475 has a tenth of that of 1,024."""

    def make(random: Generator, n: int) -> Array:
        order = 475 if n == 1 else 1024
        return random.standard_normal((1, order, columns or order), np.float32)

    return like_numpy("linalg.solve", invertible(1, 1024, 475), Operand(make))


def sparse_product(jax: Any, values: Any, rows: Any, columns: Any, dense: Any) -> Any:
    return jax.ops.segment_sum(values[:, None] * dense[columns], rows, len(dense))


PLACES = indices(2000, 2000 * N).astype(np.int32)

CASES: dict[str, Case] = {
    "MatMul weights": node("MatMul", data(12 * N, 768), weights(768, 768)),
    "MatMul activations": node("MatMul", data(24 * N, 512), data(512, 512)),
    "MatMul one row": node("MatMul", data(1, 768), weights(768, 300 * N)),
    "MatMul one row, activations": node("MatMul", data(1, 768), data(768, 100 * N)),
    "MatMul one column": node("MatMul", data(100 * N, 768), data(768, 1)),
    "MatMul 3 columns": node("MatMul", data(1000 * N, 64), weights(64, 3)),
    "MatMul points by 3x3": node("MatMul", data(10_000 * N, 3), data(3, 3)),
    "MatMul dot product": node("MatMul", *[uniform(0, 1, 30_000 * N)] * 2),
    "MatMul batch of 4x4": node("MatMul", *[data(1000 * N, 4, 4)] * 2),
    "MatMul batch of 64x64": node("MatMul", *[data(5 * N, 64, 64)] * 2),
    "Gemm transposed left": node("Gemm", data(200 * N, 128), data(200 * N, 128), transA=1),
    "Gemm similarities": node("Gemm", data(1, 384), data(500 * N, 384), transB=1),
    "Einsum scores": node("Einsum", *[data(N, 128, 4, 64)] * 2, equation="bqhd,bkhd->bhqk"),
    "Einsum row products": node("Einsum", *[data(76 * N, 640)] * 2, equation="ij,ij->i"),
    "Det of 3x3": node("Det", invertible(1000 * N, 3)),
    "solve batch of 4x4": like_numpy("linalg.solve", invertible(1000 * N, 4), data(1000 * N, 4, 1)),
    "solve batch of 128x128": like_numpy("linalg.solve", invertible(N, 128), data(N, 128, 1)),
    "solve 1024x1024": large_solve(columns=1),
    "solve 1024x1024, 1024 columns": large_solve(columns=None),
    "inv batch of 32x32": like_numpy("linalg.inv", invertible(20 * N, 32)),
    "sparse_dense_matmul": built(
        lambda values, i, j, dense: sartor.sparse_dense_matmul(values, i, j, dense, [2000, 2000]),
        sparse_product,
        *(data(2000 * N), PLACES, PLACES, data(2000, 64)),
    ),
    "fft rows of 1024": like_numpy("fft.fft", data(25 * N, 1024).astype(np.complex64)),
    "fft of one row": like_numpy("fft.fft", data(2**15 * N).astype(np.complex64)),
    "rfft rows of 400": like_numpy("fft.rfft", data(100 * N, 400)),
    "STFT": node("STFT", data(1, 16_000 * N, 1), scalar(160, "int64"), weights(512)),
}
