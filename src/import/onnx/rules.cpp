#include "import/onnx/rules.h"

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

Shape Node::sizes(size_t index) {
  Tensor tensor = input(index);
  if (tensor.rank() > 1 || is_float(tensor.dtype()))
    fail("input ", index, " must be a list of integers, got ", tensor.type());
  std::optional<Shape> values = known_.sizes(tensor);
  if (!values)
    fail("input ", index, " must follow from constants and shapes, got ",
         quote(proto_.inputs[index]), ", which only a run gives");
  return *values;
}

Ints Node::integers(size_t index) {
  std::optional<Ints> values = to_static(sizes(index));
  if (!values) fail("input ", index, " must be constant, got ", sizes(index));
  return *values;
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
  if constexpr (std::is_same_v<T, int64_t>)
    return as(Type::integer, "an integer").integer;
  else if constexpr (std::is_same_v<T, double>)
    return as(Type::real, "a float").real;
  else if constexpr (std::is_same_v<T, std::string>)
    return as(Type::text, "a string").text;
  else if constexpr (std::is_same_v<T, Ints>)
    return as(Type::integers, "integers").integers;
  else if constexpr (std::is_same_v<T, Array>)
    return tensors_.read(as(Type::tensor, "a tensor").tensor);
  else
    return as(Type::reals, "floats").reals;
}

template int64_t Node::attribute(std::string_view);
template double Node::attribute(std::string_view);
template std::string Node::attribute(std::string_view);
template Ints Node::attribute(std::string_view);
template std::vector<double> Node::attribute(std::string_view);
template Array Node::attribute(std::string_view);

void Node::require(const Requirement &requirement) const {
  std::optional<bool> verdict = requirement.decide();
  if (verdict == false) fail(requirement);
  if (!verdict)
    check(graph, static_cast<int64_t>(requirement.relation), requirement.a, requirement.b,
          requirement.rule);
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
         {activation_rules, attention_rules, control_rules,   elementwise_rules, fourier_rules,
          image_rules,      indexing_rules,  linalg_rules,    loss_rules,        normalize_rules,
          quantize_rules,   random_rules,    rearrange_rules, recurrent_rules,   reduce_rules,
          scatter_rules,    sequence_rules,  shape_rules,     sorting_rules,     window_rules})
      for (const Rule &rule : family()) rules.emplace(std::pair{rule.op, rule.first_opset}, rule);
    return rules;
  }();
  auto newest = table.lower_bound({op, opset});
  return newest != table.end() && newest->second.op == op ? &newest->second : nullptr;
}

} // namespace sartor::onnx
