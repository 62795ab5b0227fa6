// Counts multiply-adds, the measure of work in partition and inspection reports.
#pragma once

#include "graph/node.h"

namespace sartor {

/// The multiply-adds of the node's convolutions and matmuls. A nested body counts once, and
/// data-dependent sizes count as 0.
int64_t multiply_adds(const Node &node);

} // namespace sartor
