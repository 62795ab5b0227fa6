// Counts multiply-adds, the measure of work in partition and inspection reports.
#pragma once

#include "graph/node.h"

namespace sartor {

/// The multiply-adds of the node's convolutions and matmuls. A nested body counts once, and an op
/// whose count is symbolic counts as 0. Of composite ops, only `conv_transpose`, `integer_conv` and
/// `integer_matmul` count, so decompose the others first.
int64_t multiply_adds(const Node &node);

} // namespace sartor
