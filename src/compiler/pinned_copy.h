// Makes the private copy of a graph that an export works on.
#pragma once

#include "sartor/export.h"

namespace sartor {

/// Copies `graph` with the sizes and constants of `options` pinned. If `function` is not empty, the
/// copy has only that function, as its main function. A model whose inputs decide its ranks is
/// imported for `options.inputs`, and throws if it needs them and there are none.
Graph pinned_copy(const Graph &graph, const ExportOptions &options, const std::string &function);

/// Copies `PortDetails` from `source` to the ports of `target` that have the same names. If
/// `function` is given, that function of `source` corresponds to the main function of `target`.
void copy_details(const Graph &source, const Graph &target, const std::string &function = "");

} // namespace sartor
