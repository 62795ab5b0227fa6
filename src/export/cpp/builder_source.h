#pragma once

#include "export/saved/weight_file.h"

namespace sartor::cpp {

/// The statements that build `graph` into a `Graph graph`, from a `NamedArrays constants`. Those
/// constants go into `weights`.
std::string builder_statements(const Graph &graph, WeightFile &weights);

} // namespace sartor::cpp
