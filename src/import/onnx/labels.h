// ONNX classifiers output strings and maps, which a graph cannot hold. This rewrite replaces them
// by label indices and score tensors.
#pragma once

#include "import/onnx/proto.h"

namespace sartor::onnx {

struct Labels {
  /// The `PortDetails::labels` of each output, by its name.
  std::map<std::string, std::vector<std::string>> of_outputs;
  /// A message for each node that needs the strings or the maps themselves.
  std::vector<std::string> problems;
};

/// Rewrites the main graph, whose nodes must be topologically sorted. Each tensor of strings that
/// originate in the model becomes int64 indices into a label list, and `ZipMap` becomes an
/// identity.
Labels replace_strings_by_positions(GraphProto &graph);

} // namespace sartor::onnx
