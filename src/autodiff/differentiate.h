// Reverse-mode differentiation. A `gradients` op is a placeholder for its backward pass, which is
// built once the compiler or an exporter has a copy of the graph with known ranks and with
// assignments turned into SSA values.
#pragma once

#include "graph/node.h"

namespace sartor {

bool has_gradients(const Block &block);

/// Replaces each `gradients` op by the ops that compute it.
void differentiate(const Graph &graph);

/// Returns the replacement for `old`: `fresh`, wrapped in an `identity` if a gradient is taken with
/// respect to `old`, so that other uses of `fresh` do not contribute to that gradient.
Tensor kept_apart(const Tensor &old, const Tensor &fresh);

} // namespace sartor
