// One writer for each export format. A writer may modify its graph, so pass a copy. Each returns
// the files written.
#pragma once

#include "sartor/graph.h"
#include "support/platform/memory.h"

namespace sartor {

using WrittenFiles = std::vector<std::filesystem::path>;

WrittenFiles write_saved_graph(const Graph &graph, const std::filesystem::path &path);
WrittenFiles write_cpp_project(const Graph &graph, const std::filesystem::path &folder);
/// `graph` must have only a main function.
WrittenFiles write_onnx_model(const Graph &graph, const std::filesystem::path &path);

/// Reads what `write_saved_graph` wrote. `path` is empty for text in memory.
Graph read_saved_graph(std::string_view text, const std::filesystem::path &path);

} // namespace sartor
