// Builds a graph from a Core ML ML Program.
#pragma once

#include "import/coreml/format/model.h"
#include "sartor/graph.h"

namespace sartor::coreml {

/// Each Core ML function becomes a function of the graph. One error lists all unsupported ops.
Graph import_model(Model model, const ImportOptions &options);

} // namespace sartor::coreml
