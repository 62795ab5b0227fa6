#include "import/coreml/rules.h"

namespace sartor::coreml {
namespace {

template <Tensor (*op)(const Operand &)>
Results unary(Call &n) {
  return op(n.input());
}

template <Tensor (*op)(const Operand &, const Operand &)>
Results binary(Call &n) {
  Tensor x = n.input();
  return op(x, n.input("y"));
}

template <Tensor (*op)(const Operand &, double, double)>
Results with_two_factors(Call &n) {
  return op(n.input(), n.real("alpha"), n.real("beta"));
}

Tensor plus_epsilon(Call &n, double fallback) {
  double epsilon = n.real("epsilon", fallback);
  return epsilon == 0 ? n.input() : n.input() + epsilon;
}

Tensor by_channel(Call &n, Call::Name name) {
  Tensor x = n.input();
  return along_axis(n.input(name), x, 1);
}

Results cast(Call &n) {
  DType dtype = element_type(n.text("dtype")).dtype;
  Tensor x = n.input();
  // Rounding to 16 bits is not done here: it is decided uniformly for all ops.
  bool saturates = is_float(x.dtype()) && is_integer(dtype);
  return with_type(x, saturates ? dtype : working_type(dtype));
}

Results clipped(Call &n) {
  std::array operands{n.input(), n.input("alpha"), n.input("beta")};
  return clip(operands[0], operands[1], operands[2]);
}

Results selected(Call &n) {
  std::array operands{n.input("cond"), n.input("a"), n.input("b")};
  return where(operands[0], operands[1], operands[2]);
}

Results power_of_two(Call &n) {
  Tensor x = n.input();
  return is_float(x.dtype()) ? exp2(x) : power(2, x);
}

Results quotient(Call &n) {
  return is_float(n.input().dtype()) ? binary<divide>(n) : binary<truncate_divide>(n);
}

Results gaussian_unit(Call &n) {
  Tensor x = n.input();
  std::string mode = n.choice("mode", {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"});
  if (mode == "SIGMOID_APPROXIMATION") return x * sigmoid(x * 1.702);
  return gelu(x, mode == "EXACT" ? "none" : "tanh");
}

/// Unlike Sartor's op of that name, Core ML's keeps a value that equals the threshold.
Results from_threshold(Call &n) {
  Tensor x = n.input();
  return where(less(x, n.real("alpha")), 0, x);
}

Results softplus_by_channel(Call &n) {
  Tensor alpha = by_channel(n, "alpha");
  Tensor beta = by_channel(n, "beta");
  return parametric_softplus(n.input(), alpha, beta);
}

} // namespace

std::vector<Rule> elementwise_rules() {
  return {
      {"abs", 15, unary<abs>},
      {"acos", 15, unary<arccos>},
      {"add", 15, binary<add>},
      {"asin", 15, unary<arcsin>},
      {"atan", 15, unary<arctan>},
      {"atanh", 15, unary<arctanh>},
      {"cast", 15, cast},
      {"ceil", 15, unary<ceil>},
      {"clamped_relu", 15, with_two_factors<clamped_relu>},
      {"clip", 15, clipped},
      {"cos", 15, unary<cos>},
      {"cosh", 15, unary<cosh>},
      {"elu", 15, [](Call &n) -> Results { return elu(n.input(), n.real("alpha")); }},
      {"equal", 15, binary<equal>},
      {"erf", 15, unary<erf>},
      {"exp", 15, unary<exp>},
      {"exp2", 15, power_of_two},
      {"floor", 15, unary<floor>},
      {"floor_div", 15, binary<floor_divide>},
      {"gelu", 15, gaussian_unit},
      {"greater", 15, binary<greater>},
      {"greater_equal", 15, binary<greater_equal>},
      {"inverse", 15, [](Call &n) -> Results { return reciprocal(plus_epsilon(n, 1e-4)); }},
      {"leaky_relu", 15, [](Call &n) -> Results { return leaky_relu(n.input(), n.real("alpha")); }},
      {"less", 15, binary<less>},
      {"less_equal", 15, binary<less_equal>},
      {"linear_activation", 15,
       [](Call &n) -> Results { return n.input() * n.real("alpha") + n.real("beta"); }},
      {"log", 15, [](Call &n) -> Results { return log(plus_epsilon(n, 1e-45)); }},
      {"logical_and", 15, binary<logical_and>},
      {"logical_not", 15, unary<logical_not>},
      {"logical_or", 15, binary<logical_or>},
      {"logical_xor", 15, binary<logical_xor>},
      {"maximum", 15, binary<maximum>},
      {"minimum", 15, binary<minimum>},
      {"mod", 15, binary<remainder>},
      {"mul", 15, binary<multiply>},
      {"not_equal", 15, binary<not_equal>},
      {"pow", 15, binary<power>},
      {"prelu", 15, [](Call &n) -> Results { return prelu(n.input(), by_channel(n, "alpha")); }},
      {"real_div", 15, quotient},
      {"relu", 15, unary<relu>},
      {"relu6", 15, unary<relu6>},
      {"round", 15, unary<rint>},
      {"rsqrt", 15, [](Call &n) -> Results { return rsqrt(plus_epsilon(n, 1e-12)); }},
      {"scaled_tanh", 15, with_two_factors<scaled_tanh>},
      {"select", 15, selected},
      {"sigmoid", 15, unary<sigmoid>},
      {"sigmoid_hard", 15, with_two_factors<hard_sigmoid>},
      {"sign", 15, unary<sign>},
      {"silu", 15, unary<silu>},
      {"sin", 15, unary<sin>},
      {"sinh", 15, unary<sinh>},
      {"softplus", 15, unary<softplus>},
      {"softplus_parametric", 15, softplus_by_channel},
      {"softsign", 15, unary<softsign>},
      {"sqrt", 15, unary<sqrt>},
      {"square", 15, unary<square>},
      {"sub", 15, binary<subtract>},
      {"tan", 15, unary<tan>},
      {"tanh", 15, unary<tanh>},
      {"threshold", 15, [](Call &n) -> Results { return maximum(n.input(), n.real("alpha")); }},
      {"thresholded_relu", 15, from_threshold},
  };
}

} // namespace sartor::coreml
