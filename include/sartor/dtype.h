// Element types and their properties.
#pragma once

#include "sartor/error.h"

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace sartor {

/// An element type. The numbers are fixed, and are those of ONNX where it has the type. An element
/// of fewer than eight bits lies in the low bits of a byte of its own, and an int48 in an int64.
enum class DType : uint8_t {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  complex64 = 14,
  bfloat16 = 16,
  float8_e4m3fn = 17,
  float8_e4m3fnuz = 18,
  float8_e5m2 = 19,
  float8_e5m2fnuz = 20,
  uint4 = 21,
  int4 = 22,
  float4_e2m1fn = 23,
  float8_e8m0fnu = 24,
  uint2 = 25,
  int2 = 26,
  float6_e2m3fn = 27,
  float6_e3m2fn = 28,
  int48 = 128,
};

/// The name that NumPy or ml_dtypes has for the type, such as "float32" or "bool".
SARTOR_API std::string_view dtype_name(DType dtype);
SARTOR_API DType parse_dtype(std::string_view name);
/// Bytes per element.
SARTOR_API int64_t dtype_size(DType dtype);
/// How many of an element's bits hold its value; 8 for a bool.
SARTOR_API int dtype_bits(DType dtype);
/// A real floating-point type of any width.
SARTOR_API bool is_float(DType dtype);
SARTOR_API bool is_signed_integer(DType dtype);
SARTOR_API bool is_integer(DType dtype);
SARTOR_API bool is_complex(DType dtype);
/// Whether the type may be cast, moved and quantised, but has no arithmetic: int48, floats of up to
/// eight bits, and integers of fewer than eight.
SARTOR_API bool is_storage(DType dtype);

/// The element type that holds a C++ `T`.
template <typename T>
  requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
constexpr DType dtype_of() {
  constexpr bool is_signed = std::is_signed_v<T>;
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return DType::boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::float32 : DType::float64;
  if (sizeof(T) == 1) return is_signed ? DType::int8 : DType::uint8;
  if (sizeof(T) == 2) return is_signed ? DType::int16 : DType::uint16;
  if (sizeof(T) == 4) return is_signed ? DType::int32 : DType::uint32;
  return is_signed ? DType::int64 : DType::uint64;
}

} // namespace sartor
