// float32 stays in vector registers. float64 calls the C library, lane by lane.
#pragma once

#include "cpu/code.h"

namespace sartor::cpu {

/// Within a relative 2.4e-7. A result below the normal range is 0.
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

/// NaN where either is.
Value maximum_of(const Value &a, const Value &b);
Value minimum_of(const Value &a, const Value &b);

/// A "sum", "prod", "max" or "min".
struct Accumulator {
  std::string kind;

  Value identity(Code &code, DType dtype, int lanes) const;
  Value operator()(const Value &total, const Value &term) const;
};

} // namespace sartor::cpu
