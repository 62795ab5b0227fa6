// Lets a run write a variable's new value over its old one, where the difference is unobservable:
// after the last read of the old value, and after the last step that can fail.
#pragma once

#include "backend/common/plan/buffer_table.h"

namespace sartor::codegen::cpu {

/// Marks the variable outputs of a finished plan that may reuse the memory of their inputs.
void mark_overwriting(const Graph &graph, BufferTable &buffers, plan::PlanT &plan);

} // namespace sartor::codegen::cpu
