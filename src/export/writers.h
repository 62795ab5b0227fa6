// One writer for each format. Each uses up the graph that it is given, and gives the files written.
#pragma once

#include "sartor/graph.h"
#include "support/platform/memory.h"

namespace sartor {

using WrittenFiles = std::vector<std::filesystem::path>;

WrittenFiles write_saved_graph(const Graph &graph, const std::filesystem::path &path);
WrittenFiles write_cpp_project(const Graph &graph, const std::filesystem::path &folder);
/// For a graph that has only a main function.
WrittenFiles write_onnx_model(const Graph &graph, const std::filesystem::path &path);

/// Reads what `write_saved_graph` wrote. `path` is empty for text in memory.
Graph read_saved_graph(std::string_view text, const std::filesystem::path &path);

} // namespace sartor
