// Detects changes to the memory-mapped files that hold a graph's weights.
#pragma once

#include "graph/builder.h"
#include "support/io/mapped_file.h"

namespace sartor {

inline MappedFiles mapped_files_of(const Graph &graph) {
  return mapped_files_of(large_constants(graph));
}

/// Returns the result of `action`, or throws if a weight file of `graph` has changed since `load`.
/// Every public function that reads weights must do so inside this call.
template <typename Action>
auto with_checked_weights(const Graph &graph, const Action &action) {
  return with_mapped_files(mapped_files_of(graph), action);
}

} // namespace sartor
