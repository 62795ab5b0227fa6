#pragma once

#include "sartor/graph.h"

namespace sartor {

/// Replaces primitives by the public ops that do the same, so that the graph can be saved.
void use_public_ops(const Graph &graph);

} // namespace sartor
