// Integer arithmetic on sizes. The `checked_` functions throw on overflow.
#pragma once

#include "support/message.h"

#include <cstdint>

namespace sartor {

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("the size ", a, " + ", b, " exceeds 64 bits");
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("the size ", a, " * ", b, " exceeds 64 bits");
  return product;
}

/// Rounds towards -infinity. Returns 0 for a zero divisor, since sizes are evaluated even for loops
/// that never run.
inline int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_multiply(a, -1);
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

/// For a positive `b`, on symbolic sizes, or on plain integers with `a` >= 0.
template <typename A, typename B>
auto ceil_divide(const A &a, const B &b) {
  return (a + b - 1) / b;
}

template <typename A, typename B>
auto round_up(const A &a, const B &b) {
  return ceil_divide(a, b) * b;
}

} // namespace sartor
