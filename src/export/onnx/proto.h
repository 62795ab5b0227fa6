// The parts of an ONNX model that an export writes, and their protobuf encoding.
#pragma once

#include "support/shape/shape.h"

namespace sartor::onnx_out {

struct GraphProto;

using AttributeValue =
    std::variant<int64_t, float, std::string, Ints, TensorType, std::shared_ptr<const GraphProto>>;
using Attributes = std::vector<std::pair<std::string, AttributeValue>>;

struct NodeProto {
  std::string type;
  /// An empty name leaves an optional one out.
  std::vector<std::string> inputs, outputs;
  Attributes attributes;
  std::string source_loc;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<Port> inputs, outputs;
  std::vector<NamedArrays::Entry> initializers;
};

struct ModelProto {
  GraphProto graph;
  int64_t opset;
  /// Values that are written under another name than the nodes have for them.
  std::map<std::string, std::string> renamed;
};

/// Where the weights would not fit a protobuf, they go into a second file. Gives the files.
std::vector<std::filesystem::path> write_model(const ModelProto &model,
                                               const std::filesystem::path &path);

} // namespace sartor::onnx_out
