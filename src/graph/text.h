// A graph as MLIR text, for tests and debugging. The format is not stable.
#pragma once

#include "sartor/graph.h"

namespace sartor {

/// Reads what `Graph::str` prints, provided that no large constant was left out of it.
Graph parse_graph(std::string_view text);

/// Runs MLIR's verifier, and through it each op's type rule. Throws on a failure.
void verify(const Graph &graph);

} // namespace sartor
