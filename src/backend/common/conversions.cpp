#include "backend/common/conversions.h"

#include "support/dtype/element.h"
#include "support/dtype/float_format.h"

namespace sartor::codegen {
namespace {

using Specials = FloatFormat::Specials;

// The layout of a float32.
constexpr int mantissa_bits = 23;
constexpr int exponent_bias = 127;
constexpr uint32_t sign_bit = 0x80000000;
constexpr uint32_t infinity_bits = 0x7f800000;
constexpr uint32_t nan_bits = 0x7fc00000;
constexpr uint32_t half_of_mantissa = 1U << (mantissa_bits - 1);

Value unsigned_bits(const Value &x) { return bit_cast(x, DType::uint32); }

/// Zero-extends or sign-extends the lowest `bits` bits of `x`, according to its type.
Value extended(const Value &x, int bits) {
  int spare = dtype_bits(x.dtype) - bits;
  return x << spare >> spare;
}

/// Converts a small float's bit pattern to that of a float32.
Value decode_float(const Value &code, const FloatFormat &format) {
  int dropped = mantissa_bits - format.mantissa_bits;
  if (format.bias == exponent_bias) return code << dropped;
  Value magnitude = code & (format.sign_bit() - 1);
  Value normal = (magnitude << dropped) + ((exponent_bias - format.bias) << mantissa_bits);
  Value steps = convert(convert(magnitude, DType::int32), DType::float32);
  Value subnormal = unsigned_bits(steps * std::ldexp(1.0, format.lowest_exponent()));
  Value bits = select(magnitude < 1 << format.mantissa_bits, subnormal, normal);
  if (format.specials == Specials::ieee || format.specials == Specials::top_is_nan)
    bits = select(format.largest() < magnitude, nan_bits, bits);
  if (format.specials == Specials::ieee)
    bits = select(equal_to(magnitude, format.overflow()), infinity_bits, bits);
  bits = bits | ((code << (31 - format.exponent_bits - format.mantissa_bits)) & sign_bit);
  if (format.specials != Specials::negative_zero_is_nan) return bits;
  return select(equal_to(code, format.nan()), nan_bits, bits);
}

/// Converts a float32 to a small float's bit pattern.
Value encode_float(const Value &x, const FloatFormat &format) {
  int dropped = mantissa_bits - format.mantissa_bits;
  Value size = apply(Builtin::abs, x);
  Value magnitude = unsigned_bits(size);
  // Round to nearest even: add just under a half, plus the last kept bit to break ties.
  int below_half = (1 << (dropped - 1)) - 1;
  Value rebiased = magnitude + (below_half - ((exponent_bias - format.bias) << mantissa_bits));
  Value code = (rebiased + ((magnitude >> dropped) & 1)) >> dropped;
  if (format.bias != exponent_bias) {
    // Adding a magic number whose ULP is the smallest subnormal does the rounding.
    Value magic =
        x.code->number(std::ldexp(1.0, format.lowest_exponent() + mantissa_bits), DType::float32);
    Value subnormal = unsigned_bits(size + magic);
    subnormal = subnormal - unsigned_bits(magic);
    Value normal = min(code, format.overflow());
    code = select(size < std::ldexp(1.0, 1 - format.bias), subnormal, normal);
  }
  Value sign = (unsigned_bits(x) >> 31) << (format.exponent_bits + format.mantissa_bits);
  Value is_missing = is_nan(x);
  if (format.specials == Specials::none)
    return select(is_missing, format.nan() - sign, code + sign);
  code = select(is_missing, format.nan(), code);
  if (format.specials == Specials::negative_zero_is_nan) sign = select(equal_to(code, 0), 0, sign);
  return code | sign;
}

Value decode_power_of_two(const Value &code) {
  Value bits = max(code << mantissa_bits, half_of_mantissa);
  return select(equal_to(code, e8m0_nan), nan_bits, bits);
}

Value encode_power_of_two(const Value &x) {
  Value bits = unsigned_bits(x);
  Value nearest = min((bits + half_of_mantissa) >> mantissa_bits, e8m0_nan);
  // The smallest e8m0 value is subnormal in float32, which moves the midpoint above it.
  Value code = select(bits < half_of_mantissa * 3 / 2, 0, nearest);
  return select(0 < x, code, e8m0_nan);
}

// Rounding to odd truncates, and sets the last kept bit if any dropped bit was set. This avoids
// double rounding: a second rounding, to at least two bits fewer, gives the correctly rounded
// result.

Value float64_rounded_to_odd(const Value &x) {
  if (is_float(x.dtype) || dtype_bits(x.dtype) < 64) return convert(x, DType::float64);
  constexpr int64_t lost = 0x7ff;
  Value sticky = (x | ((x & lost) + lost)) & ~lost;
  Value nearest = convert(x, DType::float64);
  Value is_exact = apply(Builtin::abs, nearest) < 0x1p53;
  return select(is_exact, nearest, convert(sticky, DType::float64));
}

Value float32_rounded_to_odd(const Value &x) {
  if (x.dtype == DType::float32 || dtype_bits(x.dtype) <= 16) return convert(x, DType::float32);
  Value wide = float64_rounded_to_odd(x);
  Value nearest = convert(wide, DType::float32);
  Value wanted = apply(Builtin::abs, wide);
  Value got = apply(Builtin::abs, convert(nearest, DType::float64));
  Value went_up = wanted < got;
  Value is_inexact = went_up | (got < wanted);
  Value truncated = unsigned_bits(nearest);
  truncated = truncated - convert(went_up, DType::uint32);
  return bit_cast(truncated | convert(is_inexact, DType::uint32), DType::float32);
}

Value encode_integer(const Value &x, DType dtype) {
  Value whole = convert(x, computed_type(dtype));
  if (is_float(x.dtype)) {
    ValueRange range = value_range(dtype);
    whole = min(whole, static_cast<int64_t>(range.highest));
    whole = max(whole, static_cast<int64_t>(range.lowest));
  }
  int bits = dtype_bits(dtype);
  return bit_cast(dtype == DType::int48 ? extended(whole, bits) : whole & ((1 << bits) - 1), dtype);
}

} // namespace

Value decode(const Value &x) {
  if (x.dtype == DType::float16) return from_float16(x);
  if (is_integer(x.dtype))
    return extended(bit_cast(x, computed_type(x.dtype)), dtype_bits(x.dtype));
  Value code = convert(bit_cast(x, code_type(x.dtype)), DType::uint32);
  return bit_cast(x.dtype == DType::float8_e8m0fnu ? decode_power_of_two(code)
                                                   : decode_float(code, float_format(x.dtype)),
                  DType::float32);
}

Value encode(const Value &x, DType dtype) {
  if (is_integer(dtype)) return encode_integer(x, dtype);
  Value single = float32_rounded_to_odd(x);
  if (dtype == DType::float16) return to_float16(single);
  Value code = dtype == DType::float8_e8m0fnu ? encode_power_of_two(single)
                                              : encode_float(single, float_format(dtype));
  return bit_cast(convert(code, code_type(dtype)), dtype);
}

} // namespace sartor::codegen
