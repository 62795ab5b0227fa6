#include "import/torch/rules.h"

#include "import/torch/alias.h"
#include "import/torch/importer.h"
#include "support/dtype/element.h"

namespace sartor::torch {
namespace {

const std::map<std::string_view, Rule> &rule_table() {
  static const auto table = [] {
    std::map<std::string_view, Rule> rules;
    for (auto family :
         {activation_rules, attention_rules, backward_rules,    control_rules, convolution_rules,
          creation_rules,   distance_rules,  elementwise_rules, fourier_rules, indexing_rules,
          linalg_rules,     loss_rules,      normalize_rules,   pooling_rules, quantize_rules,
          random_rules,     rearrange_rules, recurrent_rules,   reduce_rules,  resize_rules,
          selecting_rules,  slicing_rules,   sorting_rules,     special_rules, view_rules})
      for (const Rule &rule : family())
        if (!rules.emplace(rule.op, rule).second)
          fail("expected one rule for ", rule.op, ", got two");
    return rules;
  }();
  return table;
}

/// Splits "aten.add.Tensor" into "aten.add" and ".Tensor".
std::pair<std::string_view, std::string_view> split_target(std::string_view target) {
  size_t cut = std::min(target.find('.', target.find('.') + 1), target.size());
  return {target.substr(0, cut), target.substr(cut)};
}

/// PyTorch's order of kinds: bool, integer, float, complex.
int kind_rank(DType dtype) {
  return is_complex(dtype) ? 3 : is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0;
}

DType promote_types(DType a, DType b) {
  if (kind_rank(a) != kind_rank(b)) return kind_rank(a) > kind_rank(b) ? a : b;
  if (a == b) return a;
  if (dtype_size(a) != dtype_size(b)) return dtype_size(a) > dtype_size(b) ? a : b;
  return is_float(a) ? DType::float32 : dtype_size(a) == 1 ? DType::int16 : DType::int64;
}

Dim size_in(const Value &value, std::string_view name) {
  if (value.kind != Value::Kind::integer && value.kind != Value::Kind::flag)
    fail(name, " must be an integer, got ", value);
  return value.integer;
}

int64_t constant_in(const Dim &size, std::string_view name) {
  if (!size.is_constant()) fail(name, " must be constant, got ", size);
  return size.value();
}

Tensor tensor_of(const Value &value, std::string_view name) {
  if (value.kind != Value::Kind::tensor)
    fail(name, " must be a tensor of a supported type, got ", value);
  return value.tensor;
}

const TensorMeta &meta_in(const FxGraph &fx, const std::string &name) {
  auto found = fx.tensors.find(name);
  if (found == fx.tensors.end()) fail("expected a declared tensor, got ", quote(name));
  return found->second;
}

auto &viewed_among(auto &arguments, size_t result) {
  for (auto &argument : arguments) {
    if (argument.value.kind == Value::Kind::tensor) return argument.value;
    if (result < argument.value.items.size()) return argument.value.items[result];
  }
  fail("expected a tensor for result ", result, " to be a view of, got none");
}

} // namespace

Call::Call(const FxNode &node, Scope &scope)
    : graph(scope.import.graph), scope(&scope), node_(&node), fx_(&scope.fx) {
  for (const auto &[name, value] : node.arguments) arguments_.push_back({scope.resolved(value)});
  ignore({"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"});
}

std::string_view Call::overload() const {
  std::string_view suffix = split_target(node_->target).second;
  return suffix.substr(suffix.empty() ? 0 : 1);
}

std::optional<size_t> Call::index_of(Name name) const {
  for (size_t i = 0; i < arguments_.size(); ++i)
    if (node_->arguments[i].first == name && arguments_[i].value.kind != Value::Kind::none)
      return i;
  // An in-place op always calls its first argument "self".
  return name == "input" ? index_of("self") : std::nullopt;
}

bool Call::has(Name name) const { return index_of(name).has_value(); }

void Call::ignore(std::initializer_list<Name> names) {
  for (Name name : names)
    if (has(name)) value(name);
}

const Value &Call::value(Name name) {
  std::optional<size_t> index = index_of(name);
  if (!index) fail("expected the argument ", name, ", got none");
  arguments_[*index].is_read = true;
  return arguments_[*index].value;
}

const Value &Call::first() const {
  if (arguments_.empty()) fail("expected an argument, got none");
  return arguments_[0].value;
}

std::vector<Value> Call::positional() {
  std::vector<Value> values;
  for (Argument &argument : arguments_) {
    argument.is_read = true;
    values.push_back(argument.value);
  }
  return values;
}

Tensor Call::input(Name name) { return tensor_of(value(name), name); }

Tensors Call::inputs(Name name) {
  const Value &list = value(name);
  if (list.kind != Value::Kind::list) fail(name, " must be a list of tensors, got ", list);
  Tensors tensors;
  for (const Value &item : list.items)
    tensors.push_back(item.kind == Value::Kind::none ? Tensor() : tensor_of(item, name));
  return tensors;
}

Tensor Call::converted(Name name, DType dtype) {
  if (!has(name)) return {};
  const Value &given = value(name);
  if (given.kind == Value::Kind::complex) {
    Tensor real_part = number_tensor(graph, given.items[0], DType::float32);
    return with_dtype(complex(real_part, number_tensor(graph, given.items[1], DType::float32)),
                      dtype);
  }
  return given.is_number() ? number_tensor(graph, given, dtype)
                           : with_dtype(tensor_of(given, name), dtype);
}

Tensor Call::operand(Name name) {
  // A tensor is rounded to the result's type first, and a number is not.
  if (value(name).is_number()) return converted(name, working_type(result_type()));
  return with_dtype(converted(name, result_type()), working_type(result_type()));
}

Tensor Call::operand(Name name, double fallback) {
  return has(name) ? operand(name)
                   : number_tensor(graph, Value::of_real(fallback), working_type(result_type()));
}

DType Call::promoted_type(std::initializer_list<Name> names) {
  // Tensors with axes, scalar tensors and numbers. A later group counts only if of a higher kind.
  std::array<DType, 3> groups{DType::boolean, DType::boolean, DType::boolean};
  for (Name name : names) {
    if (!has(name)) continue;
    const Value &given = value(name);
    DType dtype = given.kind == Value::Kind::flag      ? DType::boolean
                  : given.kind == Value::Kind::integer ? DType::int64
                  : given.kind == Value::Kind::real    ? DType::float32
                                                       : tensor_of(given, name).dtype();
    DType &group = groups[given.is_number() ? 2 : given.tensor.rank() == 0 ? 1 : 0];
    group = promote_types(group, dtype);
  }
  return *std::ranges::max_element(groups, {}, kind_rank);
}

Dim Call::size(Name name) { return size_in(value(name), name); }

Shape Call::sizes(Name name) {
  if (!has(name)) return {};
  const Value &list = value(name);
  if (list.kind != Value::Kind::list) return {size_in(list, name)};
  Shape shape;
  for (const Value &item : list.items) shape.push_back(size_in(item, name));
  return shape;
}

int64_t Call::integer(Name name) { return constant_in(size(name), name); }

Ints Call::integers(Name name) {
  Ints values;
  for (const Dim &size : sizes(name)) values.push_back(constant_in(size, name));
  return values;
}

Ints Call::per_axis(Name name, int64_t count, int64_t fallback) {
  Ints values = integers(name);
  if (values.size() <= 1)
    values.assign(std::max<int64_t>(count, 0), values.empty() ? fallback : int64_t{values[0]});
  expect_length(name, values, count);
  return values;
}

int64_t Call::axis(Name name, int64_t rank, int64_t fallback) {
  return normalize_axis(integer(name, fallback), std::max<int64_t>(rank, 1));
}

double Call::real(Name name) {
  const Value &given = value(name);
  if (given.kind != Value::Kind::real) return static_cast<double>(integer(name));
  if (given.tensor) fail(name, " must be constant, got ", given);
  return given.real;
}

std::string Call::text(Name name, const std::string &fallback) {
  if (!has(name)) return fallback;
  const Value &given = value(name);
  if (given.kind != Value::Kind::text) fail(name, " must be a string, got ", given);
  return given.text;
}

const TensorMeta &Call::meta(Name name) const {
  std::optional<size_t> index = index_of(name);
  return meta_in(*fx_, index ? node_->arguments[*index].second.text : "");
}

const TensorMeta &Call::first_meta() const {
  return meta_in(*fx_, node_->arguments.empty() ? "" : node_->arguments[0].second.text);
}

const TensorMeta &Call::result_meta(size_t index) const {
  return meta_in(*fx_, index < result_count() ? node_->outputs[index] : "");
}

Shape Call::declared_shape(size_t index) const {
  Shape shape;
  for (const SymInt &declared : result_meta(index).sizes) {
    std::optional<Dim> known = scope->size(declared);
    if (!known) fail("expected a size that earlier sizes determine, got ", declared.expression);
    shape.push_back(*known);
  }
  return shape;
}

bool Call::needs(size_t index) const {
  return index < result_count() && !node_->outputs[index].empty() &&
         fx_->used.contains(node_->outputs[index]);
}

const Value &Call::viewed(size_t result) const { return viewed_among(arguments_, result); }

Call Call::with_viewed(size_t result, const Tensor &x) const {
  Call copy = *this;
  viewed_among(copy.arguments_, result) = Value::of_tensor(x);
  copy.scope = nullptr;
  return copy;
}

void Call::expect_all_read() const {
  for (size_t i = 0; i < arguments_.size(); ++i)
    if (!arguments_[i].is_read && arguments_[i].value.kind != Value::Kind::none)
      fail("expected only arguments that are supported, got ", quote(node_->arguments[i].first));
}

Results::Results(const Tensors &tensors) {
  for (const Tensor &tensor : tensors)
    values.push_back(tensor ? Value::of_tensor(tensor) : Value());
}

std::pair<const Rule *, Form> find_rule(std::string_view target) {
  auto [op, overload] = split_target(target);
  auto rule_for = [overload = overload](std::string_view name) -> const Rule * {
    auto found = rule_table().find(message(name, overload));
    if (found == rule_table().end()) found = rule_table().find(name);
    return found == rule_table().end() ? nullptr : &found->second;
  };
  constexpr std::string_view in_place_operator = "aten.__i", copy_suffix = "_copy";
  bool is_operator = op.ends_with("__");
  if (const Rule *rule = rule_for(op))
    return {rule, op.ends_with('_') && !is_operator ? Form::in_place : Form::plain};
  if (op.starts_with(in_place_operator) && is_operator)
    return {rule_for(message("aten.__", op.substr(in_place_operator.size()))), Form::in_place};
  if (op.ends_with('_')) return {rule_for(op.substr(0, op.size() - 1)), Form::in_place};
  const Rule *view =
      op.ends_with(copy_suffix) ? rule_for(op.substr(0, op.size() - copy_suffix.size())) : nullptr;
  return {view && view->sharing != Sharing::none ? view : nullptr, Form::copy};
}

std::vector<std::string> supported_ops() {
  std::vector<std::string> names;
  for (const auto &[op, rule] : rule_table()) names.emplace_back(op);
  return names;
}

Value write_to(const Value &target, const Tensor &value) {
  Tensor old = tensor_of(target, "the target of a write");
  if (!value || !target.alias) fail("expected a tensor to write, got another value");
  if (value.is(old)) return target;
  Value written = target;
  written.tensor = conform_to(with_dtype(value, old.dtype()), old.shape());
  target.alias->write(written.tensor);
  return written;
}

DType working_type(DType dtype) {
  return dtype == DType::boolean ? DType::uint8 : computed_type(dtype);
}

Tensor with_dtype(const Tensor &x, DType dtype) {
  return !x || x.dtype() == dtype ? x : astype(x, dtype);
}

} // namespace sartor::torch
