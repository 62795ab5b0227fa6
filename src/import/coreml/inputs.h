// A function's inputs, with symbols for their flexible sizes.
#pragma once

#include "import/coreml/format/program.h"
#include "sartor/graph.h"

namespace sartor::coreml {

/// Gives those that are no states, in the description's order. A run that has a size that the
/// model does not allow fails.
std::vector<std::pair<TypedName, Tensor>> add_inputs(Graph &graph, const Function &function,
                                                     Bindings &largest_sizes);

} // namespace sartor::coreml
