#include "graph/gradients.h"

namespace sartor::ops {
namespace {

/// True where the remainder and the divisor have opposite signs, so that truncating the quotient
/// rounded it up.
Tensor opposes(const Tensor &rest, const Tensor &divisor) {
  Tensor is_positive = greater(rest, 0);
  Tensor is_negative = less(rest, 0);
  return where(less(divisor, 0), is_positive, is_negative);
}

/// The gradient for x2 of y = x1 - n * x2, where n is an integer.
Tensor divisor_gradient(const Tensor &x1, const Tensor &x2, const Tensor &y, const Tensor &dy) {
  return times_slope(dy, rint((y - x1) / x2));
}

} // namespace

Tensor Round::decompose() const { return rint(x); }

Tensor Trunc::decompose() const {
  Tensor up = ceil(x);
  Tensor down = floor(x);
  return where(less(x, 0), up, down);
}

Tensor Remainder::decompose() const {
  Tensor rest = fmod(x1, x2);
  Tensor wrapped = rest + x2;
  Tensor result = where(opposes(rest, x2), wrapped, rest);
  if (is_integer(x1.dtype())) return result;
  Tensor signed_zero = where(less(x2, 0), scalar_like(x2, -0.0), 0);
  return where(equal(rest, 0), signed_zero, result);
}

Tensor FloorDivide::decompose() const {
  Tensor rest = fmod(x1, x2);
  Tensor excess = astype(opposes(rest, x2), x1.dtype());
  if (is_integer(x1.dtype())) return truncate_divide(x1, x2) - excess;
  // floor(x1 / x2) would be wrong where the quotient rounds up to an integer, as 1 / 0.1 does.
  Tensor exact = rint((x1 - rest) / x2) - excess;
  Tensor plain = x1 / x2;
  return where(equal(x2, 0), plain, exact);
}

Fmod::Gradients Fmod::gradient(const Tensor &y, const Tensor &dy) const {
  return {dy, divisor_gradient(x1, x2, y, dy)};
}

Remainder::Gradients Remainder::gradient(const Tensor &y, const Tensor &dy) const {
  return {dy, divisor_gradient(x1, x2, y, dy)};
}

} // namespace sartor::ops
