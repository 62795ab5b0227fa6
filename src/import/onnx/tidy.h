// Normalises models that break ONNX's rules in ways that ONNX Runtime accepts.
#pragma once

#include "import/onnx/proto.h"

#include <unordered_set>

namespace sartor::onnx {

/// Sorts nodes topologically, and keeps the last of the constants that share a name. Drops unused
/// constants of unsupported types, and attributes whose names start with "__". A valid model keeps
/// its order.
void tidy(ModelProto &model);

/// The names that the node reads: its inputs, and what its subgraphs take from outside.
std::vector<std::string> names_read_by(const NodeProto &node);
/// The names that the graph's nodes and outputs read.
std::unordered_set<std::string> names_read_in(const GraphProto &graph);

bool is_constant_node(const NodeProto &node);

} // namespace sartor::onnx
