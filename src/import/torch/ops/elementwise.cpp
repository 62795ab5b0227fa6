// Arithmetic, comparisons and logic.
#include "import/torch/rules.h"

#include <numbers>

namespace sartor::torch {
namespace {

using UnaryOp = Tensor (*)(const Operand &);
using BinaryOp = Tensor (*)(const Operand &, const Operand &);

template <UnaryOp Op>
Results unary(Call &n) {
  return Op(n.operand());
}

/// Integers are rounded already.
template <UnaryOp Op>
Results rounding(Call &n) {
  return is_float(n.result_type()) ? Op(n.operand()) : n.input();
}

/// A test of floats, of which all integers give `OnIntegers`.
template <UnaryOp Op, bool OnIntegers>
Results float_test(Call &n) {
  Tensor x = n.input();
  if (is_complex(x.dtype())) {
    Tensor on_real_part = Op(real(x));
    return (OnIntegers ? logical_and : logical_or)(on_real_part, Op(imag(x)));
  }
  if (is_float(x.dtype())) return Op(x);
  return broadcast_to(number_tensor(n.graph, Value::of_flag(int{OnIntegers}), DType::boolean),
                      x.shape());
}

Tensor is_positive_infinity(const Operand &x) { return equal(x, INFINITY); }
Tensor is_negative_infinity(const Operand &x) { return equal(x, -INFINITY); }

template <BinaryOp Op>
Results binary(Call &n) {
  Tensor x = n.operand();
  return Op(x, n.operand("other"));
}

template <BinaryOp Op>
Results comparison(Call &n) {
  DType dtype = n.promoted_type({"self", "other"});
  if (dtype == DType::boolean) dtype = working_type(dtype);
  Tensor x = n.converted("self", dtype);
  return Op(x, n.converted("other", dtype));
}

template <BinaryOp Op>
Results logical(Call &n) {
  Tensor x = n.converted("self", DType::boolean);
  return Op(x, n.converted("other", DType::boolean));
}

template <BinaryOp OnBools, BinaryOp OnIntegers>
Results bitwise(Call &n) {
  return n.result_type() == DType::boolean ? logical<OnBools>(n) : binary<OnIntegers>(n);
}

Tensor times_alpha(Call &n, std::string_view name) {
  Tensor x = n.operand(name);
  return n.has("alpha") ? x * n.operand("alpha") : x;
}

template <BinaryOp Op>
Results with_alpha(Call &n) {
  Tensor x = n.operand();
  return Op(x, times_alpha(n, "other"));
}

Results import_rsub(Call &n) {
  Tensor other = n.operand("other");
  return other - times_alpha(n, "self");
}

Results import_div(Call &n) {
  Tensor x = n.operand(), y = n.operand("other");
  std::string mode = n.text("rounding_mode");
  if (mode == "floor") return floor_divide(x, y);
  if (mode == "trunc") return is_float(x.dtype()) ? trunc(x / y) : truncate_divide(x, y);
  return x / y;
}

Results import_pow(Call &n) {
  Tensor x = n.operand();
  return power(x, n.operand("exponent"));
}

Results import_clamp(Call &n) {
  Tensor x = n.operand();
  if (n.has("min")) x = maximum(x, n.operand("min"));
  return n.has("max") ? minimum(x, n.operand("max")) : x;
}

Results import_where(Call &n) {
  Tensor condition = n.converted("condition", DType::boolean),
         x = n.converted("self", n.result_type());
  return where(condition, x, n.converted("other", n.result_type()));
}

Results import_masked_fill(Call &n) {
  return where(n.input("mask"), n.converted("value", n.result_type()), n.input());
}

Results import_bitwise_not(Call &n) {
  return n.result_type() == DType::boolean ? logical_not(n.input()) : bitwise_not(n.input());
}

/// The first argument in the working type of its own type, where the result has another.
Tensor own_operand(Call &n) { return n.converted("self", working_type(n.input().dtype())); }

Results import_sign(Call &n) {
  Tensor x = n.operand();
  Tensor unit = is_complex(x.dtype()) ? x / astype(abs(x), x.dtype()) : sign(x);
  if (is_complex(x.dtype())) return where(equal(abs(x), 0), x, unit);
  return is_float(x.dtype()) ? where(isnan(x), 0, unit) : unit;
}

Results import_signbit(Call &n) {
  Tensor x = own_operand(n);
  return is_float(x.dtype()) ? signbit(x) : less(x, 0);
}

Results import_copysign(Call &n) {
  Tensor magnitude = abs(n.operand()), is_negative = signbit(n.operand("other"));
  return where(is_negative, -magnitude, magnitude);
}

Results import_round(Call &n) {
  int64_t decimals = n.integer("decimals", 0);
  if (decimals == 0) return rounding<rint>(n);
  double factor = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals > 0 ? rint(n.operand() * factor) / factor : rint(n.operand() / factor) * factor;
}

Results import_exp(Call &n) {
  Tensor x = n.operand();
  if (!is_complex(x.dtype())) return exp(x);
  Tensor magnitude = exp(real(x)), angle = imag(x), real_part = magnitude * cos(angle);
  return complex(real_part, magnitude * sin(angle));
}

/// A NaN loses against a number.
template <BinaryOp Op>
Results ignoring_nan(Call &n) {
  Tensor x = n.operand(), y = n.operand("other"), result = Op(x, y);
  if (!is_float(x.dtype())) return result;
  result = where(isnan(y), x, result);
  return where(isnan(x), y, result);
}

template <BinaryOp Op>
Results added_combination(Call &n) {
  Tensor x = n.operand(), first = n.operand("tensor1");
  if (n.has("value")) first = first * n.operand("value");
  return x + Op(first, n.operand("tensor2"));
}

/// It starts from the nearer end, so that both ends are exact.
Results import_lerp(Call &n) {
  Tensor start = n.operand(), end = n.operand("end"), weight = n.operand("weight");
  Tensor is_near = less(abs(weight), 0.5), step = where(is_near, weight, weight - 1);
  step = step * (end - start);
  return where(is_near, start, end) + step;
}

Results import_nan_to_num(Call &n) {
  n.ignore({"nan", "posinf", "neginf"});
  if (!is_float(n.result_type())) return n.input();
  Tensor x = n.operand();
  Tensor result = with_dtype(saturate_cast(x, n.result_type()), x.dtype());
  if (n.has("posinf")) result = where(is_positive_infinity(x), n.real("posinf"), result);
  if (n.has("neginf")) result = where(is_negative_infinity(x), n.real("neginf"), result);
  return where(isnan(x), n.real("nan", 0), result);
}

Results import_isclose(Call &n) {
  DType dtype = is_float(n.input().dtype()) ? working_type(n.input().dtype()) : DType::float32;
  Tensor is_close = comparison<equal>(n).values[0].tensor;
  Tensor x = n.converted("self", dtype), y = n.converted("other", dtype), error = abs(x - y);
  Tensor is_within = less_equal(error, abs(y) * n.real("rtol", 1e-5) + n.real("atol", 1e-8));
  is_close = logical_or(is_close, logical_and(isfinite(error), is_within));
  Tensor is_nan = isnan(x);
  return n.flag("equal_nan") ? logical_or(is_close, logical_and(is_nan, isnan(y))) : is_close;
}

Results import_heaviside(Call &n) {
  Tensor x = n.operand(), at_zero = n.operand("values"), step = astype(greater(x, 0), x.dtype());
  return where(equal(x, 0), at_zero, step);
}

Results import_ldexp(Call &n) {
  Tensor x = n.operand();
  return x * exp2(n.operand("other"));
}

Results import_prims_where(Call &n) {
  Tensor x = n.converted("a", n.result_type());
  return where(n.input("pred"), x, n.converted("b", n.result_type()));
}

Results import_prims_div(Call &n) {
  return is_float(n.result_type()) ? binary<divide>(n) : binary<truncate_divide>(n);
}

} // namespace

// NOLINTNEXTLINE(readability-function-size): it is one table.
std::vector<Rule> elementwise_rules() {
  return {
      {"aten.__and__", bitwise<logical_and, bitwise_and>},
      {"aten.__lshift__", binary<left_shift>},
      {"aten.__or__", bitwise<logical_or, bitwise_or>},
      {"aten.__rshift__", binary<right_shift>},
      {"aten.__xor__", bitwise<logical_xor, bitwise_xor>},
      {"aten.abs", [](Call &n) -> Results { return abs(own_operand(n)); }},
      {"aten.absolute", [](Call &n) -> Results { return abs(own_operand(n)); }},
      {"aten.acos", unary<arccos>},
      {"aten.acosh", unary<arccosh>},
      {"aten.add", with_alpha<add>},
      {"aten.addcdiv", added_combination<divide>},
      {"aten.addcmul", added_combination<multiply>},
      {"aten.arccos", unary<arccos>},
      {"aten.arccosh", unary<arccosh>},
      {"aten.arcsin", unary<arcsin>},
      {"aten.arcsinh", unary<arcsinh>},
      {"aten.arctan", unary<arctan>},
      {"aten.arctan2", binary<arctan2>},
      {"aten.arctanh", unary<arctanh>},
      {"aten.asin", unary<arcsin>},
      {"aten.asinh", unary<arcsinh>},
      {"aten.atan", unary<arctan>},
      {"aten.atan2", binary<arctan2>},
      {"aten.atanh", unary<arctanh>},
      {"aten.bitwise_and", bitwise<logical_and, bitwise_and>},
      {"aten.bitwise_left_shift", binary<left_shift>},
      {"aten.bitwise_not", import_bitwise_not},
      {"aten.bitwise_or", bitwise<logical_or, bitwise_or>},
      {"aten.bitwise_right_shift", binary<right_shift>},
      {"aten.bitwise_xor", bitwise<logical_xor, bitwise_xor>},
      {"aten.ceil", rounding<ceil>},
      {"aten.clamp", import_clamp},
      {"aten.clamp_max", import_clamp},
      {"aten.clamp_min", import_clamp},
      {"aten.clip", import_clamp},
      {"aten.copysign", import_copysign},
      {"aten.cos", unary<cos>},
      {"aten.cosh", unary<cosh>},
      {"aten.deg2rad", [](Call &n) -> Results { return n.operand() * (std::numbers::pi / 180); }},
      {"aten.div", import_div},
      {"aten.divide", import_div},
      {"aten.eq", comparison<equal>},
      {"aten.erf", unary<erf>},
      {"aten.exp", import_exp},
      {"aten.exp2", unary<exp2>},
      {"aten.expm1", unary<expm1>},
      {"aten.fix", rounding<trunc>},
      {"aten.float_power", import_pow},
      {"aten.floor", rounding<floor>},
      {"aten.floor_divide", binary<floor_divide>},
      {"aten.fmax", ignoring_nan<maximum>},
      {"aten.fmin", ignoring_nan<minimum>},
      {"aten.fmod", binary<fmod>},
      {"aten.frac", [](Call &n) -> Results { return n.operand() - trunc(n.operand()); }},
      {"aten.ge", comparison<greater_equal>},
      {"aten.greater", comparison<greater>},
      {"aten.greater_equal", comparison<greater_equal>},
      {"aten.gt", comparison<greater>},
      {"aten.heaviside", import_heaviside},
      {"aten.isclose", import_isclose},
      {"aten.isfinite", float_test<isfinite, true>},
      {"aten.isinf", float_test<isinf, false>},
      {"aten.isnan", float_test<isnan, false>},
      {"aten.isneginf", float_test<is_negative_infinity, false>},
      {"aten.isposinf", float_test<is_positive_infinity, false>},
      {"aten.ldexp", import_ldexp},
      {"aten.le", comparison<less_equal>},
      {"aten.lerp", import_lerp},
      {"aten.less", comparison<less>},
      {"aten.less_equal", comparison<less_equal>},
      {"aten.log", unary<log>},
      {"aten.log10", unary<log10>},
      {"aten.log1p", unary<log1p>},
      {"aten.log2", unary<log2>},
      {"aten.logical_and", logical<logical_and>},
      {"aten.logical_not",
       [](Call &n) -> Results { return logical_not(n.converted("self", DType::boolean)); }},
      {"aten.logical_or", logical<logical_or>},
      {"aten.logical_xor", logical<logical_xor>},
      {"aten.lt", comparison<less>},
      {"aten.masked_fill", import_masked_fill},
      {"aten.max.other", binary<maximum>},
      {"aten.maximum", binary<maximum>},
      {"aten.min.other", binary<minimum>},
      {"aten.minimum", binary<minimum>},
      {"aten.mul", binary<multiply>},
      {"aten.multiply", binary<multiply>},
      {"aten.nan_to_num", import_nan_to_num},
      {"aten.ne", comparison<not_equal>},
      {"aten.neg", unary<negative>},
      {"aten.negative", unary<negative>},
      {"aten.not_equal", comparison<not_equal>},
      {"aten.positive", [](Call &n) -> Results { return n.input(); }, Sharing::reshape},
      {"aten.pow", import_pow},
      {"aten.rad2deg", [](Call &n) -> Results { return n.operand() * (180 / std::numbers::pi); }},
      {"aten.reciprocal", unary<reciprocal>},
      {"aten.remainder", binary<remainder>},
      {"aten.round", import_round},
      {"aten.rsqrt", unary<rsqrt>},
      {"aten.rsub", import_rsub},
      {"aten.sgn", import_sign},
      {"aten.sigmoid", unary<sigmoid>},
      {"aten.sign", import_sign},
      {"aten.signbit", import_signbit},
      {"aten.sin", unary<sin>},
      {"aten.sinh", unary<sinh>},
      {"aten.special_erf", unary<erf>},
      {"aten.special_exp2", unary<exp2>},
      {"aten.special_expit", unary<sigmoid>},
      {"aten.special_expm1", unary<expm1>},
      {"aten.special_log1p", unary<log1p>},
      {"aten.special_round", import_round},
      {"aten.sqrt", unary<sqrt>},
      {"aten.square", unary<square>},
      {"aten.sub", with_alpha<subtract>},
      {"aten.subtract", with_alpha<subtract>},
      {"aten.tan", unary<tan>},
      {"aten.tanh", unary<tanh>},
      {"aten.true_divide", import_div},
      {"aten.trunc", rounding<trunc>},
      {"aten.where", import_where},
      {"prims.add", with_alpha<add>},
      {"prims.convert_element_type", [](Call &n) -> Results { return n.input("a"); }},
      {"prims.div", import_prims_div},
      {"prims.mul", binary<multiply>},
      {"prims.sub", with_alpha<subtract>},
      {"prims.where", import_prims_where},
  };
}

} // namespace sartor::torch
