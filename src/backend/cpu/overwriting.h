// Lets a run write variables in place, where that cannot be told from writing them anew.
#pragma once

#include "backend/common/plan/buffer_table.h"
#include "backend/cpu/fusion_groups.h"

namespace sartor::codegen::cpu {

/// Marks the outputs of a finished plan that may take the memory of their variables' inputs.
void mark_overwriting(const Graph &graph, const FusionGroups &fusion_groups, BufferTable &buffers,
                      plan::PlanT &plan);

} // namespace sartor::codegen::cpu
