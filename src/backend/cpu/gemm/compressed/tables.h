// Keeps the tables of embedding lookups as small in memory as they are in the model.
#pragma once

#include "backend/cpu/isa/target.h"
#include "sartor/graph.h"

namespace sartor::codegen::cpu {

/// Rewrites each `take` of rows from a large constant. If a matmul has the transposed table as its
/// compressed weights or as their scales, as a tied output layer does, the rows are read from that
/// matmul's panels. Otherwise a table whose elements use fewer than 8 bits is packed.
/// `quantizes_activations` is that of `KernelParts`, which decides the panels' layout.
void pack_tables(const Graph &graph, const Target &target, bool quantizes_activations);

} // namespace sartor::codegen::cpu
