// The float64 GEMM in which LU factorisation and triangular solves spend their time.
#pragma once

#include "runtime/ops/workers.h"

namespace sartor {

/// The widest vector, in doubles. A `MatrixBlock`'s rows are padded to a multiple of it.
constexpr int64_t matrix_lanes = 8;

/// The top left corner of a block of a row-major matrix.
struct MatrixBlock {
  double *row(int64_t index) const { return data + index * stride; }
  MatrixBlock at(int64_t first_row, int64_t first_column) const {
    return {row(first_row) + first_column, stride};
  }

  double *data;
  int64_t stride;
};

/// C -= A B, for A of [m, k] and B of [k, n]. `n` is rounded up to `matrix_lanes`, so a block
/// must end on a whole vector or where the padding starts. Each
/// product is rounded and subtracted in the order of K, so the bits are those of the plain loop on
/// every CPU, and rows that are equal cancel exactly.
void subtract_product(MatrixBlock c, MatrixBlock a, MatrixBlock b, int64_t m, int64_t n, int64_t k,
                      Workers workers = {});

} // namespace sartor
