// Turns pairs of inputs and outputs, such as a KV cache, into state that a program keeps.
#pragma once

#include "sartor/graph.h"

namespace sartor {

struct StateOptions {
  /// The maximum number of positions in a state that grows, such as a KV cache.
  int64_t capacity = 1024;
  /// Pins symbols to values. A state's other symbols, such as its batch, are otherwise 1.
  std::map<std::string, int64_t> dims = {};
};

/// Returns a copy of `graph` in which outputs of one run feed inputs of the next. `outputs` maps
/// each such input's name to the output's name; a `*` in both matches the same text. Each pair
/// becomes a variable with the input's name, which starts as zeros or as empty.
SARTOR_API Graph bind_state(const Graph &graph, const std::map<std::string, std::string> &outputs,
                            const StateOptions &options = {});

} // namespace sartor
