// Reads the protobuf of an ONNX model, without copying its weights. It needs no LLVM.
#pragma once

#include "support/shape/shape.h"

namespace sartor::onnx {

// ONNX's enum values for the element types that have no `DType`.
constexpr int64_t string_type = 8, complex128_type = 15;

struct TensorProto {
  std::string name;
  int64_t data_type = 0;
  Ints dims;
  std::optional<std::string_view> raw_data;
  /// The elements, if they are stored in typed fields and not in `raw_data`.
  Ints integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  bool is_external = false;
  std::map<std::string, std::string> external_data;
};

struct SparseTensorProto {
  TensorProto values, indices;
  Ints dims;
};

struct TypeProto {
  /// `value` is negative where the size is not fixed. `name` is ONNX's `dim_param`.
  struct Axis {
    int64_t value = -1;
    std::string name;
  };

  /// Empty if the type is missing, or is not built from tensors alone, such as a map.
  std::optional<Container> container;
  int64_t data_type = 0;
  /// Empty where the rank is not given.
  std::optional<std::vector<Axis>> shape;
};

struct GraphProto;

struct AttributeProto {
  enum class Type : uint8_t {
    undefined = 0,
    real = 1,
    integer = 2,
    text = 3,
    tensor = 4,
    graph = 5,
    reals = 6,
    integers = 7,
    texts = 8,
    sparse_tensor = 11,
    type = 13,
    other = 255
  };

  std::string name;
  Type type = Type::undefined;
  double real = 0;
  int64_t integer = 0;
  std::string text;
  /// Held by pointer, since few attributes have these and a model may have a million attributes.
  std::shared_ptr<TensorProto> tensor;
  std::shared_ptr<SparseTensorProto> sparse_tensor;
  std::shared_ptr<TypeProto> value_type;
  std::vector<double> reals;
  Ints integers;
  std::vector<std::string> texts;
  std::vector<GraphProto> graphs;
  /// ONNX's `ref_attr_name`: in a function, the caller's attribute that supplies the value.
  std::string reference;
};

struct NodeProto {
  std::string name;
  std::string op_type;
  std::string domain;
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  std::string name;
  TypeProto type;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<SparseTensorProto> sparse_initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

/// Opset versions by domain. The default domain is "".
using Opsets = std::map<std::string, int64_t>;

struct FunctionProto {
  std::string name, domain, overload;
  std::vector<std::string> inputs, outputs;
  /// The attributes without defaults, and then the attributes with defaults.
  std::vector<std::string> attribute_names;
  std::vector<AttributeProto> attributes;
  std::vector<NodeProto> nodes;
  Opsets opsets;
};

struct ModelProto {
  int64_t ir_version = 0;
  Opsets opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
};

/// The result points into `bytes`. Throws if they are damaged, or lack a graph or an opset.
ModelProto parse_model(std::string_view bytes);
/// Parses a .pb file of one tensor; the result points into `bytes`. Empty if `bytes` is no tensor.
std::optional<TensorProto> parse_tensor_file(std::string_view bytes);

} // namespace sartor::onnx
