// Lets a run write a variable's new value over its old one, where the difference is unobservable:
// after the last read of the old value, and after the last step that can fail.
#pragma once

#include "backend/common/plan/buffer_table.h"

namespace sartor::codegen::cpu {

/// For a smaller variable, a second copy costs less than making its readers wait.
constexpr int64_t min_overwritten_bytes = 16 << 10;

/// Whether the kernel that computes `next` reads each element of `old` only to compute the same
/// element of `next`.
bool reads_elementwise(const Tensor &next, const Tensor &old);

/// In a plan that has all its steps, sets `Port.overwrites` on the variables' outputs that may
/// reuse the memory of their inputs, and `Plan.overwriting_step`; see runtime/plan.fbs. It leaves
/// out small variables, and marks none if an output is not a tensor or has a size that depends on
/// data.
void mark_overwriting(const Graph &graph, BufferTable &buffers, plan::PlanT &plan);

} // namespace sartor::codegen::cpu
