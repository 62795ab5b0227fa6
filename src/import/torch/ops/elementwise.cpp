// Arithmetic, comparisons and logic.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

using UnaryOp = Tensor (*)(const Operand &);
using BinaryOp = Tensor (*)(const Operand &, const Operand &);

template <UnaryOp Op>
Results unary(Call &n) {
  return Op(n.operand());
}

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

} // namespace

std::vector<Rule> elementwise_rules() {
  return {
      {"aten.__and__", bitwise<logical_and, bitwise_and>},
      {"aten.__or__", bitwise<logical_or, bitwise_or>},
      {"aten.abs",
       [](Call &n) -> Results {
         return abs(with_dtype(n.input(), working_type(n.input().dtype())));
       }},
      {"aten.add", with_alpha<add>},
      {"aten.bitwise_and", bitwise<logical_and, bitwise_and>},
      {"aten.bitwise_not", import_bitwise_not},
      {"aten.bitwise_or", bitwise<logical_or, bitwise_or>},
      {"aten.clamp", import_clamp},
      {"aten.clamp_max", import_clamp},
      {"aten.clamp_min", import_clamp},
      {"aten.cos", unary<cos>},
      {"aten.div", import_div},
      {"aten.eq", comparison<equal>},
      {"aten.erf", unary<erf>},
      {"aten.exp", unary<exp>},
      {"aten.floor_divide", binary<floor_divide>},
      {"aten.ge", comparison<greater_equal>},
      {"aten.gt", comparison<greater>},
      {"aten.le", comparison<less_equal>},
      {"aten.log", unary<log>},
      {"aten.logical_and", logical<logical_and>},
      {"aten.logical_not",
       [](Call &n) -> Results { return logical_not(n.converted("self", DType::boolean)); }},
      {"aten.logical_or", logical<logical_or>},
      {"aten.lt", comparison<less>},
      {"aten.masked_fill", import_masked_fill},
      {"aten.max.other", binary<maximum>},
      {"aten.maximum", binary<maximum>},
      {"aten.min.other", binary<minimum>},
      {"aten.minimum", binary<minimum>},
      {"aten.mul", binary<multiply>},
      {"aten.ne", comparison<not_equal>},
      {"aten.neg", unary<negative>},
      {"aten.pow", import_pow},
      {"aten.reciprocal", unary<reciprocal>},
      {"aten.rsqrt", unary<rsqrt>},
      {"aten.rsub", import_rsub},
      {"aten.sigmoid", unary<sigmoid>},
      {"aten.sin", unary<sin>},
      {"aten.sqrt", unary<sqrt>},
      {"aten.sub", with_alpha<subtract>},
      {"aten.tanh", unary<tanh>},
      {"aten.where", import_where},
  };
}

} // namespace sartor::torch
