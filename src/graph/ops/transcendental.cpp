#include "graph/rules.h"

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

} // namespace sartor::ops
