// A function's inputs, with symbols for their flexible sizes.
#pragma once

#include "import/coreml/format/program.h"
#include "sartor/graph.h"

namespace sartor::coreml {

/// Adds and returns the inputs that are not states, in the order of the model's description. Also
/// adds checks that fail a run whose sizes the model does not allow. `largest_sizes` is set to the
/// declared upper bound of each symbol that has one.
std::vector<std::pair<TypedName, Tensor>> add_inputs(Graph &graph, const Function &function,
                                                     Bindings &largest_sizes);

} // namespace sartor::coreml
