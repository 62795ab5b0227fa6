#include "import/onnx/rules.h"

#include "support/dtype/element.h"
#include "support/dtype/float_format.h"

namespace sartor::onnx {
namespace {

/// As a float64 that lies between the same powers of two, and on the same side of their midpoint.
Tensor in_same_binade(const Tensor &x) {
  if (is_float(x.dtype()) || dtype_bits(x.dtype()) < 64) return astype(x, DType::float64);
  constexpr int64_t lost = 0x7ff;
  Tensor low = bitwise_and(x, lost);
  Tensor is_inexact = greater(x, int64_t{1} << 53);
  is_inexact = logical_and(is_inexact, not_equal(low, 0));
  return astype(where(is_inexact, bitwise_or(x - low, lost + 1), x), DType::float64);
}

/// Rounds by adding to the mantissa of a float64, and keeps its exponent. ONNX leaves negative
/// numbers open; they count as their magnitude.
Tensor to_power_of_two(const Tensor &x, const std::string &mode, bool saturates) {
  constexpr int mantissa_bits = 52;
  constexpr int exponent_bias = 1023;
  constexpr int64_t one = int64_t{1} << mantissa_bits;
  auto [lowest, highest] = value_range(DType::float8_e8m0fnu);
  Tensor size = abs(in_same_binade(x));
  Tensor limited = clip(size, lowest, highest);
  Tensor raised = bit_cast(limited, DType::int64) + (mode == "up"        ? one - 1
                                                     : mode == "nearest" ? one / 2
                                                                         : 0);
  Tensor code = right_shift(raised, mantissa_bits) + (e8m0_bias - exponent_bias);
  code = where(equal(limited, saturates ? limited : size), code, e8m0_nan);
  return bit_cast(astype(code, DType::uint8), DType::float8_e8m0fnu);
}

Results cast(Node &n, DType dtype) {
  Tensor x = n.input(0);
  bool saturates = n.flag("saturate", true);
  std::string mode = n.text("round_mode", "up");
  expect_choice("round_mode", mode, {"up", "down", "nearest"});
  if (dtype == DType::float8_e8m0fnu) return to_power_of_two(x, mode, saturates);
  // ONNX leaves an out-of-range float undefined, but its stored tests wrap for these types.
  if (is_float(x.dtype()) && is_integer(dtype) && dtype_bits(dtype) < 8)
    return astype(astype(x, DType::int32), dtype);
  bool is_limited = saturates && is_float(dtype) && dtype_bits(dtype) == 8;
  return is_limited && x.dtype() != DType::boolean ? saturate_cast(x, dtype) : astype(x, dtype);
}

DType target_type(Node &n) { return element_type(n.attribute<int64_t>("to")); }

} // namespace

std::vector<Rule> cast_rules() {
  return {
      {"BitCast", 26, [](Node &n) -> Results { return bit_cast(n.input(0), target_type(n)); }},
      {"Cast", 6, [](Node &n) { return cast(n, target_type(n)); }},
      {"CastLike", 15, [](Node &n) { return cast(n, n.input(1).dtype()); }},
  };
}

} // namespace sartor::onnx
