// The floating-point types that are narrower than float32.
#pragma once

#include "sartor/dtype.h"

namespace sartor {

/// A sign bit, an exponent and a mantissa, with subnormals. This does not cover float8_e8m0fnu,
/// which is a bare exponent with float32's bias.
struct FloatFormat {
  /// How the format encodes NaN and infinity. Only `ieee` has infinities.
  enum class Specials : uint8_t {
    /// The highest exponent holds the infinities and the NaNs.
    ieee,
    /// The highest magnitude is NaN.
    top_is_nan,
    /// What would be -0 is NaN.
    negative_zero_is_nan,
    none,
  };

  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  uint32_t sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }
  /// The bit pattern of the largest finite value.
  uint32_t largest() const;
  /// The bit pattern that an overflow gives: infinity, or else NaN, or else the largest value.
  uint32_t overflow() const { return largest() + (specials == Specials::none ? 0 : 1); }
  /// The bit pattern that a positive NaN becomes; -0 if the format has no NaN, as in ml_dtypes.
  uint32_t nan() const;
  /// The exponent of the smallest subnormal.
  int lowest_exponent() const { return 1 - bias - mantissa_bits; }
};

/// Throws unless `dtype` is a float that is narrower than float32 and has a mantissa.
FloatFormat float_format(DType dtype);

constexpr int e8m0_bias = 127;
constexpr uint32_t e8m0_nan = 255;

/// The exact value of the bit pattern `code`.
double decode_float(uint32_t code, DType dtype);
/// Returns the bit pattern of the nearest value, ties to even, or `FloatFormat::overflow` with the
/// value's sign if it is too large. For float8_e8m0fnu ties round up, and a value that is not
/// positive becomes NaN.
uint32_t encode_float(double value, DType dtype);

} // namespace sartor
