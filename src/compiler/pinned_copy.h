#pragma once

#include "sartor/export.h"

namespace sartor {

/// A copy with what `options` pin. Unless `function` is empty it has only that one, as the main
/// one.
Graph pinned_copy(const Graph &graph, const ExportOptions &options, const std::string &function);

} // namespace sartor
