#include "import/torch/inputs.h"

#include "import/torch/expression.h"
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

/// An axis whose size is an expression has a symbol of its own, which `Scope::define` checks.
Tensor tensor_input(Scope &scope, const std::string &name, const TensorMeta &meta,
                    const InputOptions &options) {
  Shape shape;
  for (const SymInt &size : meta.sizes) {
    Dim own = axis_symbol(name, std::ssize(shape));
    std::string symbol = plain_symbol(size.expression);
    if (!symbol.empty()) scope.define_symbol(symbol, own);
    shape.push_back(!symbol.empty()           ? scope.symbol(symbol)
                    : size.expression.empty() ? Dim(size.hint.value_or(-1))
                                              : own);
  }
  auto order = options.orders.find(name);
  if (order == options.orders.end()) return scope.import.graph.input(name, shape, meta.dtype());
  if (!std::ranges::is_permutation(order->second, axis_range(0, std::ssize(shape))))
    fail("expected an order of ", shape.size(), " axes, got ", order->second);
  Tensor stored = scope.import.graph.input(name, permute(shape, order->second), meta.dtype());
  return transpose(stored, inverse_permutation(order->second));
}

/// Defines the one unknown symbol of a size such as 2 * n + 1, which is how PyTorch derives sizes.
void solve_for_symbol(Scope &scope, const SymInt &size, const Dim &actual) {
  std::set<std::string> unknown = symbols_of(size.expression);
  std::erase_if(unknown, [&](const std::string &symbol) { return scope.has_symbol(symbol); });
  if (unknown.size() != 1) return;
  auto at = [&](const Dim &value) {
    Scope trial = scope;
    trial.define_symbol(*unknown.begin(), value);
    return trial.size(size);
  };
  Dim variable("unknown");
  std::optional<Dim> offset = at(0), general = at(variable);
  if (!offset || !general) return;
  Dim slope = at(1).value_or(*offset) - *offset;
  if (slope.is_constant() && slope != 0 && *general == slope * variable + *offset)
    scope.define_symbol(*unknown.begin(), (actual - *offset) / slope);
}

Value number_input(Scope &scope, const std::string &name, const NumberMeta &meta,
                   const InputOptions &options) {
  Graph &graph = scope.import.graph;
  if (meta.kind != Value::Kind::integer)
    return number_in(
        graph.input(name, {}, meta.kind == Value::Kind::real ? DType::float64 : DType::boolean));
  std::optional<Dim> known = scope.size(meta.value);
  if (known && !options.takes_all_numbers) return Value::of_integer(*known);
  const std::string &text = meta.value.expression;
  bool is_size = !plain_symbol(text).empty() && text.find("positive=True") != std::string::npos;
  Dim given = bind_sizes(reshape(graph.input(name, {}, DType::int64), {1}), !is_size)[0];
  if (known) add_check(graph, {Relation::equal, given, *known, "the value ({}) must be {}"});
  return Value::of_integer(known.value_or(given));
}

/// The value of a path in a guard, such as "L['x'].size()[0]".
Value guarded_value(Scope &scope, const ExportedProgram &program, const std::string &path) {
  if (program.arguments.contains(path)) return scope.resolved(program.arguments.at(path));
  auto tensor = program.arguments.find(path.substr(0, path.rfind(".size()[")));
  if (tensor != program.arguments.end())
    if (Value x = scope.resolved(tensor->second); x.kind == Value::Kind::tensor)
      for (int64_t axis = 0; axis < x.tensor.rank(); ++axis)
        if (path.ends_with(message("[", axis, "]"))) return Value::of_integer(x.tensor.dim(axis));
  fail("expected an argument of the module or one of its sizes, got ", quote(path));
}

void add_range_checks(Scope &scope, const ExportedProgram &program) {
  // PyTorch traces as if sizes were 2 or more, and then lets programs run on 0 and 1 too.
  constexpr int64_t assumed_min = 2;
  for (const auto &[symbol, range] : program.ranges) {
    if (!scope.has_symbol(symbol)) continue;
    const Dim &size = scope.symbol(symbol);
    if (range.min > assumed_min)
      add_check(scope.import.graph,
                {Relation::at_most, *range.min, size,
                 message("the model was exported for ", size, " of {} or more, got {}")});
    if (range.max && *range.max < unbounded_size)
      add_check(scope.import.graph,
                {Relation::at_most, size, *range.max,
                 message(size, " ({}) must be at most {}, for which the model was exported")});
  }
}

} // namespace

void add_inputs(Scope &scope, const std::map<std::string, Value> &given,
                const InputOptions &options) {
  const FxGraph &fx = scope.fx;
  std::map<std::string, Value> values = given;
  auto for_each_placeholder = [&](const auto &visit) {
    for (const Value &input : fx.inputs) {
      if (input.kind != Value::Kind::name) continue;
      SourceLoc source_loc{"input", input.text};
      SourceLocScope at_input(scope.import.graph, source_loc);
      in_context(source_loc, [&] { visit(input.text); });
    }
  };
  auto add_number = [&](const std::string &name) {
    if (!fx.numbers.contains(name) || values.contains(name)) return;
    scope.define(name, values[name] = number_input(scope, name, fx.numbers.at(name), options));
  };
  // A module's inputs keep their order. Otherwise numbers come last, when the shapes are known.
  for_each_placeholder([&](const std::string &name) {
    if (options.takes_all_numbers) add_number(name);
    if (!fx.tensors.contains(name) || values.contains(name)) return;
    const TensorMeta &meta = fx.tensors.at(name);
    values[name] = meta.type.kind == Value::Kind::dtype
                       ? Value::of_tensor(tensor_input(scope, name, meta, options))
                       : meta.type;
  });
  for_each_placeholder([&](const std::string &name) {
    if (!fx.tensors.contains(name) || given.contains(name) || !values.at(name).tensor) return;
    const Tensor &x = values.at(name).tensor;
    for (int64_t axis = 0; axis < x.rank(); ++axis)
      solve_for_symbol(scope, fx.tensors.at(name).sizes[axis], x.dim(axis));
  });
  for_each_placeholder(add_number);
  for_each_placeholder([&](const std::string &name) {
    if (values.contains(name)) scope.define(name, values.at(name));
  });
}

void add_guards(Scope &scope, const ExportedProgram &program) {
  const Graph &graph = scope.import.graph;
  SourceLocScope at_inputs(graph, {"inputs"});
  add_range_checks(scope, program);
  for (const std::string &guard : program.guards) {
    // A run's inputs are dense, however the traced ones lay in memory.
    if (guard.find(".stride()") != std::string::npos ||
        guard.find(".storage_offset()") != std::string::npos)
      continue;
    in_context(message("guard ", quote(guard)), [&] {
      Value holds = evaluate_expression(graph, guard, [&](const std::string &path) {
        return guarded_value(scope, program, path);
      });
      add_check(graph,
                {Relation::equal, holds.integer, 1,
                 message("the model was exported for inputs with ", quote(guard), ", got others")});
    });
  }
}

} // namespace sartor::torch
