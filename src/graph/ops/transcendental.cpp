#include "graph/gradients.h"

#include <numbers>

namespace sartor::ops {
namespace {

// From here on, x * x - 1 and x * x + 1 are x * x even in float64, and squaring may overflow.
constexpr double huge = 1e9;
// Below this, exp(x) - 1 is x even in float64, and halving may underflow.
constexpr double tiny = 1e-17;

/// exp(x) / 2, which is finite a little further than exp(x) is.
Tensor half_exp(const Tensor &x) {
  Tensor root = exp(x * 0.5);
  return root * 0.5 * root;
}

Tensor cosine_from_sine(const Tensor &x) {
  Tensor below = 1 - x;
  return sqrt(below * (1 + x));
}

/// log(2 x) for a huge x, and otherwise `moderate`.
Tensor unless_huge(const Tensor &x, const Tensor &moderate) {
  Tensor asymptote = log(x) + std::numbers::ln2;
  return where(greater(x, huge), asymptote, moderate);
}

} // namespace

Tensor Log1p::decompose() const {
  // The quotient undoes the rounding of 1 + x.
  Tensor sum = x + 1;
  Tensor kept = sum - 1;
  Tensor is_exact = equal(kept, x);
  Tensor correction = where(is_exact, 1, x / kept);
  Tensor corrected = log(sum) * correction;
  return where(equal(kept, 0), x, corrected);
}

Tensor Expm1::decompose() const {
  Tensor t = tanh(x * 0.5);
  Tensor doubled = t * 2;
  Tensor near_zero = doubled / (1 - t);
  Tensor elsewhere = exp(x) - 1;
  Tensor magnitude = abs(x);
  Tensor curve = where(less(magnitude, 1), near_zero, elsewhere);
  return where(less(magnitude, tiny), x, curve);
}

Tensor Exp2::decompose() const { return power(2, x); }
Tensor Exp10::decompose() const { return power(10, x); }
Tensor Log2::decompose() const { return log(x) / std::numbers::ln2; }
Tensor Log10::decompose() const { return log(x) / std::numbers::ln10; }

Tensor Tan::decompose() const {
  Tensor sine = sin(x);
  return sine / cos(x);
}

Tensor Arcsin::decompose() const { return arctan2(x, cosine_from_sine(x)); }
Tensor Arccos::decompose() const { return arctan2(cosine_from_sine(x), x); }
Tensor Arctan::decompose() const { return arctan2(x, 1); }

Tensor Cosh::decompose() const {
  Tensor rising = half_exp(x);
  return rising + half_exp(-x);
}

Tensor Sinh::decompose() const {
  Tensor slope = tanh(x);
  return slope * cosh(x);
}

Tensor Arcsinh::decompose() const {
  Tensor a = abs(x);
  Tensor squared = a * a;
  Tensor magnitude = unless_huge(a, log1p(a + squared / (sqrt(squared + 1) + 1)));
  return sign(x) * magnitude;
}

Tensor Arccosh::decompose() const {
  Tensor above = x - 1;
  Tensor root = sqrt(above);
  return unless_huge(x, log1p(above + root * sqrt(x + 1)));
}

Tensor Arctanh::decompose() const {
  Tensor rising = log1p(x);
  return (rising - log1p(-x)) * 0.5;
}

Exp::Gradients Exp::gradient(const Tensor &y, const Tensor &dy) const {
  return {times_slope(dy, y)};
}

Log::Gradients Log::gradient(const Tensor &, const Tensor &dy) const {
  return {times_slope(dy, 1 / x)};
}

Tanh::Gradients Tanh::gradient(const Tensor &y, const Tensor &dy) const {
  return {dy * (1 - y * y)};
}

Erf::Gradients Erf::gradient(const Tensor &, const Tensor &dy) const {
  return {dy * (exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi))};
}

Log1p::Gradients Log1p::gradient(const Tensor &, const Tensor &dy) const {
  return {times_slope(dy, 1 / (x + 1))};
}

Expm1::Gradients Expm1::gradient(const Tensor &, const Tensor &dy) const {
  return {times_slope(dy, exp(x))};
}

Sin::Gradients Sin::gradient(const Tensor &, const Tensor &dy) const { return {dy * cos(x)}; }

Cos::Gradients Cos::gradient(const Tensor &, const Tensor &dy) const { return {dy * -sin(x)}; }

Arcsin::Gradients Arcsin::gradient(const Tensor &, const Tensor &dy) const {
  return {times_slope(dy, 1 / cosine_from_sine(x))};
}

Arccos::Gradients Arccos::gradient(const Tensor &, const Tensor &dy) const {
  return {times_slope(dy, -1 / cosine_from_sine(x))};
}

Arctan2::Gradients Arctan2::gradient(const Tensor &, const Tensor &dy) const {
  Tensor squared = x1 * x1;
  squared = squared + x2 * x2;
  return {dy * divide_no_nan(x2, squared), dy * divide_no_nan(-x1, squared)};
}

Sinh::Gradients Sinh::gradient(const Tensor &, const Tensor &dy) const {
  return {times_slope(dy, cosh(x))};
}

Cosh::Gradients Cosh::gradient(const Tensor &, const Tensor &dy) const {
  return {times_slope(dy, sinh(x))};
}

Arcsinh::Gradients Arcsinh::gradient(const Tensor &y, const Tensor &dy) const {
  return {dy / cosh(y)};
}

Arccosh::Gradients Arccosh::gradient(const Tensor &y, const Tensor &dy) const {
  return {times_slope(dy, 1 / sinh(y))};
}

} // namespace sartor::ops
