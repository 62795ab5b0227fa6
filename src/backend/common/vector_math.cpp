// Decimal coefficients are minimax fits, by Lawson's reweighted least squares.
#include "backend/common/vector_math.h"

#include "backend/common/series_math.h"
#include "support/dtype/element.h"

#include <bit>
#include <numbers>
#include <ranges>

namespace sartor::codegen {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
// Adding this rounds a float32 to an integer, and leaves that in the lowest bits.
constexpr double rounder = 0x1.8p23;
// The same for a float64.
constexpr double wide_rounder = 0x1.8p52;

Value call_outside(std::string_view name, const Values &arguments) {
  return arguments[0].code->call_outside(name, arguments);
}

Value clamped(const Value &x, double limit) { return min(limit, max(-limit, x)); }

/// `scale` * exp(x - n ln 2), where n is the integer nearest to x / ln 2.
Value exp_of_remainder(const Value &x, const Value &n, double scale) {
  constexpr double ln2_high = static_cast<float>(std::numbers::ln2);
  std::array coefficients{1.0,          1.0,           0.499999934,  0.166665206,
                          0.0416683879, 0.00836871545, 0.00138146021};
  for (double &coefficient : coefficients) coefficient *= scale;
  return polynomial(fma(n, ln2_high - std::numbers::ln2, fma(n, -ln2_high, x)), coefficients);
}

/// mantissa * 2^exponent, with the mantissa within a factor of sqrt(2) of 1.
struct Factored {
  Value mantissa, exponent;
};

/// For a positive, finite x.
Factored factored(const Value &x) {
  // A subnormal's bits are its value times 2^149. Converting them avoids slow subnormal arithmetic.
  Value is_subnormal = x < std::numeric_limits<float>::min();
  Value bits = bits_of(select(is_subnormal, convert(bits_of(x), DType::float32), x));
  Value exponent = (bits - std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2)) >> 23;
  Value mantissa = bit_cast(bits - (exponent << 23), DType::float32);
  return {mantissa, convert(select(is_subnormal, exponent - 149, exponent), DType::float32)};
}

/// log2 of a non-negative float32, as a float64 with a relative error of at most 2e-12.
Value wide_log2(const Value &x) {
  auto [mantissa, exponent] = factored(x);
  Value wide = convert(mantissa, DType::float64);
  Value below = wide - 1;
  Value s = below / (wide + 1);
  Value half_log =
      s * polynomial(s * s, {1, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13});
  return fma(half_log, 2 * std::numbers::log2e,
             convert(with_log_limits(x, exponent), DType::float64));
}

/// 2^x of a float64, as a float32.
Value narrowed_exp2(const Value &x) {
  Value limited = clamped(x, 200);
  Value shifted = limited + wide_rounder;
  Value r = (limited - (shifted - wide_rounder)) * std::numbers::ln2;
  Value mantissa = polynomial(r, {1, 1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720,
                                  1.0 / 5040, 1.0 / 40320, 1.0 / 362880});
  Value scale = bit_cast((bit_cast(shifted, DType::int64) + 1023) << 52, DType::float64);
  return convert(mantissa * scale, DType::float32);
}

Value wide_turned_sine(const Value &magnitude, int quarters) {
  Value shifted = fma(magnitude, 2 * std::numbers::inv_pi, wide_rounder);
  Value n = shifted - wide_rounder;
  Value r = magnitude;
  for (double part_of_quarter :
       {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110})
    r = fma(n, -part_of_quarter, r);
  return sine_in_quadrant(r, bits_of(shifted) + quarters);
}

/// sin(magnitude + quarters * pi / 2), with Cody-Waite range reduction.
Value turned_sine(const Value &magnitude, int quarters) {
  if (magnitude.dtype == DType::float64) return wide_turned_sine(magnitude, quarters);
  Value shifted = fma(magnitude, 2 * std::numbers::inv_pi, rounder);
  Value n = shifted - rounder;
  Value r = magnitude;
  for (double part_of_quarter : {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50})
    r = fma(n, -part_of_quarter, r);
  Value square = r * r;
  Value odd = polynomial(square, {-0.166666353, 0.00833112117, -0.000193941497});
  Value sine = fma(r * square, odd, r);
  Value cosine =
      polynomial(square, {1, -0.499999989, 0.0416665441, -0.00138846794, 2.42254207e-05});
  Value quadrant = bits_of(shifted) + quarters;
  return flip_sign(select(equal_to(quadrant & 1, 0), sine, cosine), (quadrant & 2) << 30);
}

/// Replaces `result` with the C library's for angles too large for the three-part range reduction.
Value unless_far(const Value &x, const Value &result, std::string_view outside) {
  Value is_far = 0x1p20 < apply(Builtin::abs, x);
  return x.code->branch(
      x.code->any_lane(is_far),
      [&] { return Values{select(is_far, call_outside(outside, {x}), result)}; },
      [&] { return Values{result}; })[0];
}

} // namespace

Value polynomial(const Value &x, std::span<const double> coefficients) {
  Value total;
  for (double coefficient : coefficients | std::views::reverse)
    total = total ? x.code->lockstep_barrier(fma(total, x, coefficient))
                  : x.code->number(coefficient, x.dtype, x.lanes);
  return total;
}

Value bits_of(const Value &x) {
  return bit_cast(x, x.dtype == DType::float64 ? DType::int64 : DType::int32);
}

Value sign_bit_of(const Value &x) {
  return bits_of(x) & (x.dtype == DType::float64 ? INT64_MIN : INT32_MIN);
}

Value flip_sign(const Value &x, const Value &sign_bit) {
  return bit_cast(bits_of(x) + sign_bit, x.dtype);
}

Value with_log_limits(const Value &x, const Value &logarithm) {
  // A GPU's comparison may flush a subnormal to 0.
  Value is_zero = equal_to(x.code->is_for_gpu ? bits_of(x) << 1 : x, 0);
  Value from_zero = select(is_zero, -infinity, select(x < infinity, logarithm, x));
  return select(x < 0, not_a_number, from_zero);
}

Value vector_exp(const Value &x) {
  if (x.dtype == DType::float64) return series_exp(x);
  Value shifted = fma(x, std::numbers::log2e, rounder);
  Value mantissa = exp_of_remainder(x, shifted - rounder, 1);
  // The scaling works on the bits: arithmetic that gives a subnormal costs Intel CPUs 150 cycles,
  // and a GPU may flush its result.
  Value exponent = bits_of(shifted) << 23;
  Value bits = bits_of(mantissa) + exponent;
  auto with_limits = [&] {
    // A subnormal's bits are its value times 2^149. Adding 2^23 rounds that to an integer.
    Value subnormal_bits = bits_of(bit_cast(bits + (149 << 23), DType::float32) + 0x1p23) -
                           std::bit_cast<int32_t>(0x1p23F);
    Value result = bit_cast(select(bits < 1 << 23, subnormal_bits, bits), DType::float32);
    result = select(x < min_exp_argument, 0, result);
    Value overflowed = x + infinity; // Or NaN.
    return Values{select(x <= 88.72283, result, overflowed)};
  };
  if (x.code->is_for_gpu) return with_limits()[0];
  // The limits take a third of the time, and most vectors are far from them.
  Value is_extreme = equal_to(apply(Builtin::abs, x) < 87, false);
  return x.code->branch(x.code->any_lane(is_extreme), with_limits,
                        [&] { return Values{bit_cast(bits, DType::float32)}; })[0];
}

Value vector_exp_without_underflow(const Value &x) {
  // The power is 2^(n - 1), so that it is finite for every finite result.
  constexpr double biased_rounder = rounder + 126;
  Value held = min(89, max(-86, x));
  Value shifted = fma(held, std::numbers::log2e, biased_rounder);
  Value mantissa = exp_of_remainder(held, shifted - biased_rounder, 2);
  return mantissa * bit_cast(bits_of(shifted) << 23, DType::float32);
}

Value vector_tanh(const Value &x) {
  if (x.dtype == DType::float64) return series_tanh(x);
  // In float32, tanh is 1 from 9 on. At 10 the fit exceeds 1 by 2e-6, so the final clamp gives
  // exactly 1 however the terms round: a GPU need not fuse a multiply-add.
  Value t = clamped(x, 10);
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
  Value magnitude = min(4, apply(Builtin::abs, x));
  Value root = polynomial(magnitude - 1, {0.793580197, -0.26178007, -0.040441404, 0.0186295049,
                                          0.00282506913, -0.00157073551, 0.000149878094});
  for (int i = 0; i < 2; ++i) root = root * root;
  Value far = bit_cast(fma(negated(root), root, 1), DType::int32);
  Value signed_far = bit_cast(far | (bit_cast(x, DType::int32) & INT32_MIN), DType::float32);
  return select(1 <= magnitude, signed_far, near_zero);
}

Value vector_log(const Value &x) {
  if (x.dtype == DType::float64) return series_log(x);
  auto [mantissa, exponent] = factored(x);
  Value t = mantissa - 1;
  Value curve = polynomial(t, {-0.499999883, 0.333333255, -0.250015852, 0.200019842, -0.166090432,
                               0.141816219, -0.132431, 0.129057043, -0.0762302977});
  return with_log_limits(x, fma(exponent, std::numbers::ln2, fma(t * t, curve, t)));
}

Value vector_sin(const Value &x) {
  std::string_view name = x.dtype == DType::float64 ? "sin" : "sinf";
  if (x.code->is_for_gpu) return call_outside(name, {x});
  Value of_magnitude = turned_sine(apply(Builtin::abs, x), 0);
  return unless_far(x, flip_sign(of_magnitude, sign_bit_of(x)), name);
}

Value vector_cos(const Value &x) {
  std::string_view name = x.dtype == DType::float64 ? "cos" : "cosf";
  if (x.code->is_for_gpu) return call_outside(name, {x});
  return unless_far(x, turned_sine(apply(Builtin::abs, x), 1), name);
}

Value arctan2_by(const Value &y, const Value &x, Value (*arctan)(const Value &slope)) {
  Value rise = apply(Builtin::abs, y);
  Value run = apply(Builtin::abs, x);
  Value is_steep = run < rise;
  Value smaller = select(is_steep, run, rise);
  Value slope = smaller / select(is_steep, rise, run);
  // Two infinities, or two zeros, divide to NaN.
  slope = select(equal_to(rise, run), convert(0 < run, x.dtype), slope);
  Value angle = arctan(slope);
  angle = select(is_steep, std::numbers::pi / 2 - angle, angle);
  Value mirrored = std::numbers::pi - angle;
  angle = select(bits_of(x) < 0, mirrored, angle);
  return flip_sign(angle, sign_bit_of(y));
}

Value vector_arctan2(const Value &y, const Value &x) {
  if (x.dtype == DType::float64) return call_outside("atan2", {y, x});
  return arctan2_by(y, x, [](const Value &slope) {
    Value square = slope * slope;
    Value odd = polynomial(square, {-0.333331527, 0.199937717, -0.142110445, 0.106659565,
                                    -0.0755209943, 0.0432103612, -0.0163669174, 0.0029204175});
    return fma(slope * square, odd, slope);
  });
}

Value vector_power(const Value &x, const Value &y) {
  if (x.dtype == DType::float64) return call_outside("pow", {x, y});
  Value logarithm = wide_log2(apply(Builtin::abs, x));
  return with_power_limits(x, y, narrowed_exp2(logarithm * convert(y, DType::float64)));
}

Value with_power_limits(const Value &x, const Value &y, Value result) {
  Value magnitude = apply(Builtin::abs, x);
  Value is_whole = equal_to(apply(Builtin::floor, y), y);
  Value half = y * 0.5;
  Value is_odd = is_whole & (apply(Builtin::floor, half) < half);
  result = flip_sign(result, select(is_odd, sign_bit_of(x), 0));

  Value is_one = equal_to(y, 0);
  is_one = is_one | equal_to(x, 1);
  Value is_endless = equal_to(apply(Builtin::abs, y), infinity);
  is_one = is_one | (is_endless & equal_to(x, -1));
  Value is_complex = x < 0;
  is_complex = is_complex & (magnitude < infinity);
  is_complex = is_complex & equal_to(is_whole, false);
  return select(is_one, 1, select(is_complex, not_a_number, result));
}

std::optional<Value> simple_power(const Value &x, double exponent) {
  if (x.dtype != DType::float32) return std::nullopt;
  if (std::abs(exponent) == 0.5) {
    // Unlike a root, the power of -0 is 0, and that of -infinity is infinity.
    Value root = apply(Builtin::sqrt, select(equal_to(x, -infinity), infinity, x) + 0);
    return exponent > 0 ? root : 1 / root;
  }
  constexpr double max_factors = 8;
  double factors = std::abs(exponent);
  if (!(factors >= 1 && factors <= max_factors) || factors != std::floor(factors))
    return std::nullopt;
  // In float64 the multiplications neither overflow nor accumulate rounding error.
  Value wide = x.code->is_for_gpu && exponent > 0 ? x : convert(x, DType::float64);
  Value product = wide;
  for (int i = 1; i < factors; ++i) product = product * wide;
  return convert(exponent > 0 ? product : 1 / product, DType::float32);
}

// The quotient undoes the rounding of the sum.
Value log_of_one_plus(const Value &x) {
  Value sum = x + 1;
  Value kept = sum - 1;
  return select(equal_to(kept, 0), x, vector_log(sum) * (x / kept));
}

Value log_of_exponentials(const Value &a, const Value &b) {
  Value distance = negated(apply(Builtin::abs, a - b));
  Value ratio = vector_exp(select(equal_to(a, b), 0, distance)); // Equal infinities differ by NaN.
  // The second term restores what the logarithm lost when the sum was rounded.
  Value sum = ratio + 1;
  Value logarithm = vector_log(sum);
  Value gain = logarithm + (ratio - (sum - 1)) / sum;
  return maximum_of(a, b) + gain;
}

Value maximum_of(const Value &a, const Value &b) {
  Value larger = max(b, a);
  return is_float(a.dtype) ? select(is_nan(b), b, larger) : larger;
}

Value minimum_of(const Value &a, const Value &b) {
  Value smaller = min(b, a);
  return is_float(a.dtype) ? select(is_nan(b), b, smaller) : smaller;
}

Value Accumulator::identity(Code &code, DType dtype, int lanes) const {
  Array start = identity_of(kind, dtype);
  if (is_float(dtype)) return code.number(get_element<double>(start, 0), dtype, lanes);
  return code.number(get_element<int64_t>(start, 0), dtype, lanes);
}

Value Accumulator::operator()(const Value &total, const Value &term) const {
  if (kind == ReduceKind::sum) return total + term;
  if (kind == ReduceKind::prod) return total * term;
  return kind == ReduceKind::max ? maximum_of(total, term) : minimum_of(total, term);
}

} // namespace sartor::codegen
