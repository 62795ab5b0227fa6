// The kernels for `recurrence_core` and `recurrence_gradient`; see graph/recurrence/core.h.
#pragma once

#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

/// Whether the node is one of those ops, in float32 with a static number of units, and its kernel
/// may beat a loop of matmuls.
bool has_recurrence_kernel(const Node &node, const Target &target);
/// Where the choice between the kernel and the loop depends on a symbolic batch, puts both in a
/// branch.
void branch_on_batch(const Graph &graph, const Target &target);

/// The generators of the region's launches, in order: one that packs weights that are not constant,
/// and one for all steps.
std::vector<void (*)(Kernel &)> recurrence_generators(const Region &region, const Target &target);

} // namespace sartor::codegen::cpu
