#pragma once

#include "sartor/graph.h"

namespace sartor {

struct StateOptions {
  /// The most positions that a state which grows can hold.
  int64_t capacity = 1024;
  /// Pins symbols to values. A state's other symbols, such as its batch, are otherwise 1.
  std::map<std::string, int64_t> dims = {};
};

/// A copy of `graph` in which each run finds in an input what the run before gave as an output.
/// `outputs` has that output's name for each such input, and a `*` in both stands for the same
/// text. The pair becomes a variable with the input's name, which starts as zeros or as empty.
SARTOR_API Graph bind_state(const Graph &graph, const std::map<std::string, std::string> &outputs,
                            const StateOptions &options = {});

} // namespace sartor
