// Vectorised transcendental functions. float32 uses range reduction and polynomial or rational
// approximations in registers. In float64, exp, log, tanh, sin and cos use series_math.h, and the
// others go through `Code::call_outside`, lane by lane.
#pragma once

#include "backend/common/code.h"
#include "graph/reduce_kind.h"

#include <span>

namespace sartor::codegen {

/// Below this, exp rounds to 0 in float32.
constexpr double min_exp_argument = -104;

/// Relative error at most 2.4e-7, plus one ULP for a subnormal result.
Value vector_exp(const Value &x);
/// `vector_exp` of a float32, but never below 4e-38. It is cheaper, for a result that is added to a
/// far larger number.
Value vector_exp_without_underflow(const Value &x);
/// Relative error at most 4e-7 for tanh and 2e-7 for erf. Both reach exactly -1 and 1.
Value vector_tanh(const Value &x);
Value vector_erf(const Value &x);
/// These four have a relative error of at most 2.4e-7, and match the C library for zeros,
/// infinities and NaN.
Value vector_log(const Value &x);
Value vector_sin(const Value &x);
Value vector_cos(const Value &x);
Value vector_arctan2(const Value &y, const Value &x);
/// Computes in float64, so a result that float32 can represent is exact.
Value vector_power(const Value &x, const Value &y);
/// A float32 power by a square root or a few multiplications. Empty unless the exponent is 0.5 or
/// an integer from 1 to 8 in magnitude.
std::optional<Value> simple_power(const Value &x, double exponent);

// Building blocks of the functions above, for float32 and float64.
/// Horner's rule. The coefficients start with the constant term.
Value polynomial(const Value &x, std::span<const double> coefficients);
inline Value polynomial(const Value &x, std::initializer_list<double> coefficients) {
  return polynomial(x, std::span(coefficients.begin(), coefficients.end()));
}
/// The bits of a float, as a signed integer.
Value bits_of(const Value &x);
/// Those bits, with all but the sign bit cleared.
Value sign_bit_of(const Value &x);
/// Negates `x` where `sign_bit` is set. `sign_bit` must have no other bit set.
Value flip_sign(const Value &x, const Value &sign_bit);
/// Returns `logarithm` where `x` is positive and finite, and elsewhere what the C library's log(x)
/// gives: -infinity, infinity or NaN.
Value with_log_limits(const Value &x, const Value &logarithm);
/// Given `result` = |x|^y, applies the sign and the special cases of the C library's pow(x, y).
Value with_power_limits(const Value &x, const Value &y, Value result);
/// atan2 in terms of `arctan`, which only needs to handle slopes from 0 to 1.
Value arctan2_by(const Value &y, const Value &x, Value (*arctan)(const Value &slope));

/// log(1 + x).
Value log_of_one_plus(const Value &x);
/// log(exp(a) + exp(b)).
Value log_of_exponentials(const Value &a, const Value &b);

/// Unlike `max` and `min`, these return NaN if either operand is NaN.
Value maximum_of(const Value &a, const Value &b);
Value minimum_of(const Value &a, const Value &b);

/// The identity and the combining op of a reduction. `kind` is sum, prod, max or min.
struct Accumulator {
  ReduceKind kind;

  Value identity(Code &code, DType dtype, int lanes) const;
  Value operator()(const Value &total, const Value &term) const;
};

} // namespace sartor::codegen
