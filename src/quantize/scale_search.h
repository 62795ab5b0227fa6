// Finds the scale and the zero point with which a block of weights rounds best.
#pragma once

#include "sartor/dtype.h"

#include <algorithm>
#include <span>

namespace sartor::quantizer {

struct IntegerFormat {
  DType dtype;
  float lowest, highest;
  /// The levels that the search tries for the weight that is farthest from 0, or with zero points,
  /// for the distance from the lowest weight to the highest.
  float first_level, level_step;
  bool has_zero_points = false;
};
// The weight of largest magnitude maps to about -8, which has no positive counterpart in int4.
constexpr IntegerFormat int4_format{DType::int4, -8, 7, -6.8F, -0.2F};
constexpr IntegerFormat asymmetric_int4_format{DType::int4, -8, 7, 14, 0.2F, true};
constexpr IntegerFormat int8_format{DType::int8, -127, 127, 127, -0.75F};

/// Adding and subtracting this rounds a small float half to even. Unlike `std::rint`, that
/// vectorises on every x86-64 CPU.
constexpr float rounding_shift = 3 << 22;

inline float clamp_and_round(float x, float lowest, float highest) {
  return (std::min(std::max(x, lowest), highest) + rounding_shift) - rounding_shift;
}

struct BlockScale {
  float scale = 1, zero_point = 0;
};

/// Tries several scales on finite `values`, which are `stride` apart and have a positive
/// `importance` each. Each try gives a rounding and its least-squares scale, and the one with the
/// lowest weighted error wins. The result is the same on every CPU.
BlockScale search_scale(const IntegerFormat &format, const float *values, int64_t stride,
                        std::span<const float> importance);

} // namespace sartor::quantizer
