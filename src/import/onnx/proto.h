// Reads the protobuf of an ONNX model, without copying its weights. It needs no LLVM.
#pragma once

#include "base/shape.h"

namespace sartor::onnx {

struct TensorProto {
  std::string name;
  int64_t data_type = 0;
  Ints dims;
  std::optional<std::string_view> raw_data;
  /// The elements, where they are listed and not raw.
  Ints integers;
  std::vector<double> reals;
  bool is_external = false;
  std::map<std::string, std::string> external_data;
};

struct GraphProto;

struct AttributeProto {
  enum class Type : uint8_t {
    undefined = 0,
    real = 1,
    integer = 2,
    text = 3,
    tensor = 4,
    reals = 6,
    integers = 7,
    other = 255
  };

  std::string name;
  Type type = Type::undefined;
  double real = 0;
  int64_t integer = 0;
  std::string text;
  TensorProto tensor;
  std::vector<double> reals;
  Ints integers;
  std::vector<GraphProto> graphs;
};

struct NodeProto {
  std::string name;
  std::string op_type;
  std::string domain;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  struct Axis {
    int64_t value = -1;
    std::string name;
  };

  std::string name;
  bool is_tensor = false;
  int64_t data_type = 0;
  /// Empty where the rank is not given.
  std::optional<std::vector<Axis>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  int sparse_initializers = 0;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

struct ModelProto {
  /// By domain; the default domain is "".
  std::map<std::string, int64_t> opsets;
  GraphProto graph;
};

/// The result points into `bytes`.
ModelProto parse_model(std::string_view bytes);
/// The same for a .pb file of one tensor. Empty where `bytes` holds none.
std::optional<TensorProto> parse_tensor_file(std::string_view bytes);

} // namespace sartor::onnx
