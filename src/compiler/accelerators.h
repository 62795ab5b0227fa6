// The pipelines that end in TOSA: export, `check_graph` and `partition_graph`.
#pragma once

#include "export/writers.h"
#include "sartor/export.h"

namespace sartor {

/// `to` is "tosa", "tosa-mlir" or "spirv-graph". Throws, listing the violations, unless the target
/// accepts the graph.
WrittenFiles export_for_target(const Graph &graph, const std::string &to,
                               const std::filesystem::path &path, const ExportOptions &options);

} // namespace sartor
