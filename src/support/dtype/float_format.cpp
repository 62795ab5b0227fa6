#include "support/dtype/float_format.h"

#include "support/message.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace sartor {
namespace {

using Specials = FloatFormat::Specials;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

uint32_t encode_power_of_two(double value) {
  if (!(value > 0) || std::isinf(value)) return e8m0_nan;
  int exponent = std::ilogb(value);
  if (std::ldexp(value, -exponent) >= 1.5) ++exponent;
  return std::clamp<int>(exponent + e8m0_bias, 0, e8m0_nan);
}

uint32_t encode_magnitude(double magnitude, const FloatFormat &format) {
  if (magnitude == 0) return 0;
  if (std::isinf(magnitude)) return format.overflow();
  int last_place = std::max(std::ilogb(magnitude) - format.mantissa_bits, format.lowest_exponent());
  // The leading one of a normal number adds to the exponent, and so does a carry from rounding.
  auto steps = static_cast<uint32_t>(std::rint(std::ldexp(magnitude, -last_place)));
  uint32_t binades = last_place - format.lowest_exponent();
  return std::min((binades << format.mantissa_bits) + steps, format.overflow());
}

} // namespace

uint32_t FloatFormat::largest() const {
  if (specials == Specials::ieee) return sign_bit() - (1U << mantissa_bits) - 1;
  return sign_bit() - (specials == Specials::top_is_nan ? 2 : 1);
}

uint32_t FloatFormat::nan() const {
  if (specials == Specials::ieee) return overflow() | 1U << (mantissa_bits - 1);
  return specials == Specials::top_is_nan ? overflow() : sign_bit();
}

FloatFormat float_format(DType dtype) {
  switch (dtype) {
  case DType::float16: return {5, 10, 15, Specials::ieee};
  case DType::bfloat16: return {8, 7, 127, Specials::ieee};
  case DType::float8_e5m2: return {5, 2, 15, Specials::ieee};
  case DType::float8_e4m3fn: return {4, 3, 7, Specials::top_is_nan};
  case DType::float8_e4m3fnuz: return {4, 3, 8, Specials::negative_zero_is_nan};
  case DType::float8_e5m2fnuz: return {5, 2, 16, Specials::negative_zero_is_nan};
  case DType::float6_e2m3fn: return {2, 3, 1, Specials::none};
  case DType::float6_e3m2fn: return {3, 2, 3, Specials::none};
  case DType::float4_e2m1fn: return {2, 1, 1, Specials::none};
  default: fail("internal error: expected a narrow float with a mantissa, got ", dtype);
  }
}

double decode_float(uint32_t code, DType dtype) {
  if (dtype == DType::float8_e8m0fnu)
    return code == e8m0_nan ? not_a_number : std::ldexp(1.0, static_cast<int>(code) - e8m0_bias);
  FloatFormat format = float_format(dtype);
  if (format.specials == Specials::negative_zero_is_nan && code == format.nan())
    return not_a_number;
  uint32_t magnitude = code & (format.sign_bit() - 1);
  int binades = std::max(static_cast<int>(magnitude >> format.mantissa_bits) - 1, 0);
  double value =
      std::ldexp(magnitude - (binades << format.mantissa_bits), format.lowest_exponent() + binades);
  if (magnitude > format.largest())
    value = format.specials == Specials::ieee && magnitude == format.overflow()
                ? std::numeric_limits<double>::infinity()
                : not_a_number;
  return (code & format.sign_bit()) != 0 ? -value : value;
}

uint32_t encode_float(double value, DType dtype) {
  if (dtype == DType::float8_e8m0fnu) return encode_power_of_two(value);
  FloatFormat format = float_format(dtype);
  uint32_t code = std::isnan(value) ? format.nan() : encode_magnitude(std::abs(value), format);
  if (format.specials == Specials::negative_zero_is_nan && code % format.sign_bit() == 0)
    return code;
  return std::signbit(value) ? code ^ format.sign_bit() : code;
}

} // namespace sartor
