// Classifiers end in strings and maps, which a graph cannot hold.
#pragma once

#include "import/onnx/proto.h"

namespace sartor::onnx {

struct Labels {
  /// For `PortDetails::labels`, by the name of an output.
  std::map<std::string, std::vector<std::string>> of_outputs;
  /// A message for each node that needs the strings or the maps themselves.
  std::vector<std::string> problems;
};

/// Rewrites the main graph, whose nodes must be sorted, so that each tensor of strings that come
/// from the model itself holds int64 positions in a list of labels, and `ZipMap` gives its input.
Labels replace_strings_by_positions(GraphProto &graph);

} // namespace sartor::onnx
