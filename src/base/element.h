// Reads and writes single elements of any type.
#pragma once

#include "sartor/array.h"

#include <cmath>
#include <cstring>
#include <limits>

namespace sartor {

std::span<const DType> all_dtypes();

/// Calls `action` with a zero of the C++ type that holds `dtype`.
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
  }
  throw Error("unknown element type number " + std::to_string(static_cast<int>(dtype)));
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

/// Reads with memcpy, since the weights in a mapped model file are not aligned.
template <typename T>
T get_element(const Array &array, int64_t index) {
  return with_element_type(array.dtype(), [&]<typename Stored>(Stored) {
    std::conditional_t<std::is_same_v<Stored, bool>, uint8_t, Stored> stored;
    std::memcpy(&stored, array.bytes() + index * sizeof(stored), sizeof(stored));
    return convert_element<T>(static_cast<Stored>(stored));
  });
}

template <typename T>
void set_element(const Array &array, int64_t index, T value) {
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

} // namespace sartor
