// Elementwise primitives on the CPU: those of backend/common/elementwise.h, and `round_to`.
#pragma once

#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

/// Emits an elementwise primitive. Masked-off lanes report no run-time error.
Value emit_pointwise(Kernel &kernel, const Node &node, const Values &operands, const Value &mask);

/// The rough number of instructions that the op takes.
int pointwise_cost(const Node &node);

} // namespace sartor::codegen::cpu
