#include "import/torch/numbers.h"

#include "graph/rules.h"
#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

namespace sartor::torch {
namespace {

using Numbers = std::vector<Value>;

/// The function's name in Python's `operator` or `math`.
std::string_view python_name(std::string_view name) {
  static const std::map<std::string_view, std::string_view> synonyms{
      {"Add", "add"},           {"sum", "add"},          {"Mul", "mul"},
      {"Pow", "pow"},           {"PowByNatural", "pow"}, {"FloorDiv", "floordiv"},
      {"CleanDiv", "floordiv"}, {"Mod", "mod"},          {"PythonMod", "mod"},
      {"Max", "max"},           {"Min", "min"},          {"Abs", "abs"},
      {"Integer", "pos"},       {"Identity", "pos"},     {"int", "trunc"},
      {"not_", "not"},          {"and_", "and"},         {"or_", "or"}};
  name = name.substr(name.rfind('.') + 1);
  for (std::string_view prefix : {"_sym_", "sym_"})
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  return synonyms.contains(name) ? synonyms.at(name) : name;
}

Dim is_less(const Dim &a, const Dim &b) {
  // Guards compare sizes with the likes of INT64_MAX - n, and the difference would overflow.
  auto is_unbounded = [](const Dim &size) {
    return Polynomial::of(size).constant >= unbounded_size;
  };
  if (is_unbounded(a) != is_unbounded(b) && !depends_on_data(a) && !depends_on_data(b))
    return is_unbounded(b) ? 1 : 0;
  std::optional<bool> is_at_most = Requirement{Relation::at_most, b, a, ""}.decide();
  return is_at_most ? Dim(*is_at_most ? 0 : 1) : Dim::min(Dim::max(b - a, 0), 1);
}

Dim is_unequal(const Dim &a, const Dim &b) { return is_less(a, b) + is_less(b, a); }

std::optional<Dim> compared_sizes(std::string_view name, const Dim &a, const Dim &b) {
  if (name == "lt") return is_less(a, b);
  if (name == "gt") return is_less(b, a);
  if (name == "le") return 1 - is_less(b, a);
  if (name == "ge") return 1 - is_less(a, b);
  if (name == "ne") return is_unequal(a, b);
  if (name == "eq") return 1 - is_unequal(a, b);
  return std::nullopt;
}

std::optional<Dim> combined_sizes(std::string_view name, const Dim &a, const Dim &b) {
  if (name == "add") return a + b;
  if (name == "sub") return a - b;
  if (name == "mul") return a * b;
  if (name == "floordiv") return a / b;
  if (name == "mod") return a % b;
  if (name == "max") return Dim::max(a, b);
  if (name == "min") return Dim::min(a, b);
  if (!b.is_constant() || b.value() < 0 || b.value() > 62) return std::nullopt;
  if (name == "lshift") return a * (int64_t{1} << b.value());
  if (name == "rshift") return a / (int64_t{1} << b.value());
  if (name == "pow") return element_count(Shape(b.value(), a));
  return std::nullopt;
}

/// Empty if the result is no size, or no expression can give it.
std::optional<Value> on_sizes(std::string_view name, const Numbers &numbers) {
  const Dim &a = numbers[0].integer, &b = numbers.back().integer;
  if (numbers.size() == 1) {
    if (name == "not") return Value::of_flag(1 - is_unequal(a, 0));
    if (name == "neg") return Value::of_integer(0 - a);
    if (name == "abs") return Value::of_integer(Dim::max(a, 0 - a));
    bool keeps = contains(std::array{"pos", "trunc", "floor", "ceil", "round", "add"}, name);
    return keeps ? std::optional(Value::of_integer(a)) : std::nullopt;
  }
  if (numbers[0].kind == Value::Kind::flag && numbers[1].kind == Value::Kind::flag) {
    if (name == "and") return Value::of_flag(Dim::min(a, b));
    if (name == "or") return Value::of_flag(Dim::max(a, b));
  }
  if (std::optional<Dim> holds = compared_sizes(name, a, b)) return Value::of_flag(*holds);
  std::optional<Dim> size = combined_sizes(name, a, b);
  return size ? std::optional(Value::of_integer(*size)) : std::nullopt;
}

/// Null for an unknown function.
Tensor on_scalars(std::string_view name, const Tensor &a) {
  using Unary = Tensor (*)(const Operand &);
  static const std::map<std::string_view, Unary> keeping_type{
      {"float", identity}, {"pos", identity}, {"neg", negative}, {"abs", abs},
      {"sqrt", sqrt},      {"log2", log2},    {"sin", sin},      {"cos", cos},
      {"tan", tan},        {"sinh", sinh},    {"cosh", cosh},    {"tanh", tanh},
      {"asin", arcsin},    {"acos", arccos},  {"atan", arctan}};
  static const std::map<std::string_view, Unary> rounding{
      {"trunc", trunc}, {"floor", floor}, {"ceil", ceil}, {"round", rint}};
  if (rounding.contains(name)) return astype(rounding.at(name)(a), DType::int64);
  return keeping_type.contains(name) ? keeping_type.at(name)(a) : Tensor();
}

Tensor on_scalars(std::string_view name, const Tensor &a, const Tensor &b) {
  static const std::map<std::string_view, Tensor (*)(const Operand &, const Operand &)> functions{
      {"add", add},
      {"sub", subtract},
      {"mul", multiply},
      {"truediv", divide},
      {"floordiv", floor_divide},
      {"mod", remainder},
      {"pow", power},
      {"max", maximum},
      {"min", minimum},
      {"lt", less},
      {"le", less_equal},
      {"gt", greater},
      {"ge", greater_equal},
      {"eq", equal},
      {"ne", not_equal},
      {"and", bitwise_and},
      {"or", bitwise_or},
      {"xor", bitwise_xor},
      {"lshift", left_shift},
      {"rshift", right_shift}};
  return functions.contains(name) ? functions.at(name)(a, b) : Tensor();
}

Value chosen_number(const Graph &graph, const Dim &flag, const Value &a, const Value &b) {
  if (a.kind != Value::Kind::real && b.kind != Value::Kind::real)
    return {.kind = a.kind, .integer = flag * a.integer + (1 - flag) * b.integer};
  Tensor condition = number_tensor(graph, Value::of_flag(flag), DType::boolean);
  Tensor first = number_tensor(graph, a, DType::float64);
  return number_in(where(condition, first, number_tensor(graph, b, DType::float64)));
}

} // namespace

Value apply_to_numbers(const Graph &graph, std::string_view function, const Numbers &arguments) {
  std::string_view name = python_name(function);
  if (arguments.size() == 1 && arguments[0].kind == Value::Kind::list)
    return apply_to_numbers(graph, name, arguments[0].items);
  if (arguments.empty() || !std::ranges::all_of(arguments, &Value::is_number))
    fail("expected numbers for ", quote(function), ", got ", arguments);
  if (name == "ite" && arguments.size() == 3)
    return chosen_number(graph, arguments[0].integer, arguments[1], arguments[2]);
  if (arguments.size() > 2) {
    Value total = arguments[0];
    for (const Value &next : arguments | std::views::drop(1))
      total = apply_to_numbers(graph, name, {total, next});
    return total;
  }
  bool has_real = std::ranges::find(arguments, Value::Kind::real, &Value::kind) != arguments.end();
  if (std::optional<Value> size = has_real ? std::nullopt : on_sizes(name, arguments)) return *size;
  bool is_real = has_real || arguments.size() == 1 || name == "truediv";
  DType dtype = is_real ? DType::float64 : DType::int64;
  Tensor first = number_tensor(graph, arguments[0], dtype);
  Tensor result = arguments.size() == 1
                      ? on_scalars(name, first)
                      : on_scalars(name, first, number_tensor(graph, arguments[1], dtype));
  if (!result)
    fail("expected a supported function of ", arguments.size(), " numbers, got ", quote(function));
  return number_in(result);
}

Tensor number_tensor(const Graph &graph, const Value &number, DType dtype) {
  if (!number.is_number()) fail("expected a number, got ", number);
  if (is_complex(dtype)) return astype(number_tensor(graph, number, DType::float32), dtype);
  if (number.tensor) return astype(number.tensor, dtype);
  if (number.kind == Value::Kind::real) return constant(graph, scalar_array(dtype, number.real));
  if (number.integer.is_constant())
    return constant(graph, scalar_array(dtype, number.integer.value()));
  return astype(reshape(sizes(graph, {number.integer}), {}), dtype);
}

Value number_in(const Tensor &x) {
  if (is_complex(x.dtype())) fail("expected a real number, got ", x.type());
  if (is_float(x.dtype()))
    return {.kind = Value::Kind::real, .tensor = astype(reshape(x, {}), DType::float64)};
  bool is_flag = x.dtype() == DType::boolean;
  Dim size = bind_sizes(astype(reshape(x, {1}), DType::int64), !is_flag)[0];
  return is_flag ? Value::of_flag(size) : Value::of_integer(size);
}

} // namespace sartor::torch
