// The GEMM in which LU factorisation and triangular solves spend their time.
#pragma once

#include "runtime/ops/workers.h"

namespace sartor {

/// The elements of the widest vector. A `MatrixBlock`'s rows are padded to a multiple of it.
template <typename T>
constexpr int64_t matrix_lanes = 64 / sizeof(T);

/// The top left corner of a block of a row-major matrix.
template <typename T>
struct MatrixBlock {
  T *row(int64_t index) const { return data + index * stride; }
  MatrixBlock at(int64_t first_row, int64_t first_column) const {
    return {row(first_row) + first_column, stride};
  }

  T *data;
  int64_t stride;
};

/// C -= A B in float or double, for A of [m, k] and B of [k, n]. `n` is rounded up to
/// `matrix_lanes`, so a block must end on a whole vector or where the padding starts. The bits are
/// the same on every CPU. In double, each product is rounded and subtracted in the order of K, as
/// in the plain loop, so rows that are equal cancel exactly. In float, each slice of K is summed
/// first, which loses less.
template <typename T>
void subtract_product(MatrixBlock<T> c, MatrixBlock<T> a, MatrixBlock<T> b, int64_t m, int64_t n,
                      int64_t k, Workers workers = {});

} // namespace sartor
