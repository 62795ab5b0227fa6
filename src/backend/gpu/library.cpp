// GPU implementations of the functions for which a CPU kernel calls the C library. Vulkan has none
// for float64, and its float32 ones are inaccurate. These do not rely on a fused multiply-add.
#include "backend/gpu/shader.h"

#include "backend/common/series_math.h"
#include "backend/common/vector_math.h"

#include <cmath>
#include <numbers>

namespace sartor::codegen::gpu {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Value as_word(const Value &x) { return convert(x, DType::uint64); }

/// Uses the series for erf that has no negative term, and so no cancellation.
Value error_function(const Value &x) {
  constexpr int terms = 110;
  Value t = min(6, apply(Builtin::abs, x));
  Value square = t * t;
  Value sum = x.code->loop(
      0, terms, 1, {x.code->number(1, x.dtype)}, [&](const Value &i, const Values &total) {
        return Values{fma(total[0], square / (convert(terms - i, x.dtype) + 0.5), 1)};
      })[0];
  Value area = sum * t * (2 * std::numbers::inv_sqrtpi);
  area = area * series_exp(negated(square));
  return flip_sign(select(equal_to(t, 6), 1, min(1, area)), sign_bit_of(x));
}

/// The upper 64 bits of a 128-bit product.
Value high_product(const Value &a, const Value &b) {
  constexpr int64_t low_half = 0xffffffff;
  std::array halves{a & low_half, a >> 32, b & low_half, b >> 32};
  Value middle = (halves[0] * halves[2]) >> 32;
  middle = middle + halves[1] * halves[2];
  Value other = middle & low_half;
  other = other + halves[0] * halves[3];
  Value top = halves[1] * halves[3];
  top = top + (middle >> 32);
  return top + (other >> 32);
}

/// The bits of 2 / pi, after two words of zeros.
constexpr std::array<uint64_t, 22> quarter_turns{0,
                                                 0,
                                                 0xa2f9836e4e441529,
                                                 0xfc2757d1f534ddc0,
                                                 0xdb6295993c439041,
                                                 0xfe5163abdebbc561,
                                                 0xb7246e3a424dd2e0,
                                                 0x06492eea09d1921c,
                                                 0xfe1deb1cb129a73e,
                                                 0xe88235f52ebb4484,
                                                 0xe99c7026b45f7e41,
                                                 0x3991d639835339f4,
                                                 0x9c845f8bbdf9283b,
                                                 0x1ff897ffde05980f,
                                                 0xef2f118b5a0a6d1f,
                                                 0x6d367ecf27cb09b7,
                                                 0x4f463f669e5fea2d,
                                                 0x7527bac7ebe5f17b,
                                                 0x3d0739f78a5292ea,
                                                 0x6bfb5fb11f8d5d08,
                                                 0x56033046fc7b6bab,
                                                 0xf0cfbc209af4361d};

/// Payne-Hanek range reduction, which is exact for any float. Returns |x| as a number of quarter
/// turns modulo 4, and the remaining angle.
std::pair<Value, Value> in_quarter_turns(const Value &x) {
  bool is_wide = x.dtype == DType::float64;
  FloatParts parts(x);
  // Earlier bits of 2 / pi contribute only multiples of 2 pi.
  Value first_bit = max(parts.exponent + 126, 0);
  Value first_word = first_bit >> 6, shift = as_word(first_bit & 63);
  Values words;
  for (int i = 0; i < 4; ++i) {
    Value word = x.code->number(0, DType::uint64);
    for (int first = 0; first < (is_wide ? 19 : 4); ++first)
      word = select(equal_to(first_word, first), quarter_turns[first + i], word);
    words.push_back(word);
  }
  for (int i = 0; i < 3; ++i) {
    Value kept = words[i] << shift;
    words[i] = kept | ((words[i + 1] >> 1) >> (63 - shift));
  }
  Value carried = high_product(parts.mantissa, words[2]);
  Value low = parts.mantissa * words[1] + carried;
  Value high = parts.mantissa * words[0];
  high = high + high_product(parts.mantissa, words[1]);
  high = high + as_word(low < carried);

  Value quadrant = (high + (int64_t{1} << 61)) >> 62;
  Value whole = convert(high - (quadrant << 62), DType::int64);
  whole = whole + convert(low >> 63, DType::int64);
  Value rest = convert(convert(low, DType::int64), x.dtype);
  Value angle = fma(rest, 0x1p-64, convert(whole, x.dtype)) * (0x1p-63 * std::numbers::pi);
  return {convert(quadrant, DType::int32), angle};
}

/// sin(|x| + quarters * pi / 2).
Value turned_sine(const Value &x, int quarters) {
  Value magnitude = apply(Builtin::abs, x);
  auto [turns, rest] = in_quarter_turns(x);
  Value is_near = magnitude < 0.75;
  Value quadrant = select(is_near, 0, turns) + quarters;
  Value r = select(is_near, magnitude, rest);
  Value value = sine_in_quadrant(r, quadrant);
  return select(magnitude < infinity, value, std::numeric_limits<double>::quiet_NaN());
}

Value arctangent(const Value &slope) {
  // Each step halves the angle.
  Value t = slope;
  for (int i = 0; i < 2; ++i) t = t / (apply(Builtin::sqrt, fma(t, t, 1)) + 1);
  return t * power_series(t * t, 13, [](int i) { return 4 * sign_of_term(i) / (2 * i + 1); });
}

/// A small integer exponent uses repeated squaring, so that representable results are exact.
Value power(const Value &x, const Value &y) {
  constexpr int exponent_bits = 7;
  Value magnitude = apply(Builtin::abs, x);
  Value count = convert(min(apply(Builtin::abs, y), (1 << exponent_bits) - 1), DType::int32);
  Value product = x.code->number(1, x.dtype), square = magnitude;
  for (int bit = 0; bit < exponent_bits; ++bit, square = square * square)
    product = select(equal_to(count & (1 << bit), 0), product, product * square);
  product = select(y < 0, 1 / product, product);
  Value is_whole = equal_to(convert(count, x.dtype), apply(Builtin::abs, y));
  return with_power_limits(x, y, select(is_whole, product, series_exp(series_log(magnitude) * y)));
}

/// Long division of the mantissas, which is exact.
Value modulo(const Value &x, const Value &y) {
  FloatParts dividend(x), divisor(y);
  Value modulus = max(divisor.mantissa, 1);
  Value distance = dividend.exponent - divisor.exponent;
  int step = 63 - mantissa_bits_of(x);
  Value rest = x.code->loop(
      0, distance, step, {dividend.mantissa % modulus}, [&](const Value &done, const Values &left) {
        return Values{(left[0] << as_word(min(distance - done, step))) % modulus};
      })[0];
  Value size = apply(Builtin::abs, x), limit = apply(Builtin::abs, y);
  Value result =
      flip_sign(times_power_of_two(convert(rest, x.dtype), divisor.exponent), sign_bit_of(x));
  Value is_defined = size < infinity;
  is_defined = is_defined & (0 < limit);
  return select(is_defined, select(size < limit, x, result),
                std::numeric_limits<double>::quiet_NaN());
}

} // namespace

Value Shader::call_outside(std::string_view name, const Values &arguments) {
  const Value &x = arguments[0];
  if (name == "sin" || name == "sinf") return flip_sign(turned_sine(x, 0), sign_bit_of(x));
  if (name == "cos" || name == "cosf") return turned_sine(x, 1);
  if (name == "fmod" || name == "fmodf") return modulo(x, arguments[1]);
  if (name == "erf") return error_function(x);
  if (name == "atan2") return arctan2_by(x, arguments[1], arctangent);
  if (name == "pow") return power(x, arguments[1]);
  fail("internal error: a GPU lacks the function ", name);
}

// One Newton-Raphson step. An exact quotient stays exact, even where `fma` rounds twice.
Value Shader::careful_quotient(const Value &a, const Value &b) {
  Value quotient = a / b;
  if (target.divides_exactly) return quotient;
  Value rest = fma(negated(quotient), b, a);
  Value refined = quotient + rest / b;
  Value is_usable = apply(Builtin::abs, refined) < infinity;
  return select(is_usable & (0 < apply(Builtin::abs, rest)), refined, quotient);
}

} // namespace sartor::codegen::gpu
