#pragma once

#include "import/coreml/format/model.h"
#include "sartor/graph.h"

namespace sartor::coreml {

/// Each function becomes one of the graph's. One error lists every op that has no rule.
Graph import_model(Model model, const ImportOptions &options);

} // namespace sartor::coreml
