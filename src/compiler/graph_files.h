// The mapped files that hold a graph's weights.
#pragma once

#include "graph/builder.h"
#include "support/io/mapped_file.h"

namespace sartor {

inline MappedFiles mapped_files_of(const Graph &graph) {
  return mapped_files_of(large_constants(graph));
}

/// Gives the result of `action`, unless a file with weights of `graph` has changed since `load`.
/// Each public function that reads weights does so inside this.
template <typename Action>
auto with_checked_weights(const Graph &graph, const Action &action) {
  return with_mapped_files(mapped_files_of(graph), action);
}

} // namespace sartor
