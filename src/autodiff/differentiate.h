// Reverse mode. A `gradients` op stands for its backward pass until the compiler, or an exporter,
// has a copy of the graph in which ranks are known and assignments are values.
#pragma once

#include "graph/node.h"

namespace sartor {

bool has_gradients(const Block &block);

/// Replaces each `gradients` op by the ops that compute it.
void differentiate(const Graph &graph);

/// `fresh`, to stand for `old`. Where a gradient is taken of that, it is no other tensor too, whose
/// uses would count as its own.
Tensor kept_apart(const Tensor &old, const Tensor &fresh);

} // namespace sartor
