#include "import/torch/scope.h"

#include "import/torch/alias.h"
#include "import/torch/expression.h"
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

/// Whether an op such as `reshape`, `contiguous` or `to` gave a view of `x`, and not a copy.
bool was_traced_as_view(const TensorMeta &x, const TensorMeta &result) {
  if (x.dtype() != result.dtype() || x.is_contiguous() != result.is_contiguous()) return false;
  auto same = [](const auto &a, const auto &b) {
    return std::ranges::equal(a, b, {}, &SymInt::hint, &SymInt::hint);
  };
  return x.is_contiguous() || !same(x.sizes, result.sizes) || same(x.strides, result.strides);
}

/// Any view can be written through, by applying it to the positions of its base's elements.
Tensor scattered_through(const View &view, const Tensor &base, const Tensor &part) {
  Tensor positions =
      view.read(reshape(iota(graph_of(base), element_count(base.shape())), base.shape()));
  Tensor flat = reshape(base, {-1});
  return reshape(scatter(flat, positions, reshape(part, positions.shape()), 0), base.shape());
}

/// The view that result `index` of `call` is of its argument. `result` has its shape.
View view_of(const Rule &rule, const Call &call, size_t index, const Tensor &result) {
  View view{[&rule, call, index, shape = result.shape()](const Tensor &base) {
              Call again = call.with_viewed(index, base);
              return conform_to(rule.build(again).values.at(index).tensor, shape);
            },
            {}};
  if (rule.update)
    view.update = [&rule, call, index](const Tensor &base, const Tensor &part) {
      Call again = call.with_viewed(index, base);
      return rule.update(again, part);
    };
  else if (call.sharing == Sharing::view)
    view.update = std::bind_front(scattered_through, view);
  else
    view.update = [](const Tensor &base, const Tensor &part) {
      return reshape(part, base.shape());
    };
  return view;
}

/// Links `result` to the argument that it is a view of, if there is one.
void share_memory(const Rule &rule, Call &call, size_t index, Value &result) {
  if (call.sharing == Sharing::none || result.kind != Value::Kind::tensor) return;
  const Value &base = call.viewed(index);
  if (!base.alias) return;
  if (call.sharing == Sharing::if_possible &&
      (!was_traced_as_view(call.first_meta(), call.result_meta(index)) || call.flag("copy")))
    return;
  result.alias = result.tensor.is(base.tensor)
                     ? base.alias
                     : std::make_shared<Alias>(
                           base.alias, view_of(rule, call, index, result.tensor), result.tensor);
}

bool is_python_function(std::string_view target) {
  return std::ranges::any_of(std::array{"_operator.", "math.", "builtins.", "torch."},
                             [&](const char *module) { return target.starts_with(module); });
}

} // namespace

SourceLoc source_loc_of(const FxNode &node) {
  SourceLoc loc = SourceLoc::of_node(node.name, node.target);
  if (!node.site.empty()) loc.callers.push_back({node.site});
  return loc;
}

const Dim &Scope::symbol(const std::string &symbol) const {
  if (!has_symbol(symbol)) fail("expected a symbol that an input determines, got ", quote(symbol));
  return symbols_.at(symbol);
}

std::optional<Dim> Scope::size(const SymInt &size) {
  const std::string &text = size.expression;
  if (text.empty()) return size.hint;
  if (auto known = evaluated_.find(text); known != evaluated_.end()) return known->second;
  // A size that goes through floats is computed by the graph's own nodes.
  if (text.find("Float") != std::string::npos || text.find("TrueDiv") != std::string::npos)
    return std::nullopt;
  try {
    Value value = evaluate_expression(import.graph, text, [&](const std::string &name) {
      return Value::of_integer(symbol(name));
    });
    return evaluated_[text] = value.integer;
  } catch (const Error &) {
    return std::nullopt;
  }
}

// PyTorch knows the symbols' ranges, and so has simpler sizes: `n` where a slice gives min(n, 512).
Dim Scope::as_declared(const Dim &actual, const SymInt &declared) {
  if (std::string name = plain_symbol(declared.expression); !name.empty())
    define_symbol(name, actual);
  return size(declared).value_or(actual);
}

Tensor Scope::as_declared(const Tensor &x, const TensorMeta &meta) {
  if (x.rank() != std::ssize(meta.sizes))
    fail("expected a result of rank ", meta.sizes.size(), " as declared, got ", x.type());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    shape.push_back(as_declared(x.dim(axis), meta.sizes[axis]));
  return conform_to(with_dtype(x, meta.dtype()), shape);
}

void Scope::define(const std::string &name, Value value) {
  if (auto meta = fx.tensors.find(name);
      meta != fx.tensors.end() && value.kind != Value::Kind::other) {
    if (value.is_number())
      value = Value::of_tensor(number_tensor(import.graph, value, meta->second.dtype()));
    if (value.kind != Value::Kind::tensor)
      fail("expected a tensor for ", quote(name), ", got ", value);
    value.tensor = as_declared(value.tensor, meta->second);
    if (!value.alias) value.alias = std::make_shared<Alias>(value.tensor);
    // A weight keeps its `state_dict` name alone.
    bool is_stored = match<ops::Constant>(value.tensor) || match<ops::Variable>(value.tensor);
    if (is_outermost_ && !is_stored) name_tensor(name, value.tensor);
  } else if (auto number = fx.numbers.find(name); number != fx.numbers.end()) {
    if (value.kind == Value::Kind::tensor) value = number_in(value.tensor);
    if (value.kind == Value::Kind::integer)
      if (std::string symbol = plain_symbol(number->second.value.expression); !symbol.empty())
        define_symbol(symbol, value.integer);
  }
  values_.insert_or_assign(name, std::move(value));
}

Value Scope::resolved(const Value &value) const {
  if (value.kind != Value::Kind::name) {
    Value copy = value;
    for (Value &item : copy.items) item = resolved(item);
    return copy;
  }
  auto found = values_.find(value.text);
  if (found == values_.end())
    fail("expected the name of an input or an earlier result, got ", quote(value.text));
  Value current = found->second;
  if (current.alias && current.alias->was_written())
    current.tensor = conform_to(current.alias->read(), current.tensor.shape());
  return current;
}

void Scope::add(const FxNode &node) {
  SourceLocScope at_node(import.graph, source_loc_of(node));
  Call call(node, *this);
  if (is_python_function(node.target)) {
    Value result = apply_to_numbers(import.graph, node.target, call.positional());
    for (const std::string &name : node.outputs) define(name, result);
    return;
  }
  auto [rule, form] = find_rule(node.target);
  if (!rule) fail("expected a supported op, got one that has no rule");
  call.sharing = rule->sharing;
  bool writes_first = form == Form::in_place && rule->sharing == Sharing::none;
  Value target = writes_first ? call.first() : call.has("out") ? call.value("out") : Value();
  std::vector<Value> results = rule->build(call).values;
  call.expect_all_read();
  if (target.kind != Value::Kind::none && !results.empty())
    results[0] = write_to(target, results[0].tensor);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string &name = node.outputs[i];
    if (name.empty()) continue;
    if (i >= results.size() || results[i].kind == Value::Kind::none) {
      if (fx.used.contains(name))
        fail("expected no use of result ", i, ", which is not supported, got one");
      continue;
    }
    define(name, results[i]);
    if (form != Form::copy) share_memory(*rule, call, i, values_.at(name));
  }
}

void Scope::define_stand_in(const std::string &name) {
  auto any_size = [&] { return bind_sizes(sizes(import.graph, {1}))[0]; };
  if (auto number = fx.numbers.find(name); number != fx.numbers.end())
    return define(name, {.kind = number->second.kind, .integer = any_size()});
  auto meta = fx.tensors.find(name);
  if (meta == fx.tensors.end())
    return define(name, {.kind = Value::Kind::other, .text = "an object"});
  if (meta->second.type.kind != Value::Kind::dtype) return define(name, meta->second.type);
  Shape shape;
  for (const SymInt &declared : meta->second.sizes) {
    std::optional<Dim> known = size(declared);
    shape.push_back(known ? *known : as_declared(any_size(), declared));
  }
  Tensor zero = number_tensor(import.graph, Value::of_integer(0), meta->second.dtype());
  define(name, Value::of_tensor(broadcast_to(zero, shape)));
}

std::vector<Unsupported> Scope::add_nodes() {
  std::vector<Unsupported> unsupported;
  for (const FxNode &node : fx.nodes) try {
      add(node);
    } catch (const Error &error) {
      unsupported.push_back({source_loc_of(node), error.what()});
      for (const std::string &name : node.outputs) define_stand_in(name);
    }
  return unsupported;
}

std::vector<Value> Scope::call(const FxGraph &inner, const std::vector<Value> &arguments) const {
  if (inner.inputs.size() != arguments.size())
    fail("expected a graph of ", arguments.size(), " inputs, got ", inner.inputs.size());
  Scope scope(import, inner);
  scope.is_outermost_ = false;
  scope.symbols_ = symbols_;
  for (size_t i = 0; i < arguments.size(); ++i)
    if (inner.inputs[i].kind == Value::Kind::name) scope.define(inner.inputs[i].text, arguments[i]);
  for (const FxNode &node : inner.nodes) in_context(source_loc_of(node), [&] { scope.add(node); });
  for (size_t i = 0; i < arguments.size(); ++i)
    if (Value input = scope.resolved(inner.inputs[i]);
        input.alias && !arguments[i].alias && input.alias->was_written())
      fail("expected a graph that does not write to its inputs, got one that writes to ",
           quote(inner.inputs[i].text));
  return scope.resolved(Value::of_list(inner.outputs)).items;
}

} // namespace sartor::torch
