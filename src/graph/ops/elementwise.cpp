#include "graph/gradients.h"

#include "support/dtype/element.h"

namespace sartor::ops {
namespace {

/// Exponentiation by squaring, with only the multiplications that the exponent's bits need.
Tensor fixed_integer_power(Tensor base, int64_t exponent) {
  Tensor product = scalar_like(base, 1);
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) product = product * base;
    if (exponent > 1) base = base * base;
  }
  return product;
}

/// (1 + t)^m by the binomial theorem, for an int64 or uint64 t whose fourth power wraps to 0.
Tensor binomial_power(const Tensor &t, const Tensor &m) {
  constexpr auto inverse_of_three = static_cast<int64_t>(0xaaaaaaaaaaaaaaab);
  Tensor half = right_shift(m, 1);
  Tensor pairs = half * bitwise_or(m - 1, 1);
  Tensor third = astype(constant(graph_of(t), Array::scalar(inverse_of_three)), t.dtype());
  Tensor triples = pairs * (m - 2);
  return ((triples * third * t + pairs) * t + m) * t + 1;
}

Tensor integer_power(const Tensor &base, const Tensor &exponent) {
  // After 14 squarings, an even 64-bit number is 0, and an odd one is 1 plus a multiple of 2^16.
  constexpr int64_t wide_squarings = 14;
  bool is_wide = dtype_bits(base.dtype()) == 64;
  std::vector<Tensor> bits{scalar_like(base, 1)};
  while (std::ssize(bits) < (is_wide ? wide_squarings : dtype_size(base.dtype()) * 8))
    bits.push_back(bits.back() + bits.back());
  // From the highest bit down, each step needs only the one before, so a kernel can end anywhere.
  Tensor product = scalar_like(base, 1);
  for (const Tensor &bit : bits | std::views::reverse) {
    Tensor factor = where(equal(bitwise_and(exponent, bit), 0), 1, base);
    product = product * product * factor;
  }
  if (is_wide) {
    Tensor squared = fixed_integer_power(base, int64_t{1} << wide_squarings);
    Tensor rest = right_shift(exponent, wide_squarings);
    Tensor of_even = astype(equal(rest, 0), base.dtype());
    Tensor of_odd = binomial_power(squared - 1, rest);
    product = product * where(equal(squared, 0), of_even, of_odd);
  }
  // The powers of 1 and -1 depend on the lowest bit alone, so they hold for either sign.
  Tensor inverse = where(equal(abs(base), 1), product, 0);
  return where(less(exponent, 0), inverse, product);
}

/// The part of dy that goes to `own` in maximum(own, other). Equal operands get half each.
Tensor share_of_larger(const Tensor &own, const Tensor &other, const Tensor &dy) {
  Tensor half = dy * 0.5;
  Tensor share = where(equal(own, other), half, dy);
  return where(less(own, other), 0, share);
}

} // namespace

Tensor Identity::decompose() const { return x; }
Tensor Square::decompose() const { return x * x; }
Tensor Reciprocal::decompose() const { return 1 / x; }

Tensor Rsqrt::decompose() const { return 1 / sqrt(x); }

Tensor Sign::decompose() const {
  Tensor raised = where(greater(x, 0), 1, x);
  return is_integer(x.dtype()) && !is_signed_integer(x.dtype()) ? raised
                                                                : where(less(x, 0), -1, raised);
}

Tensor DivideNoNan::decompose() const {
  Tensor quotient = x1 / x2;
  return where(equal(x2, 0), 0, quotient);
}

Tensor SquaredDifference::decompose() const { return square(x1 - x2); }

Tensor Power::decompose() const {
  if (!is_integer(x1.dtype())) return real_power(x1, x2);
  auto fixed = match<Constant>(x2);
  int64_t exponent = fixed && fixed->value.size() == 1 ? get_element<int64_t>(fixed->value, 0) : -1;
  if (exponent < 0) return integer_power(x1, x2);
  return broadcast_to(fixed_integer_power(x1, exponent), broadcast_shapes(x1.shape(), x2.shape()));
}

Tensor Signbit::decompose() const {
  return less(bit_cast(x, x.dtype() == DType::float64 ? DType::int64 : DType::int32), 0);
}

Tensor Isnan::decompose() const { return not_equal(x, x); }
Tensor Isinf::decompose() const { return equal(abs(x), std::numeric_limits<double>::infinity()); }
Tensor Isfinite::decompose() const { return less(abs(x), std::numeric_limits<double>::infinity()); }

Tensor NotEqual::decompose() const { return logical_not(equal(x1, x2)); }
Tensor Greater::decompose() const { return less(x2, x1); }
Tensor GreaterEqual::decompose() const { return less_equal(x2, x1); }

Tensor LogicalNot::decompose() const { return equal(x, false); }
Tensor LogicalAnd::decompose() const { return where(x1, x2, false); }
Tensor LogicalXor::decompose() const { return not_equal(x1, x2); }
Tensor LogicalOr::decompose() const { return where(x1, true, x2); }
Tensor LogicalNand::decompose() const { return logical_not(logical_and(x1, x2)); }
Tensor LogicalNor::decompose() const { return logical_not(logical_or(x1, x2)); }
Tensor LogicalXnor::decompose() const { return equal(x1, x2); }

Tensor Weighted::decompose() const { return where(is_zero, 0, x * weight); }

Tensor Clip::decompose() const {
  Tensor raised = min ? maximum(x, min) : x;
  return max ? minimum(raised, max) : raised;
}

TensorType Astype::infer() const { return {dtype, x.shape()}; }

Identity::Gradients Identity::gradient(const Tensor &, const Tensor &dy) const { return {dy}; }

Negative::Gradients Negative::gradient(const Tensor &, const Tensor &dy) const { return {-dy}; }

Abs::Gradients Abs::gradient(const Tensor &, const Tensor &dy) const { return {dy * sign(x)}; }

Sqrt::Gradients Sqrt::gradient(const Tensor &y, const Tensor &dy) const {
  return {times_slope(dy, 0.5 / y)};
}

Add::Gradients Add::gradient(const Tensor &, const Tensor &dy) const { return {dy, dy}; }

Subtract::Gradients Subtract::gradient(const Tensor &, const Tensor &dy) const { return {dy, -dy}; }

Multiply::Gradients Multiply::gradient(const Tensor &, const Tensor &dy) const {
  return {dy * x2, dy * x1};
}

Divide::Gradients Divide::gradient(const Tensor &y, const Tensor &dy) const {
  Tensor inverse = 1 / x2;
  bool is_safe = std::isnormal(float_scalar(x2).value_or(0));
  return {is_safe ? dy / x2 : times_slope(dy, inverse), -times_slope(dy, y * inverse)};
}

RealPower::Gradients RealPower::gradient(const Tensor &y, const Tensor &dy) const {
  Tensor of_base = x2 * real_power(x1, x2 - 1);
  Tensor of_exponent = y * log(x1);
  return {times_slope(dy, where(equal(x2, 0), 0, of_base)),
          times_slope(dy, where(equal(x1, 0), 0, of_exponent))};
}

Minimum::Gradients Minimum::gradient(const Tensor &, const Tensor &dy) const {
  return {share_of_larger(x2, x1, dy), share_of_larger(x1, x2, dy)};
}

Maximum::Gradients Maximum::gradient(const Tensor &, const Tensor &dy) const {
  return {share_of_larger(x1, x2, dy), share_of_larger(x2, x1, dy)};
}

Where::Gradients Where::gradient(const Tensor &, const Tensor &dy) const {
  return {.x = where(condition, dy, 0), .y = where(condition, 0, dy)};
}

Weighted::Gradients Weighted::gradient(const Tensor &, const Tensor &dy) const {
  return {times_slope(dy, weight), times_slope(dy, x)};
}

Clip::Gradients Clip::gradient(const Tensor &, const Tensor &dy) const {
  // Where x equals a limit, x gets the whole gradient.
  Gradients parts{dy};
  auto divert = [&](const Tensor &is_limited) {
    Tensor all = std::exchange(parts.x, where(is_limited, 0, parts.x));
    return where(is_limited, all, 0);
  };
  if (max) parts.max = divert(less(max, min ? maximum(x, min) : x));
  if (min) parts.min = divert(less(x, min));
  return parts;
}

Astype::Gradients Astype::gradient(const Tensor &, const Tensor &dy) const {
  return {astype(dy, x.dtype())};
}

} // namespace sartor::ops
