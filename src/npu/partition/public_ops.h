// Makes a partitioned graph saveable: a saved graph may hold only public ops.
#pragma once

#include "sartor/graph.h"

namespace sartor {

/// Replaces internal primitives by equivalent public ops.
void use_public_ops(const Graph &graph);

} // namespace sartor
