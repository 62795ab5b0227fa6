#include "import/coreml/rules.h"

#include "support/dtype/element.h"

namespace sartor::coreml {
namespace {

constexpr int newest_opset = 26;

Tensor numbers_in(const Tensor &tensor, Call::Name name) {
  if (!tensor) fail("expected numbers for ", name, ", got text or a state");
  return tensor;
}

} // namespace

bool Call::has(Name name) const {
  // Constants, and compressed weights before iOS 18, have their parameters as attributes.
  return operation_.inputs.contains(name) ||
         (operation_.type.starts_with("const") && operation_.attributes.contains(name));
}

std::vector<Held> Call::all_held(Name name) {
  if (!has(name)) fail("expected the parameter ", name, ", got none");
  read_.emplace(name);
  auto input = operation_.inputs.find(name);
  if (input == operation_.inputs.end())
    return {scope_.held(operation_.attributes.find(name)->second)};
  std::vector<Held> all;
  for (const Argument &argument : input->second) {
    const auto *value = std::get_if<Value>(&argument);
    all.push_back(value ? scope_.held(*value) : scope_.find(std::get<std::string>(argument)));
  }
  return all;
}

Held Call::held(Name name) {
  std::vector<Held> all = all_held(name);
  if (all.size() != 1) fail("expected one value for ", name, ", got ", all.size());
  return all[0];
}

Tensor Call::input(Name name) { return numbers_in(held(name).working, name); }
Tensor Call::stored(Name name) { return numbers_in(held(name).stored, name); }

Tensors Call::inputs(Name name) {
  Tensors tensors;
  for (const Held &one : all_held(name)) tensors.push_back(numbers_in(one.working, name));
  if (tensors.empty()) fail("expected a value for ", name, ", got none");
  return tensors;
}

Array Call::constant(Name name) {
  Tensor tensor = stored(name);
  std::optional<Array> value = known.constant(tensor);
  if (!value) fail(name, " must be constant, got a computed ", tensor.type());
  return *value;
}

Array Call::scalar(Name name) {
  Array value = constant(name);
  if (value.size() != 1) fail(name, " must be one number, got ", type_of(value));
  return value;
}

Ints Call::integers(Name name) {
  Array values = constant(name);
  if (is_float(values.dtype()) && values.size() > 0)
    fail(name, " must hold integers, got ", type_of(values));
  return get_elements<int64_t>(values);
}

int64_t Call::integer(Name name) { return get_element<int64_t>(scalar(name), 0); }
double Call::real(Name name) { return get_element<double>(scalar(name), 0); }

std::string Call::text(Name name) {
  Held value = held(name);
  if (value.texts.size() != 1) fail(name, " must be one string, got something else");
  return value.texts[0];
}

std::string Call::choice(Name name, std::initializer_list<std::string_view> choices) {
  std::string chosen = text(name, std::string(*choices.begin()));
  auto lower = [](unsigned char letter) { return std::tolower(letter); }; // Converters vary.
  for (std::string_view known_choice : choices)
    if (std::ranges::equal(chosen, known_choice, {}, lower, lower)) chosen = known_choice;
  expect_choice(name, chosen, choices);
  return chosen;
}

Dim Call::count(Name name) {
  Shape values = counts(name);
  expect_length(name, values, 1);
  return values[0];
}

DType Call::result_type() const {
  if (operation_.outputs.empty() || !operation_.outputs[0].type.element)
    fail("expected an output of numbers, got none");
  return operation_.outputs[0].type.element->dtype;
}

Tensors Call::block(size_t index, const Tensors &arguments) {
  if (operation_.blocks.size() != 2) fail("expected 2 blocks, got ", operation_.blocks.size());
  return scope_.add_block(operation_.blocks[index], arguments);
}

void Call::expect_all_read() const {
  for (const auto &[name, arguments] : operation_.inputs)
    if (!read_.contains(name))
      fail("expected only parameters that are supported, got ", quote(name));
}

const Rule *find_rule(std::string_view op, int opset) {
  static const auto table = [] {
    std::map<std::pair<std::string_view, int>, Rule, std::greater<>> rules;
    for (auto family : {compression_rules, control_rules, elementwise_rules, indexing_rules,
                        layer_rules, list_rules, normalize_rules, random_rules, recurrent_rules,
                        reduce_rules, resize_rules, sampling_rules, selecting_rules, shape_rules})
      for (const Rule &rule : family()) rules.emplace(std::pair{rule.op, rule.first_opset}, rule);
    return rules;
  }();
  auto newest = table.lower_bound({op, opset});
  return newest != table.end() && newest->second.op == op ? &newest->second : nullptr;
}

std::string why_unsupported(std::string_view op, int opset) {
  if (op == "custom_layer") return "a custom layer, whose code is in an app and not in the model";
  for (int later = opset; later <= newest_opset; ++later)
    if (find_rule(op, later))
      return message(quote(op), ", which needs the opset of iOS ", later, ", in that of iOS ",
                     opset);
  return message("the unknown op ", quote(op));
}

Shape pads_from_pairs(const Shape &pairs) {
  if (pairs.size() % 2 != 0) fail("expected two sizes for each axis, got ", pairs);
  Shape pads;
  for (size_t side : {0, 1})
    for (size_t i = side; i < pairs.size(); i += 2) pads.push_back(pairs[i]);
  return pads;
}

Tensor along_axis(const Tensor &vector, const Tensor &x, int64_t axis) {
  if (element_count(vector.shape()) == 1) return reshape(vector, {});
  int64_t later = x.rank() - 1 - normalize_axis(axis, x.rank());
  return reshape(vector, joined(Shape{x.dim(axis)}, Shape(later, 1)));
}

} // namespace sartor::coreml
