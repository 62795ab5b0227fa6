// Small-M GEMM. With only one or two rows, as in attention during decoding, packing the right
// operand costs more than it saves, so these loops read it in place.
#pragma once

#include "backend/cpu/expression.h"
#include "backend/cpu/gemm/contraction.h"

namespace sartor::codegen::cpu {

constexpr int64_t max_small_m = 2;

/// A vector of `k` floats times a [k, columns] matrix that is read in place. Strides count
/// elements. The matrix may have a narrower type, and is converted as it is loaded.
struct UnpackedGemv {
  Pointer vector;
  Dim vector_stride;
  Pointer matrix;
  Dim k_stride, column_stride;
  Value k, columns;
  /// Receives, for each vector, the sums of the columns from `first` on. `mask` is set if some
  /// lanes may be past the end.
  std::function<void(const Value &first, const Value &mask, const Values &sums)> finish;
  /// Up to 8 vectors, `vector_step` elements apart, may share each load of the matrix.
  int vector_count = 1;
  int64_t vector_step = 0;
};
/// For a `vector_stride` and a `k_stride` of 1, and a `k` that is a whole number of SIMD vectors,
/// as with attention's query and keys.
void gemv_by_columns(const UnpackedGemv &gemv);
/// For a `column_stride` of 1, and `columns` that is a constant and a whole number of SIMD vectors,
/// as with attention's values.
void gemv_by_rows(const UnpackedGemv &gemv);

/// Whether the contraction is a float matmul whose right operand can be read in place, in whole
/// vectors.
bool can_multiply_unpacked(const Contraction &contraction, const Target &target);
/// Emits the matmul and its epilogue for `rows`, one row at a time. The contraction must satisfy
/// `can_multiply_unpacked`, and its rows must lie on one axis.
void multiply_unpacked(Kernel &kernel, const Contraction &contraction, const Epilogue &epilogue,
                       const StageRows &rows);

} // namespace sartor::codegen::cpu
