// The coefficients are minimax fits, by Lawson's reweighted least squares.
#include "cpu/vector_math.h"

#include "base/element.h"

#include <numbers>
#include <ranges>

namespace sartor::cpu {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

using Coefficients = std::initializer_list<double>;

/// The coefficients go from the constant term up.
Value polynomial(const Value &x, Coefficients coefficients) {
  Value total;
  for (double coefficient : coefficients | std::views::reverse)
    total = total ? fma(total, x, coefficient) : x.code->number(coefficient, x.dtype, x.lanes);
  return total;
}

Value clamped(const Value &x, double limit) { return lesser(limit, greater_of(-limit, x)); }

} // namespace

Value vector_exp(const Value &x) {
  if (x.dtype == DType::float64) return call_outside("exp", {x});
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds to an integer, and leaves it in the lowest bits.
  constexpr double rounder = 0x1.8p23;
  constexpr double ln2_high = static_cast<float>(std::numbers::ln2);
  Value shifted = fma(x, std::numbers::log2e, rounder);
  Value n = shifted - rounder;
  Value r = fma(n, ln2_high - std::numbers::ln2, fma(n, -ln2_high, x));
  Value mantissa =
      polynomial(r, {1, 1, 0.499999934, 0.166665206, 0.0416683879, 0.00836871545, 0.00138146021});
  // Scaling in the exponent's bits never computes a subnormal, which costs Intel CPUs 150 cycles.
  Value exponent = bit_cast(shifted, DType::int32) << 23;
  Value result = bit_cast(bit_cast(mantissa, DType::int32) + exponent, DType::float32);
  result = choose(x < -87.33654, 0, result);
  Value overflowed = x + infinity; // Or NaN.
  return choose(x <= 88.72283, result, overflowed);
}

Value vector_tanh(const Value &x) {
  if (x.dtype == DType::float64) return call_outside("tanh", {x});
  Value t = clamped(x, 9); // From there on it is 1, to float32.
  Value square = t * t;
  Value numerator =
      t * polynomial(square, {1, 0.133839785, 0.00349899397, 2.066123e-05, 1.34197809e-08});
  return clamped(numerator / polynomial(square, {1, 0.467172999, 0.0258901983, 0.000329103502,
                                                 7.80471169e-07}),
                 1);
}

Value vector_erf(const Value &x) {
  if (x.dtype == DType::float64) return call_outside("erf", {x});
  Value near_zero = x * polynomial(x * x, {1.12837917, -0.376126258, 0.112835851, -0.0268538108,
                                           0.00518832545, -0.000801017277, 7.85378817e-05});
  // From 1 on, the fit is to the eighth root of 1 - erf, which keeps the tail of GELU accurate.
  Value magnitude = lesser(4, apply(Builtin::abs, x));
  Value root = polynomial(magnitude - 1, {0.793580197, -0.26178007, -0.040441404, 0.0186295049,
                                          0.00282506913, -0.00157073551, 0.000149878094});
  for (int i = 0; i < 2; ++i) root = root * root;
  Value far = bit_cast(fma(negated(root), root, 1), DType::int32);
  Value signed_far = bit_cast(far | (bit_cast(x, DType::int32) & INT32_MIN), DType::float32);
  return choose(1 <= magnitude, signed_far, near_zero);
}

Value maximum_of(const Value &a, const Value &b) {
  Value larger = greater_of(b, a);
  return is_float(a.dtype) ? choose(is_nan(b), b, larger) : larger;
}

Value minimum_of(const Value &a, const Value &b) {
  Value smaller = lesser(b, a);
  return is_float(a.dtype) ? choose(is_nan(b), b, smaller) : smaller;
}

Value Accumulator::identity(Code &code, DType dtype, int lanes) const {
  double start = kind == "sum" ? 0 : kind == "prod" ? 1 : kind == "max" ? -infinity : infinity;
  if (is_float(dtype)) return code.number(start, dtype, lanes);
  return code.number(get_element<int64_t>(scalar_array(dtype, start), 0), dtype, lanes);
}

Value Accumulator::operator()(const Value &total, const Value &term) const {
  if (kind == "sum") return total + term;
  if (kind == "prod") return total * term;
  return kind == "max" ? maximum_of(total, term) : minimum_of(total, term);
}

} // namespace sartor::cpu
