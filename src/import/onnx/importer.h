// Builds a graph from an ONNX model.
#pragma once

#include "sartor/graph.h"
#include "support/platform/memory.h"

namespace sartor::onnx {

/// `path` locates external data, and is empty for a model in memory. One error lists every node
/// that cannot be imported.
Graph import_model(const SharedBytes &bytes, const std::filesystem::path &path);

} // namespace sartor::onnx
