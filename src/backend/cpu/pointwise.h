#pragma once

#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

/// The code of an elementwise primitive. Lanes that `mask` turns off report no fault.
Value emit_pointwise(Kernel &kernel, const Node &node, const Values &operands, const Value &mask);

/// The rough number of instructions that it takes.
int pointwise_cost(const Node &node);

} // namespace sartor::codegen::cpu
