// The details of a graph's ports as JSON, which is how a saved graph holds them.
#pragma once

#include "sartor/graph.h"

namespace sartor {

/// Empty where no port has any.
std::optional<std::string> details_text(const Graph &graph);
void read_details_text(const std::string &text, const Graph &graph);

} // namespace sartor
