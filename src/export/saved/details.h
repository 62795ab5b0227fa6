// Converts a graph's `PortDetails` to and from the JSON that a saved graph stores.
#pragma once

#include "sartor/graph.h"

namespace sartor {

/// Empty if no port has details.
std::optional<std::string> details_text(const Graph &graph);
/// Sets the details that `text` lists on the inputs and outputs of `graph`.
void read_details_text(const std::string &text, const Graph &graph);

} // namespace sartor
