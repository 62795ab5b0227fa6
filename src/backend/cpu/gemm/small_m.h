// Small-M GEMM. With only one or two rows, as in attention during decoding, packing the right
// operand costs more than it saves, so these loops read it in place.
#pragma once

#include "backend/cpu/expression.h"
#include "backend/cpu/gemm/contraction.h"

namespace sartor::codegen::cpu {

constexpr int64_t max_small_m = 2;

/// Whether the contraction is a float matmul whose right operand can be read in place, in whole
/// vectors.
bool can_multiply_unpacked(const Contraction &contraction, const Target &target);
/// Emits the matmul for `rows`, one row at a time. The contraction's rows must lie on one axis.
void multiply_unpacked(Kernel &kernel, const Contraction &contraction, const Epilogue &epilogue,
                       const StageRows &rows);

} // namespace sartor::codegen::cpu
