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
  /// An empty name omits an optional input or output.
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
  /// Values to rename when the model is written, keyed by the name that the nodes use.
  std::map<std::string, std::string> renamed;
};

/// Writes the model, with its weights in an external data file if they are too large for a
/// protobuf. Returns the files written.
std::vector<std::filesystem::path> write_model(const ModelProto &model,
                                               const std::filesystem::path &path);

} // namespace sartor::onnx_out
