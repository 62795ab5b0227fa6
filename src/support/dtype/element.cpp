#include "support/dtype/element.h"

#include "support/dtype/float_format.h"

#include <bit>

namespace sartor {
namespace {

uint64_t wrapped_code(uint64_t value, DType dtype) {
  int spare = 64 - dtype_bits(dtype);
  if (dtype == DType::int48) return static_cast<int64_t>(value << spare) >> spare;
  return value << spare >> spare;
}

/// Round-to-odd: if `value` has more bits than a double holds, the lowest kept bit records whether
/// any were lost. That avoids double rounding in a later conversion.
double rounded_to_odd(uint64_t value) {
  constexpr uint64_t lost = 0x7ff;
  if (value >> 53 != 0 && (value & lost) != 0) value = (value & ~lost) | (lost + 1);
  return static_cast<double>(value);
}

/// float32 to float16, which every block's scale of a quantised model goes through. In float16's
/// normal range, that takes only integer arithmetic.
void narrow_to_float16(const Array &from, const Array &to) {
  constexpr uint32_t smallest = 0x38800000, largest = 0x477fe000, rebias = (127 - 15) << 23;
  const std::byte *source = from.bytes();
  auto *target = reinterpret_cast<uint16_t *>(to.bytes());
  for (int64_t i = 0, size = to.size(); i < size; ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, source + i * sizeof(bits), sizeof(bits));
    uint32_t magnitude = bits & INT32_MAX;
    uint32_t nearest_even = (magnitude - rebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
    target[i] = smallest <= magnitude && magnitude <= largest
                    ? nearest_even | (bits >> 31 << 15)
                    : encode_float(std::bit_cast<float>(bits), DType::float16);
  }
}

template <typename T>
void convert_each(const Array &from, const Array &to) {
  for (int64_t i = 0; i < from.size(); ++i) set_element(to, i, get_element<T>(from, i));
}

template <typename Code, typename Entry>
void look_up_each(const Array &codes, const Array &table, const Array &to) {
  const std::byte *source = codes.bytes();
  const auto *entries = reinterpret_cast<const Entry *>(table.bytes());
  auto *target = reinterpret_cast<Entry *>(to.bytes());
  for (int64_t i = 0, size = to.size(); i < size; ++i) {
    Code code = 0;
    std::memcpy(&code, source + i * sizeof(code), sizeof(code));
    target[i] = entries[code];
  }
}

/// What each bit pattern of `from` converts to.
Array conversion_table(DType from, DType to) {
  Array codes = Array::empty(from, {int64_t{1} << 8 * dtype_size(from)});
  for (int64_t code = 0; code < codes.size(); ++code) set_code(codes, code, code);
  return converted(codes, to);
}

/// Weights are widened to float32 in many chunks, so those tables are made once.
template <DType Half>
const Array &widening_table() {
  static const Array table = conversion_table(Half, DType::float32);
  return table;
}

/// Converts through a lookup table of all bit patterns, so a large weight converts at memory speed.
template <typename Code>
void convert_by_table(const Array &from, const Array &to) {
  bool widens = is_half_float(from.dtype()) && to.dtype() == DType::float32;
  Array table = !widens                          ? conversion_table(from.dtype(), to.dtype())
                : from.dtype() == DType::float16 ? widening_table<DType::float16>()
                                                 : widening_table<DType::bfloat16>();
  with_element_type(code_type(to.dtype()),
                    [&]<typename Entry>(Entry) { look_up_each<Code, Entry>(from, table, to); });
}

} // namespace

ValueRange value_range(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  if (is_integer(dtype)) {
    double count = std::ldexp(1.0, dtype_bits(dtype));
    double lowest = is_signed_integer(dtype) ? -count / 2 : 0;
    return {lowest, lowest + count - 1};
  }
  if (dtype == DType::float8_e8m0fnu)
    return {decode_float(0, dtype), decode_float(e8m0_nan - 1, dtype)};
  double highest = dtype == DType::float64   ? std::numeric_limits<double>::max()
                   : dtype == DType::float32 ? std::numeric_limits<float>::max()
                                             : decode_float(float_format(dtype).largest(), dtype);
  return {-highest, highest};
}

uint64_t get_code(const ArrayView &array, int64_t index) {
  int64_t size = dtype_size(array.dtype());
  uint64_t code = 0;
  std::memcpy(&code, array.bytes() + index * size, size);
  return code;
}

void set_code(const ArrayView &array, int64_t index, uint64_t code) {
  int64_t size = dtype_size(array.dtype());
  std::memcpy(array.bytes() + index * size, &code, size);
}

double decode_element(uint64_t code, DType dtype) {
  if (is_complex(dtype)) return std::bit_cast<float>(static_cast<uint32_t>(code));
  if (is_float(dtype)) return decode_float(code, dtype);
  int spare = 64 - dtype_bits(dtype);
  return is_signed_integer(dtype)
             ? static_cast<double>(static_cast<int64_t>(code << spare) >> spare)
             : static_cast<double>(code << spare >> spare);
}

uint64_t encode_element(double value, DType dtype) {
  if (is_complex(dtype)) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (is_float(dtype)) return encode_float(value, dtype);
  auto [lowest, highest] = value_range(dtype);
  return wrapped_code(convert_element<int64_t>(std::clamp(value, lowest, highest)), dtype);
}

uint64_t encode_element(uint64_t value, DType dtype) {
  return is_integer(dtype) ? wrapped_code(value, dtype)
                           : encode_element(rounded_to_odd(value), dtype);
}

uint64_t encode_element(int64_t value, DType dtype) {
  auto bits = static_cast<uint64_t>(value);
  return is_integer(dtype) || value >= 0 ? encode_element(bits, dtype)
                                         : encode_element(-rounded_to_odd(0 - bits), dtype);
}

Array reinterpreted(const Array &array, DType dtype) {
  return Array::view(dtype, array.shape(), array.bytes(), std::make_shared<Array>(array));
}

Array converted(const Array &array, DType dtype) {
  Array result = Array::empty(dtype, array.shape());
  int64_t size = dtype_size(array.dtype());
  if (size <= 2 && array.size() > int64_t{2} << 8 * size)
    (size == 1 ? convert_by_table<uint8_t> : convert_by_table<uint16_t>)(array, result);
  else if (array.dtype() == DType::float32 && dtype == DType::float16)
    narrow_to_float16(array, result);
  else if (is_float(array.dtype()))
    convert_each<double>(array, result);
  else if (is_signed_integer(array.dtype()))
    convert_each<int64_t>(array, result);
  else
    convert_each<uint64_t>(array, result);
  return result;
}

} // namespace sartor
