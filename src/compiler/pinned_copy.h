#pragma once

#include "sartor/export.h"

namespace sartor {

/// A copy with what `options` pin. Unless `function` is empty it has only that one, as the main
/// one.
Graph pinned_copy(const Graph &graph, const ExportOptions &options, const std::string &function);

/// Gives each port of `target` the details of the one of its name in `source`. With `function`,
/// that one of the source is the target's main one.
void copy_details(const Graph &source, const Graph &target, const std::string &function = "");

} // namespace sartor
