// A graph as MLIR text, for tests and for reading. The text is no stable format.
#pragma once

#include "sartor/graph.h"

namespace sartor {

/// Reads what `Graph::str` prints, provided that no large constant was left out of it.
Graph parse_graph(std::string_view text);

/// Runs MLIR's verifier, and through it each op's type rule.
void verify(const Graph &graph);

} // namespace sartor
