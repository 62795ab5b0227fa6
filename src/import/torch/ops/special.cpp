// Special functions, built from the elementary ones.
#include "import/torch/rules.h"

#include <numbers>

namespace sartor::torch {
namespace {

using std::numbers::pi;

/// The sum of coefficients[i] * x^i.
Tensor polynomial_of(const Tensor &x, std::initializer_list<double> coefficients) {
  Tensor total;
  for (double coefficient : coefficients | std::views::reverse)
    total = total ? total * x + coefficient : scalar_like(x, coefficient);
  return total;
}

/// From here on, 1 - erf(x) has lost too many digits, and `scaled_erfc_tail` has converged.
constexpr double erfc_tail_start = 1.5;

/// exp(x^2) * erfc(x), by Laplace's continued fraction.
Tensor scaled_erfc_tail(const Tensor &x) {
  Tensor fraction = x;
  for (int k = x.dtype() == DType::float64 ? 96 : 24; k > 0; --k) fraction = x + k / 2.0 / fraction;
  return std::numbers::inv_sqrtpi / fraction;
}

Tensor erfc_of(const Tensor &x) {
  Tensor tail = scaled_erfc_tail(x), near = 1 - erf(x);
  tail = tail * exp(-square(x));
  return where(less(x, erfc_tail_start), near, tail);
}

/// Winitzki's estimate is good to 0.2%, and each of Halley's steps triples the digits.
Results import_erfinv(Call &n) {
  constexpr double a = 0.147;
  Tensor y = n.operand(), target = abs(y), logarithm = log1p(-square(y));
  Tensor middle = logarithm / 2 + 2 / (pi * a), excess = logarithm / a;
  Tensor root = sqrt(square(middle) - excess);
  Tensor x = sqrt(maximum(root - middle, 0));
  for (int step = 0; step < 2; ++step) {
    Tensor near = erf(x) - target, rest = 1 - target, far = rest - erfc_of(x);
    Tensor error = where(less(target, 0.5), near, far);
    error = error * (exp(square(x)) / (2 * std::numbers::inv_sqrtpi));
    x = x - error / (x * error + 1);
  }
  x = where(equal(target, 1), INFINITY, x);
  return sign(y) * x;
}

/// The recurrences of the gamma functions move the argument up by this much, to where Stirling's
/// series is exact in float64. The functions compute in that type, since their terms cancel.
constexpr int gamma_shift = 10;

/// The distance to the nearest integer, as an angle for the reflection formulas.
Tensor reflection_angle(const Tensor &x) { return (x - rint(x)) * pi; }

Results import_lgamma(Call &n) {
  Tensor x = with_dtype(n.operand(), DType::float64), is_reflected = less(x, 0);
  Tensor z = where(is_reflected, 1 - x, x), is_small = less(z, gamma_shift), product = z;
  for (int k = 1; k < gamma_shift; ++k) product = product * (z + k);
  z = where(is_small, z + gamma_shift, z);
  Tensor series = polynomial_of(1 / square(z), {1. / 12, -1. / 360, 1. / 1260, -1. / 1680,
                                                1. / 1188, -691. / 360360}) /
                  z;
  Tensor y = z - 0.5;
  y = y * log(z) - z + series + std::log(2 * pi) / 2;
  y = y - log(where(is_small, product, 1));
  y = where(is_reflected, log(pi / abs(sin(reflection_angle(x)))) - y, y);
  return where(isinf(x), INFINITY, y);
}

Results import_digamma(Call &n) {
  Tensor x = with_dtype(n.operand(), DType::float64), is_reflected = less(x, 0);
  Tensor z = where(is_reflected, 1 - x, x), shifted = z + gamma_shift, w = 1 / square(shifted);
  Tensor y = log(shifted);
  y = y - 0.5 / shifted;
  y = y - w * polynomial_of(w, {1. / 12, -1. / 120, 1. / 252, -1. / 240, 1. / 132, -691. / 32760});
  for (int k = 0; k < gamma_shift; ++k) y = y - 1 / (k == 0 ? z : z + k);
  Tensor angle = reflection_angle(x), reflected = y - pi / tan(angle);
  return where(is_reflected, where(equal(angle, 0), NAN, reflected), y);
}

Results import_logit(Call &n) {
  Tensor x = n.operand();
  if (double epsilon = n.real("eps", -1); epsilon >= 0) {
    Tensor capped = minimum(x, 1 - epsilon);
    x = where(less(x, epsilon), epsilon, capped);
  }
  return log(x / (1 - x));
}

Results import_sinc(Call &n) {
  Tensor angle = n.operand() * pi, ratio = sin(angle) / angle;
  return where(equal(angle, 0), 1, ratio);
}

Results import_entr(Call &n) {
  Tensor x = n.operand(), entropy = -times_logarithm(x, x, log(x));
  return where(less(x, 0), -INFINITY, entropy);
}

template <Tensor (*Log)(const Operand &)>
Results x_log_y(Call &n) {
  Tensor x = n.operand(), y = n.operand("other");
  return times_logarithm(x, y, Log(y));
}

/// `unit` is the natural logarithm of the base.
Tensor log_add_exp(Call &n, double unit) {
  Tensor x = n.operand(), y = n.operand("other"), distance = abs(x - y);
  // Equal infinities have no difference.
  distance = where(equal(x, y), 0, distance);
  Tensor excess = softplus(distance * -unit) / unit;
  return maximum(x, y) + excess;
}

Results import_hypot(Call &n) {
  Tensor x = abs(n.operand()), y = abs(n.operand("other"));
  Tensor larger = maximum(x, y), ratio = divide_no_nan(minimum(x, y), larger);
  Tensor length = larger * sqrt(square(ratio) + 1), is_infinite = isinf(x);
  return where(logical_or(is_infinite, isinf(y)), INFINITY, length);
}

} // namespace

Tensor times_logarithm(const Tensor &x, const Tensor &y, const Tensor &logarithm) {
  Tensor product = x * logarithm, is_number = equal(y, y);
  return where(logical_and(equal(x, 0), is_number), 0, product);
}

std::vector<Rule> special_rules() {
  return {
      {"aten.digamma", import_digamma},
      {"aten.erfc", [](Call &n) -> Results { return erfc_of(n.operand()); }},
      {"aten.erfinv", import_erfinv},
      {"aten.hypot", import_hypot},
      {"aten.lgamma", import_lgamma},
      {"aten.logaddexp", [](Call &n) -> Results { return log_add_exp(n, 1); }},
      {"aten.logaddexp2", [](Call &n) -> Results { return log_add_exp(n, std::numbers::ln2); }},
      {"aten.logit", import_logit},
      {"aten.sinc", import_sinc},
      {"aten.special_digamma", import_digamma},
      {"aten.special_entr", import_entr},
      {"aten.special_erfc", [](Call &n) -> Results { return erfc_of(n.operand()); }},
      {"aten.special_erfinv", import_erfinv},
      {"aten.special_gammaln", import_lgamma},
      {"aten.special_logit", import_logit},
      {"aten.special_ndtr",
       [](Call &n) -> Results { return erfc_of(n.operand() / -std::numbers::sqrt2) / 2; }},
      {"aten.special_psi", import_digamma},
      {"aten.special_sinc", import_sinc},
      {"aten.special_xlog1py", x_log_y<log1p>},
      {"aten.special_xlogy", x_log_y<log>},
      {"aten.xlogy", x_log_y<log>},
  };
}

} // namespace sartor::torch
