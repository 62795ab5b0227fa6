// An operand of an integer contraction: 8-bit values, less their zero point.
#pragma once

#include "graph/rewrite.h"
#include "passes/canonicalize/constants.h"
#include "passes/quantized/constant_matrix.h"

namespace sartor {

constexpr int64_t byte_range = 255;

inline bool is_byte(DType dtype) { return dtype == DType::int8 || dtype == DType::uint8; }
inline int64_t lowest_of(DType dtype) { return static_cast<int64_t>(value_range(dtype).lowest); }
/// The value of a constant with one element.
std::optional<double> single_value(const Tensor &x);

/// Quantised values minus an optional zero point, which broadcasts to them. The difference is at
/// most 255 in magnitude.
struct Centred {
  static std::optional<Centred> of(const Tensor &quantized, const Tensor &zero);
  /// Matches an int32 tensor that is computed as such a difference, or is a constant in its range.
  static std::optional<Centred> behind(const Tensor &x);

  bool has_one_zero() const { return !zero || element_count(zero.shape()) == 1; }
  bool has_fixed_zero() const { return !zero || is_constant(zero); }
  /// Applies the views to the values and to the zero point.
  Centred seen_through(const Viewed &views) const;
  /// The same difference, with the values and the zero point shifted to int8 or uint8.
  Centred in_bytes(DType bytes) const;
  Tensor as(DType dtype) const;

  Tensor quantized, zero;
};

/// `x` plus `shift`, converted between int8 and uint8.
Tensor shifted(const Tensor &x, int64_t shift, DType dtype);

} // namespace sartor
