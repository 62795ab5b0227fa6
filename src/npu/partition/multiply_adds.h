#pragma once

#include "graph/node.h"

namespace sartor {

/// Those of the node's convolutions and matrix products. A body counts once, and sizes that depend
/// on data count as 0.
int64_t multiply_adds(const Node &node);

} // namespace sartor
