#include "import/onnx/rules.h"

#include "support/dtype/element.h"

namespace sartor::onnx {

Tensor Node::optional_input(size_t index) {
  read_inputs_.insert(index);
  return index < inputs_.size() ? inputs_[index] : Tensor();
}

Tensor Node::input(size_t index) {
  Tensor tensor = optional_input(index);
  if (!tensor) fail("expected input ", index, ", got none");
  return tensor;
}

std::vector<Tensor> Node::inputs() {
  for (size_t index = 0; index < std::max<size_t>(inputs_.size(), 1); ++index) input(index);
  return inputs_;
}

Tensor Node::integer_list(size_t index) {
  Tensor tensor = input(index);
  if (tensor.rank() > 1 || !is_integer(tensor.dtype()))
    fail("input ", index, " must be a list of integers, got ", tensor.type());
  return tensor;
}

Shape Node::sizes(size_t index) { return known_.bound_sizes(integer_list(index), true); }

Ints Node::integers(size_t index) {
  Tensor tensor = input(index).dtype() == DType::boolean ? input(index) : integer_list(index);
  return get_elements<int64_t>(known_.assumed(tensor));
}

std::vector<Tensor> Node::subgraph(std::string_view name, const std::vector<Tensor> &inputs) {
  return scope_.read_subgraph(*attribute<const GraphProto *>(name), inputs);
}

bool Node::has(std::string_view name) const {
  return std::ranges::find(proto_.attributes, name, &AttributeProto::name) !=
         proto_.attributes.end();
}

template <typename T>
T Node::attribute(std::string_view name) {
  using Type = AttributeProto::Type;
  auto found = std::ranges::find(proto_.attributes, name, &AttributeProto::name);
  if (found == proto_.attributes.end()) fail("expected the attribute ", quote(name), ", got none");
  read_attributes_.emplace(name);
  auto as = [&](Type type, std::string_view kind) -> const AttributeProto & {
    if (found->type != type)
      fail("the attribute ", quote(name), " must be ", kind, ", got one of ONNX's type ",
           static_cast<int>(found->type));
    return *found;
  };
  auto held = [&]<typename Message>(const Message *value) -> const Message & {
    if (!value) fail("the attribute ", quote(name), " must hold a value, got none");
    return *value;
  };
  if constexpr (std::is_same_v<T, int64_t>)
    return as(Type::integer, "an integer").integer;
  else if constexpr (std::is_same_v<T, double>)
    return as(Type::real, "a float").real;
  else if constexpr (std::is_same_v<T, std::string>)
    return as(Type::text, "a string").text;
  else if constexpr (std::is_same_v<T, Ints>)
    return as(Type::integers, "integers").integers;
  else if constexpr (std::is_same_v<T, std::vector<std::string>>)
    return as(Type::texts, "strings").texts;
  else if constexpr (std::is_same_v<T, Array>)
    return found->type == Type::sparse_tensor
               ? scope_.import.model.read(held(found->sparse_tensor.get()))
               : scope_.import.model.tensors.read(held(as(Type::tensor, "a tensor").tensor.get()));
  else if constexpr (std::is_same_v<T, TypeProto>)
    return held(as(Type::type, "a type").value_type.get());
  else if constexpr (std::is_same_v<T, const GraphProto *>)
    return &held(as(Type::graph, "a graph").graphs.empty() ? nullptr : found->graphs.data());
  else
    return as(Type::reals, "floats").reals;
}

template int64_t Node::attribute(std::string_view);
template double Node::attribute(std::string_view);
template std::string Node::attribute(std::string_view);
template Ints Node::attribute(std::string_view);
template std::vector<double> Node::attribute(std::string_view);
template std::vector<std::string> Node::attribute(std::string_view);
template Array Node::attribute(std::string_view);
template TypeProto Node::attribute(std::string_view);
template const GraphProto *Node::attribute(std::string_view);

void Node::require(const Requirement &requirement) const { add_check(graph, requirement); }

bool Node::must_tolerate(const Requirement &requirement) const {
  std::optional<bool> holds = requirement.decide();
  return holds ? !*holds : known_.guard_builder().is_lenient(scope_.source_loc().str());
}

void Node::expect_all_read() const {
  std::set<std::string> seen;
  for (const AttributeProto &attribute : proto_.attributes) {
    if (!read_attributes_.contains(attribute.name))
      fail("expected only attributes that are supported, got ", quote(attribute.name));
    if (!seen.insert(attribute.name).second)
      fail("expected each attribute once, got ", quote(attribute.name), " again");
  }
  for (size_t index = 0; index < inputs_.size(); ++index)
    if (inputs_[index] && !read_inputs_.contains(index))
      fail("expected no input ", index, ", got ", quote(proto_.inputs[index]));
}

const Rule *find_rule(std::string_view op, int64_t opset) {
  static const auto table = [] {
    std::map<std::pair<std::string_view, int64_t>, Rule, std::greater<>> rules;
    for (auto family :
         {activation_rules,   attention_rules,  cast_rules,      control_rules,   elementwise_rules,
          experimental_rules, fourier_rules,    image_rules,     indexing_rules,  linalg_rules,
          loss_rules,         ml_feature_rules, ml_linear_rules, ml_tree_rules,   normalize_rules,
          packing_rules,      quantize_rules,   random_rules,    rearrange_rules, recurrent_rules,
          reduce_rules,       reshape_rules,    scatter_rules,   sequence_rules,  shape_rules,
          sorting_rules,      window_rules,     microsoft_rules})
      for (const Rule &rule : family()) rules.emplace(std::pair{rule.op, rule.first_opset}, rule);
    return rules;
  }();
  auto newest = table.lower_bound({op, opset});
  return newest != table.end() && newest->second.op == op ? &newest->second : nullptr;
}

} // namespace sartor::onnx
