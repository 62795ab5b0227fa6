#include "import/onnx/precision.h"
#include "import/onnx/rules.h"

#include "support/dtype/element.h"

namespace sartor::onnx {
namespace {

using BinaryOp = Tensor (*)(const Operand &, const Operand &);

template <BinaryOp op>
Results binary(Node &n) {
  Tensor first = n.input(0);
  return op(first, n.input(1));
}

template <BinaryOp op>
Results variadic(Node &n) {
  Tensor total;
  for (const Tensor &next : n.inputs()) total = total ? op(total, next) : next;
  return total;
}

Results average(Node &n) {
  Tensor total;
  for (const Tensor &next : n.inputs()) {
    if (next.dtype() != n.input(0).dtype())
      fail("operands must agree in type: expected ", n.input(0).dtype(), ", got ", next.dtype());
    total = total ? total + in_working_type(next) : in_working_type(next);
  }
  return converted(total / n.inputs().size(), n.input(0).dtype());
}

/// Before opset 13 it takes integers too.
Results error_function(Node &n) {
  Tensor x = n.input(0);
  return is_integer(x.dtype()) ? astype(erf(astype(x, DType::float64)), x.dtype()) : erf(x);
}

/// The one element of `known` in another type, if that holds it exactly.
std::optional<Array> exactly_as(const std::optional<Array> &known, DType dtype) {
  constexpr double largest_exact = int64_t{1} << 53;
  if (!known || known->size() != 1) return std::nullopt;
  auto value = get_element<double>(*known, 0);
  Array array = scalar_array(dtype, value).reshaped(known->shape());
  bool is_exact = std::abs(value) < largest_exact && get_element<double>(array, 0) == value;
  return is_exact ? std::optional(array) : std::nullopt;
}

/// The exponent may have a type of its own, and the result has that of the base.
Results raised(Node &n) {
  Tensor base = n.input(0);
  Tensor exponent = n.input(1);
  if (exponent.dtype() == base.dtype()) return power(base, exponent);
  if (base.dtype() == DType::boolean || exponent.dtype() == DType::boolean)
    fail("expected numbers, got ", base.type(), " and ", exponent.type());
  if (std::optional<Array> fixed = exactly_as(n.known(1), base.dtype())) return power(base, *fixed);
  bool are_integers = is_integer(base.dtype()) && is_integer(exponent.dtype());
  DType common = are_integers ? DType::int64 : DType::float64;
  Tensor wide_base = converted(base, common);
  return converted(power(wide_base, converted(exponent, common)), base.dtype());
}

Results clip_by_attributes(Node &n) {
  constexpr double largest = std::numeric_limits<float>::max();
  return clip(n.input(0), n.real("min", -largest), n.real("max", largest));
}

/// A bound of shape [1] counts as a scalar, so that a scalar input stays a scalar.
Results clip_by_inputs(Node &n) {
  Tensor y = clip(n.input(0), n.optional_input(1), n.optional_input(2));
  return n.input(0).rank() == 0 && y.shape() == Shape{1} ? reshape(y, {}) : y;
}

Results infinite(Node &n) {
  Tensor x = n.input(0);
  Tensor is_wanted = where(less(x, 0), Array::scalar(n.flag("detect_negative", true)),
                           n.flag("detect_positive", true));
  return logical_and(isinf(x), is_wanted);
}

Results bit_shifted(Node &n) {
  auto direction = n.attribute<std::string>("direction");
  expect_choice("direction", direction, {"LEFT", "RIGHT"});
  return direction == "LEFT" ? binary<left_shift>(n) : binary<right_shift>(n);
}

} // namespace

std::vector<Rule> elementwise_rules() {
  return {
      {"Abs", 6, unary<abs>},
      {"Acos", 7, unary<arccos>},
      {"Acosh", 9, unary<arccosh>},
      {"Add", 7, binary<add>},
      {"And", 7, binary<logical_and>},
      {"Asin", 7, unary<arcsin>},
      {"Asinh", 9, unary<arcsinh>},
      {"Atan", 7, unary<arctan>},
      {"Atanh", 9, unary<arctanh>},
      {"BitShift", 11, bit_shifted},
      {"BitwiseAnd", 18, binary<bitwise_and>},
      {"BitwiseNot", 18, unary<bitwise_not>},
      {"BitwiseOr", 18, binary<bitwise_or>},
      {"BitwiseXor", 18, binary<bitwise_xor>},
      {"Ceil", 6, unary<ceil>},
      {"Clip", 6, clip_by_attributes},
      {"Clip", 11, clip_by_inputs},
      {"Cos", 7, unary<cos>},
      {"Cosh", 9, unary<cosh>},
      {"Div", 7,
       [](Node &n) {
         return is_float(n.input(0).dtype()) ? binary<divide>(n) : binary<truncate_divide>(n);
       }},
      {"Equal", 7, binary<equal>},
      {"Erf", 9, error_function},
      {"Erf", 13, unary<erf>},
      {"Exp", 6, unary<exp>},
      {"Expm1", 29, unary<expm1>},
      {"Floor", 6, unary<floor>},
      {"Greater", 7, binary<greater>},
      {"GreaterOrEqual", 12, binary<greater_equal>},
      {"Identity", 1,
       [](Node &n) -> Results {
         // Exporters deduplicate equal weights through Identity. Each stays a separate tensor, so
         // that it can be trained independently.
         Tensor x = n.input(0);
         return match<ops::Constant>(x) && is_float(x.dtype()) && x.rank() > 0 ? identity(x) : x;
       }},
      {"IsInf", 10, infinite},
      {"IsNaN", 9, unary<isnan>},
      {"Less", 7, binary<less>},
      {"LessOrEqual", 12, binary<less_equal>},
      {"Log", 6, unary<log>},
      {"Log1p", 29, unary<log1p>},
      {"Max", 6, variadic<maximum>},
      {"Mean", 6, average},
      {"Min", 6, variadic<minimum>},
      {"Mod", 10, [](Node &n) { return n.flag("fmod") ? binary<fmod>(n) : binary<remainder>(n); }},
      {"Mul", 7, binary<multiply>},
      {"Neg", 6, unary<negative>},
      {"Not", 1, unary<logical_not>},
      {"Or", 7, binary<logical_or>},
      {"Pow", 7, raised},
      {"Reciprocal", 6, unary<reciprocal>},
      {"Round", 11, unary<rint>},
      {"Sign", 9, unary<sign>},
      {"Sin", 7, unary<sin>},
      {"Sinh", 9, unary<sinh>},
      {"Sqrt", 6, unary<sqrt>},
      {"Sub", 7, binary<subtract>},
      {"Sum", 6, variadic<add>},
      {"Tan", 7, unary<tan>},
      {"Tanh", 6, unary<tanh>},
      {"Where", 9, [](Node &n) -> Results { return where(n.input(0), n.input(1), n.input(2)); }},
      {"Xor", 7, binary<logical_xor>},
  };
}

} // namespace sartor::onnx
