#include "backend/common/series_math.h"

#include "backend/common/vector_math.h"

#include <bit>
#include <numbers>

namespace sartor::codegen {
namespace {

// `ln2_high` has 32 significant bits, so that its product with an exponent is exact.
constexpr double ln2_high = 0x1.62e42feep-1, ln2_low = 0x1.a39ef35793c76p-33;

int exponent_bias_of(const Value &x) { return x.dtype == DType::float64 ? 1023 : 127; }
double factorial(int n) { return n == 0 ? 1 : n * factorial(n - 1); }

} // namespace

Value power_series(const Value &x, int terms, const std::function<double(int)> &coefficient) {
  std::vector<double> coefficients;
  coefficients.reserve(terms);
  for (int i = 0; i < terms; ++i) coefficients.push_back(coefficient(i));
  return polynomial(x, coefficients);
}

Value times_power_of_two(const Value &x, const Value &exponent) {
  auto power = [&](const Value &part) {
    return bit_cast(convert(part + exponent_bias_of(x), bits_of(x).dtype) << mantissa_bits_of(x),
                    x.dtype);
  };
  Value half = exponent >> 1;
  Value partly = x * power(half);
  return partly * power(exponent - half);
}

FloatParts::FloatParts(const Value &x) {
  Value bits = convert(bits_of(apply(Builtin::abs, x)), DType::uint64);
  Value field = convert(bits >> mantissa_bits_of(x), DType::int32);
  int64_t hidden = int64_t{1} << mantissa_bits_of(x);
  mantissa = select(equal_to(field, 0), bits, (bits & (hidden - 1)) | hidden);
  exponent = max(field, 1) - (exponent_bias_of(x) + mantissa_bits_of(x));
}

Value series_exp(const Value &x) {
  Value limited = min(800, max(-800, x));
  Value n = apply(Builtin::rint, limited * std::numbers::log2e);
  Value r = limited - n * ln2_high;
  r = r - n * ln2_low;
  return times_power_of_two(power_series(r, 15, [](int i) { return 1 / factorial(i); }),
                            convert(n, DType::int32));
}

Value series_log(const Value &x) {
  // A subnormal's integer mantissa converts to a normal float.
  FloatParts parts(x);
  Value bits = bits_of(convert(parts.mantissa, x.dtype));
  Value shift = (bits - std::bit_cast<int64_t>(std::numbers::sqrt2 / 2)) >> 52;
  Value mantissa = bit_cast(bits - (shift << 52), x.dtype);
  Value exponent = convert(convert(shift, DType::int32) + parts.exponent, x.dtype);
  Value s = mantissa - 1;
  s = s / (mantissa + 1);
  Value small =
      fma(s, power_series(s * s, 12, [](int i) { return 2.0 / (2 * i + 1); }), exponent * ln2_low);
  return with_log_limits(x, fma(exponent, ln2_high, small));
}

Value series_tanh(const Value &x) {
  Value twice = min(50, apply(Builtin::abs, x) * 2);
  Value near = twice * power_series(twice, 20, [](int i) { return 1 / factorial(i + 1); });
  Value growth = select(twice < 1, near, series_exp(twice) - 1);
  return flip_sign(growth / (growth + 2), sign_bit_of(x));
}

Value sine_in_quadrant(const Value &r, const Value &quadrant) {
  Value square = r * r;
  int terms = r.dtype == DType::float64 ? 9 : 5;
  Value odd = power_series(square, terms - 1,
                           [](int i) { return -sign_of_term(i) / factorial(2 * i + 3); });
  Value sine = fma(r * square, odd, r);
  Value cosine =
      power_series(square, terms + 1, [](int i) { return sign_of_term(i) / factorial(2 * i); });
  Value value = select(equal_to(quadrant & 1, 0), sine, cosine);
  return select(equal_to(quadrant & 2, 0), value, negated(value));
}

} // namespace sartor::codegen
