// Reads and writes single elements of any type. An `index` counts elements in row-major order, and
// is not checked. Each element takes whole bytes, even one of fewer than 8 bits.
#pragma once

#include "support/dtype/array_view.h"

#include <cmath>
#include <cstring>
#include <limits>

namespace sartor {

std::span<const DType> all_dtypes();

/// Whether C++, and so every kernel and runtime op, has arithmetic on the type.
constexpr bool is_native(DType dtype) {
  return dtype < DType::complex64 && dtype != DType::float16;
}
constexpr bool is_half_float(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16;
}
/// The type in which ops compute on `dtype`, and which holds all its values: `dtype` itself if it
/// is native or complex, float32 for a narrower float, and otherwise the next wider native integer.
DType computed_type(DType dtype);
/// The unsigned integer type of the same size, which holds an element's bit pattern (its "code").
DType code_type(DType dtype);

/// The lowest and the highest finite value of a type that is not complex. The highest of a 64-bit
/// integer type is rounded up.
struct ValueRange {
  double lowest, highest;
};
ValueRange value_range(DType dtype);

/// Calls `action` with a zero of the C++ type that holds `dtype`. Throws unless `dtype` is native.
template <typename Action>
decltype(auto) with_element_type(DType dtype, Action &&action) {
  switch (dtype) {
  case DType::float32: return action(float{});
  case DType::float64: return action(double{});
  case DType::int8: return action(int8_t{});
  case DType::int16: return action(int16_t{});
  case DType::int32: return action(int32_t{});
  case DType::int64: return action(int64_t{});
  case DType::uint8: return action(uint8_t{});
  case DType::uint16: return action(uint16_t{});
  case DType::uint32: return action(uint32_t{});
  case DType::uint64: return action(uint64_t{});
  case DType::boolean: return action(bool{});
  default: throw Error("expected a type with arithmetic, got " + std::string(dtype_name(dtype)));
  }
}

/// Converts as `astype` does: floats saturate to integers, NaN gives 0, and integers wrap.
template <typename To, typename From>
To convert_element(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value); // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
}

/// The bit pattern of an element of any type, as an unsigned integer.
uint64_t get_code(const ArrayView &array, int64_t index);
void set_code(const ArrayView &array, int64_t index, uint64_t code);

// Convert between bit patterns and values, for the types that are not native.
double decode_element(uint64_t code, DType dtype);
uint64_t encode_element(double value, DType dtype);
uint64_t encode_element(int64_t value, DType dtype);
uint64_t encode_element(uint64_t value, DType dtype);

/// Reads one element, and converts it by `convert_element`. Gives the real part of a complex
/// number. The array need not be aligned, since the weights in a mapped model file are not.
template <typename T>
T get_element(const ArrayView &array, int64_t index) {
  if (!is_native(array.dtype())) {
    double value = decode_element(get_code(array, index), array.dtype());
    return is_integer(array.dtype()) ? convert_element<T>(static_cast<int64_t>(value))
                                     : convert_element<T>(value);
  }
  return with_element_type(array.dtype(), [&]<typename Stored>(Stored) {
    std::conditional_t<std::is_same_v<Stored, bool>, uint8_t, Stored> stored;
    std::memcpy(&stored, array.bytes() + index * sizeof(stored), sizeof(stored));
    return convert_element<T>(static_cast<Stored>(stored));
  });
}

/// Converts `value` to the array's type, as `astype` does.
template <typename T>
void set_element(const ArrayView &array, int64_t index, T value) {
  using Whole = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, Whole>;
  if (!is_native(array.dtype()))
    return set_code(array, index, encode_element(convert_element<Wide>(value), array.dtype()));
  with_element_type(array.dtype(), [&]<typename Stored>(Stored) {
    auto stored = convert_element<Stored>(value);
    std::memcpy(array.bytes() + index * sizeof(stored), &stored, sizeof(stored));
  });
}

template <typename T>
std::vector<T> get_elements(const Array &array) {
  std::vector<T> elements(array.size());
  for (int64_t i = 0; i < array.size(); ++i) elements[i] = get_element<T>(array, i);
  return elements;
}

template <typename T>
Array scalar_array(DType dtype, T value) {
  Array array = Array::empty(dtype, {});
  set_element(array, 0, value);
  return array;
}

/// Shares the array's bytes, as another type. The two types must have the same size.
Array reinterpreted(const Array &array, DType dtype);
/// A copy, converted as `astype` does. Neither type may be complex.
Array converted(const Array &array, DType dtype);

} // namespace sartor
