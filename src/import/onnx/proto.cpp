#include "import/onnx/proto.h"

#include "import/common/protobuf.h"

namespace sartor::onnx {
namespace {

constexpr std::string_view format = "ONNX model";
using Field = ProtoField<format>;

constexpr int max_graph_depth = 64;

std::string domain_name(std::string name) { return name == "ai.onnx" ? "" : std::move(name); }

void parse_entry(std::string_view bytes, std::map<std::string, std::string> &entries) {
  std::string key;
  std::string value;
  for (Field field(bytes); field.next();) {
    if (field.number() == 1)
      key = field.text();
    else if (field.number() == 2)
      value = field.text();
  }
  entries[key] = value;
}

TensorProto parse_tensor(std::string_view bytes) {
  TensorProto tensor;
  for (Field field(bytes); field.next();) {
    switch (field.number()) {
    case 1: field.append(tensor.dims); break;
    case 2: tensor.data_type = field.integer(); break;
    case 4: field.append_reals<float>(tensor.reals); break;
    case 6: tensor.texts.push_back(field.text()); break;
    case 5:
    case 7:
    case 11: field.append(tensor.integers); break;
    case 8: tensor.name = field.text(); break;
    case 9: tensor.raw_data = field.bytes(); break;
    case 10: field.append_reals<double>(tensor.reals); break;
    case 13: parse_entry(field.bytes(), tensor.external_data); break;
    case 14: tensor.is_external = field.integer() == 1; break;
    default: break;
    }
  }
  return tensor;
}

std::vector<TypeProto::Axis> parse_shape(std::string_view bytes) {
  std::vector<TypeProto::Axis> shape;
  for (Field list(bytes); list.next();) {
    if (list.number() != 1) continue;
    TypeProto::Axis &axis = shape.emplace_back();
    for (Field field(list.bytes()); field.next();) {
      if (field.number() == 1)
        axis.value = field.integer();
      else if (field.number() == 2)
        axis.name = field.text();
    }
  }
  return shape;
}

SparseTensorProto parse_sparse_tensor(std::string_view bytes) {
  SparseTensorProto tensor;
  for (Field field(bytes); field.next();) {
    switch (field.number()) {
    case 1: tensor.values = parse_tensor(field.bytes()); break;
    case 2: tensor.indices = parse_tensor(field.bytes()); break;
    case 3: field.append(tensor.dims); break;
    default: break;
    }
  }
  return tensor;
}

/// `around` is the container, such as a list or an optional, that the enclosing types form.
TypeProto parse_type(std::string_view bytes, Container around = Container::tensor) {
  constexpr uint32_t tensor = 1, sequence = 4, optional = 9;
  TypeProto type;
  for (Field kind(bytes); kind.next();) {
    std::optional<Container> inner;
    if (kind.number() == tensor) type.container = inner = around;
    if (kind.number() == optional && around == Container::tensor) inner = Container::optional;
    if (kind.number() == sequence && around == Container::tensor) inner = Container::list;
    if (kind.number() == sequence && around == Container::optional)
      inner = Container::optional_list;
    for (Field field(inner ? kind.bytes() : ""); field.next();) {
      if (field.number() == 1 && kind.number() != tensor)
        type = parse_type(field.bytes(), *inner);
      else if (field.number() == 1)
        type.data_type = field.integer();
      else if (field.number() == 2)
        type.shape = parse_shape(field.bytes());
    }
  }
  return type;
}

ValueInfoProto parse_value_info(std::string_view bytes) {
  ValueInfoProto value;
  for (Field field(bytes); field.next();) {
    if (field.number() == 1)
      value.name = field.text();
    else if (field.number() == 2)
      value.type = parse_type(field.bytes());
  }
  return value;
}

GraphProto parse_graph(std::string_view bytes, int depth);

AttributeProto parse_attribute(std::string_view bytes, int depth) {
  AttributeProto attribute;
  for (Field field(bytes); field.next();) {
    switch (field.number()) {
    case 1: attribute.name = field.text(); break;
    case 2: attribute.real = field.real(); break;
    case 3: attribute.integer = field.integer(); break;
    case 4: attribute.text = field.text(); break;
    case 5: attribute.tensor = std::make_shared<TensorProto>(parse_tensor(field.bytes())); break;
    case 6:
    case 11: attribute.graphs.push_back(parse_graph(field.bytes(), depth + 1)); break;
    case 7: field.append_reals<float>(attribute.reals); break;
    case 8: field.append(attribute.integers); break;
    case 9: attribute.texts.push_back(field.text()); break;
    case 14: attribute.value_type = std::make_shared<TypeProto>(parse_type(field.bytes())); break;
    case 21: attribute.reference = field.text(); break;
    case 22:
      attribute.sparse_tensor =
          std::make_shared<SparseTensorProto>(parse_sparse_tensor(field.bytes()));
      break;
    case 20:
      attribute.type =
          static_cast<AttributeProto::Type>(std::clamp<int64_t>(field.integer(), 0, 255));
      break;
    default: break;
    }
  }
  return attribute;
}

NodeProto parse_node(std::string_view bytes, int depth) {
  NodeProto node;
  for (Field field(bytes); field.next();) {
    switch (field.number()) {
    case 1: node.inputs.push_back(field.text()); break;
    case 2: node.outputs.push_back(field.text()); break;
    case 3: node.name = field.text(); break;
    case 4: node.op_type = field.text(); break;
    case 5: node.attributes.push_back(parse_attribute(field.bytes(), depth)); break;
    case 7: node.domain = domain_name(field.text()); break;
    case 8: node.overload = field.text(); break;
    default: break;
    }
  }
  return node;
}

GraphProto parse_graph(std::string_view bytes, int depth) {
  if (depth > max_graph_depth) fail("graphs may nest ", max_graph_depth, " deep, got more");
  GraphProto graph;
  for (Field field(bytes); field.next();) {
    switch (field.number()) {
    case 1: graph.nodes.push_back(parse_node(field.bytes(), depth)); break;
    case 5: graph.initializers.push_back(parse_tensor(field.bytes())); break;
    case 11: graph.inputs.push_back(parse_value_info(field.bytes())); break;
    case 12: graph.outputs.push_back(parse_value_info(field.bytes())); break;
    case 15: graph.sparse_initializers.push_back(parse_sparse_tensor(field.bytes())); break;
    default: break;
    }
  }
  return graph;
}

void parse_opset(std::string_view bytes, Opsets &opsets) {
  std::string domain;
  int64_t version = 0;
  for (Field field(bytes); field.next();) {
    if (field.number() == 1)
      domain = domain_name(field.text());
    else if (field.number() == 2)
      version = field.integer();
  }
  opsets[domain] = version;
}

FunctionProto parse_function(std::string_view bytes) {
  FunctionProto function;
  for (Field field(bytes); field.next();) {
    switch (field.number()) {
    case 1: function.name = field.text(); break;
    case 4: function.inputs.push_back(field.text()); break;
    case 5: function.outputs.push_back(field.text()); break;
    case 6: function.attribute_names.push_back(field.text()); break;
    case 7: function.nodes.push_back(parse_node(field.bytes(), 0)); break;
    case 9: parse_opset(field.bytes(), function.opsets); break;
    case 10: function.domain = domain_name(field.text()); break;
    case 11: function.attributes.push_back(parse_attribute(field.bytes(), 0)); break;
    case 13: function.overload = field.text(); break;
    default: break;
    }
  }
  return function;
}

} // namespace

ModelProto parse_model(std::string_view bytes) {
  ModelProto model;
  bool has_graph = false;
  try {
    for (Field field(bytes); field.next();) {
      if (field.number() == 1) model.ir_version = field.integer();
      if (field.number() == 8) parse_opset(field.bytes(), model.opsets);
      if (field.number() == 25) model.functions.push_back(parse_function(field.bytes()));
      if (field.number() != 7) continue;
      model.graph = parse_graph(field.bytes(), 0);
      has_graph = true;
    }
  } catch (const protozero::exception &error) {
    fail("expected an ONNX model, got ", bytes.size(), " bytes that are cut short or no protobuf (",
         error.what(), ")");
  }
  if (!has_graph || model.opsets.empty())
    fail("expected an ONNX model, got ", bytes.size(), " bytes without ",
         has_graph ? "an opset" : "a graph");
  return model;
}

std::optional<TensorProto> parse_tensor_file(std::string_view bytes) {
  try {
    TensorProto tensor = parse_tensor(bytes);
    return tensor.data_type != 0 ? std::optional(std::move(tensor)) : std::nullopt;
  } catch (const protozero::exception &) {
    return std::nullopt;
  } catch (const Error &) {
    return std::nullopt;
  }
}

} // namespace sartor::onnx
