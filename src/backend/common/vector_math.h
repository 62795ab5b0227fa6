// float32 stays in vector registers. float64 calls the C library, lane by lane.
#pragma once

#include "backend/common/code.h"

#include <span>

namespace sartor::codegen {

/// Below this, exp rounds to 0 in float32.
constexpr double min_exp_argument = -104;

/// Within a relative 2.4e-7, or for a subnormal result, within one unit in the last place more.
Value vector_exp(const Value &x);
/// Within a relative 4e-7 and 2e-7. Both reach exactly -1 and 1.
Value vector_tanh(const Value &x);
Value vector_erf(const Value &x);
/// Within a relative 2.4e-7, and with the C library's results for zeros, infinities and NaN.
Value vector_log(const Value &x);
Value vector_sin(const Value &x);
Value vector_cos(const Value &x);
Value vector_arctan2(const Value &y, const Value &x);
/// Works in float64, so a result that float32 can hold is exact.
Value vector_power(const Value &x, const Value &y);
/// The same by a root or a few products, where the exponent allows.
std::optional<Value> simple_power(const Value &x, double exponent);

// Their parts, for float32 and float64.
/// The coefficients go from the constant term up.
Value polynomial(const Value &x, std::span<const double> coefficients);
inline Value polynomial(const Value &x, std::initializer_list<double> coefficients) {
  return polynomial(x, std::span(coefficients.begin(), coefficients.end()));
}
/// As a signed integer.
Value bits_of(const Value &x);
Value sign_bit_of(const Value &x);
/// `sign_bit` has no other bit set.
Value flip_sign(const Value &x, const Value &sign_bit);
/// Mends a logarithm where x is not positive and finite.
Value with_log_limits(const Value &x, const Value &logarithm);
/// From |x| to the power y, to what the C library gives for x.
Value with_power_limits(const Value &x, const Value &y, Value result);
/// `arctan` takes a slope from 0 to 1.
Value arctan2_by(const Value &y, const Value &x, Value (*arctan)(const Value &slope));

/// log(1 + x).
Value log_of_one_plus(const Value &x);
/// log(exp(a) + exp(b)).
Value log_of_exponentials(const Value &a, const Value &b);

/// NaN where either is.
Value maximum_of(const Value &a, const Value &b);
Value minimum_of(const Value &a, const Value &b);

/// A "sum", "prod", "max" or "min".
struct Accumulator {
  std::string kind;

  Value identity(Code &code, DType dtype, int lanes) const;
  Value operator()(const Value &total, const Value &term) const;
};

} // namespace sartor::codegen
