// Functions of float64 by range reduction and Taylor series, for CPUs and GPUs. They do not rely on
// a fused multiply-add.
#pragma once

#include "backend/common/code.h"

namespace sartor::codegen {

/// On a CPU, each of these three has a relative error of at most 7e-16.
Value series_exp(const Value &x);
Value series_log(const Value &x);
Value series_tanh(const Value &x);

// The rest also take float32.
/// sin(r + quadrant * pi / 2), for an integer `quadrant` and an r from -pi / 4 to pi / 4.
Value sine_in_quadrant(const Value &r, const Value &quadrant);
/// The sum of coefficient(i) * x^i for i below `terms`.
Value power_series(const Value &x, int terms, const std::function<double(int)> &coefficient);
/// (-1)^i.
inline double sign_of_term(int i) { return i % 2 == 0 ? 1 : -1; }

inline int mantissa_bits_of(const Value &x) { return x.dtype == DType::float64 ? 52 : 23; }
/// x * 2^exponent, where 2^exponent itself may be out of range.
Value times_power_of_two(const Value &x, const Value &exponent);

/// |x| = mantissa * 2^exponent, with a uint64 and an int32.
struct FloatParts {
  explicit FloatParts(const Value &x);

  Value mantissa, exponent;
};

} // namespace sartor::codegen
