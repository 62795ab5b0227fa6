// Elementwise primitives on the CPU: those of backend/common/elementwise.h, and `round_to`.
#pragma once

#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

/// Emits an elementwise primitive. Lanes that `mask` turns off report no run-time error; a null
/// mask leaves all on.
Value emit_pointwise(Kernel &kernel, const Node &node, const Values &operands, const Value &mask);

/// The rough number of instructions that the op takes.
int pointwise_cost(const Node &node);

/// Attention takes exp(x) to be 0 for an x below this, since subnormal products are slow on many
/// CPUs.
constexpr double min_attention_exp_argument = -70;
/// exp(x) for x <= 0. In float32 it is 0 below `min_argument`, and uses a polynomial for 2^r that
/// is accurate to 1e-7.
Value exp_of_negative(const Value &x, double min_argument);

} // namespace sartor::codegen::cpu
