// Finds a decoder's attention masks from the graph's structure, whatever their names.
#pragma once

#include "graph/node.h"

namespace sartor {

/// The inputs that mask or bias attention over the `caches`, which are inputs too, and whose last
/// axis runs over the keys. Such an input reaches the scores without passing through a matmul.
std::vector<Port> attention_masks(const Graph &graph, const std::vector<Tensor> &caches);

} // namespace sartor
