// Prints a graph as C++ calls of the public builder API.
#pragma once

#include "export/saved/weight_file.h"

namespace sartor::cpp {

/// Returns statements that build `graph` into a variable `Graph graph`, reading arrays from a
/// variable `NamedArrays constants`. Those arrays are added to `weights`.
std::string builder_statements(const Graph &graph, WeightFile &weights);

} // namespace sartor::cpp
