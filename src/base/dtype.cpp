#include "sartor/dtype.h"

#include "base/element.h"
#include "base/message.h"

#include <array>

namespace sartor {

std::span<const DType> all_dtypes() {
  static constexpr std::array dtypes = {
      DType::boolean, DType::int8,   DType::int16,  DType::int32,   DType::int64,  DType::uint8,
      DType::uint16,  DType::uint32, DType::uint64, DType::float32, DType::float64};
  return dtypes;
}

std::string_view dtype_name(DType dtype) {
  switch (dtype) {
  case DType::float32: return "float32";
  case DType::float64: return "float64";
  case DType::int8: return "int8";
  case DType::int16: return "int16";
  case DType::int32: return "int32";
  case DType::int64: return "int64";
  case DType::uint8: return "uint8";
  case DType::uint16: return "uint16";
  case DType::uint32: return "uint32";
  case DType::uint64: return "uint64";
  case DType::boolean: return "bool";
  }
  return "unknown";
}

DType parse_dtype(std::string_view name) {
  for (DType dtype : all_dtypes())
    if (dtype_name(dtype) == name) return dtype;
  fail("the element type must be one of ", join(all_dtypes()), ", got ", quote(name));
}

int64_t dtype_size(DType dtype) {
  return with_element_type(dtype, [](auto zero) { return static_cast<int64_t>(sizeof(zero)); });
}

bool is_float(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }

bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::boolean; }

bool is_signed_integer(DType dtype) {
  return is_integer(dtype) &&
         with_element_type(dtype, []<typename T>(T) { return std::is_signed_v<T>; });
}

} // namespace sartor
