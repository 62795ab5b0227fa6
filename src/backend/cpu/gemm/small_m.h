// A row or two would not repay packing the other operand, as in the attention of a decode step.
#pragma once

#include "backend/cpu/expression.h"
#include "backend/cpu/gemm/contraction.h"

namespace sartor::codegen::cpu {

constexpr int64_t max_small_m = 2;

/// Whether a matmul of floats can read its second operand where it lies, in whole vectors.
bool can_multiply_unpacked(const Contraction &contraction, const Target &target);
/// For a contraction whose rows lie on one axis.
void multiply_unpacked(Kernel &kernel, const Contraction &contraction, const Epilogue &epilogue,
                       const StageRows &rows);

} // namespace sartor::codegen::cpu
