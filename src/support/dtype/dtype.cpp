#include "sartor/dtype.h"

#include "support/dtype/element.h"
#include "support/message.h"

#include <array>
#include <bit>

namespace sartor {
namespace {

enum class Family : uint8_t { boolean, signed_integer, unsigned_integer, real, complex };

struct Facts {
  DType dtype;
  std::string_view name;
  Family kind;
  int bits;
};

constexpr Facts known_types[] = {
    {DType::boolean, "bool", Family::boolean, 8},
    {DType::int8, "int8", Family::signed_integer, 8},
    {DType::int16, "int16", Family::signed_integer, 16},
    {DType::int32, "int32", Family::signed_integer, 32},
    {DType::int64, "int64", Family::signed_integer, 64},
    {DType::uint8, "uint8", Family::unsigned_integer, 8},
    {DType::uint16, "uint16", Family::unsigned_integer, 16},
    {DType::uint32, "uint32", Family::unsigned_integer, 32},
    {DType::uint64, "uint64", Family::unsigned_integer, 64},
    {DType::float16, "float16", Family::real, 16},
    {DType::bfloat16, "bfloat16", Family::real, 16},
    {DType::float32, "float32", Family::real, 32},
    {DType::float64, "float64", Family::real, 64},
    {DType::complex64, "complex64", Family::complex, 64},
    {DType::int2, "int2", Family::signed_integer, 2},
    {DType::int4, "int4", Family::signed_integer, 4},
    {DType::int48, "int48", Family::signed_integer, 48},
    {DType::uint2, "uint2", Family::unsigned_integer, 2},
    {DType::uint4, "uint4", Family::unsigned_integer, 4},
    {DType::float4_e2m1fn, "float4_e2m1fn", Family::real, 4},
    {DType::float6_e2m3fn, "float6_e2m3fn", Family::real, 6},
    {DType::float6_e3m2fn, "float6_e3m2fn", Family::real, 6},
    {DType::float8_e4m3fn, "float8_e4m3fn", Family::real, 8},
    {DType::float8_e4m3fnuz, "float8_e4m3fnuz", Family::real, 8},
    {DType::float8_e5m2, "float8_e5m2", Family::real, 8},
    {DType::float8_e5m2fnuz, "float8_e5m2fnuz", Family::real, 8},
    {DType::float8_e8m0fnu, "float8_e8m0fnu", Family::real, 8},
};

constexpr auto facts_by_number = [] {
  std::array<const Facts *, 256> table{};
  for (const Facts &facts : known_types) table[static_cast<uint8_t>(facts.dtype)] = &facts;
  return table;
}();

const Facts &facts_of(DType dtype) {
  const Facts *facts = facts_by_number[static_cast<uint8_t>(dtype)];
  if (!facts) fail("unknown element type number ", static_cast<int>(dtype));
  return *facts;
}

} // namespace

std::span<const DType> all_dtypes() {
  static constexpr auto dtypes = [] {
    std::array<DType, std::size(known_types)> list;
    std::ranges::transform(known_types, list.begin(), &Facts::dtype);
    return list;
  }();
  return dtypes;
}

std::string_view dtype_name(DType dtype) {
  const Facts *facts = facts_by_number[static_cast<uint8_t>(dtype)];
  return facts ? facts->name : "unknown";
}

DType parse_dtype(std::string_view name) {
  for (const Facts &facts : known_types)
    if (facts.name == name) return facts.dtype;
  fail("the element type must be one of ", join(all_dtypes()), ", got ", quote(name));
}

int dtype_bits(DType dtype) { return facts_of(dtype).bits; }
int64_t dtype_size(DType dtype) { return std::bit_ceil((dtype_bits(dtype) + 7U) / 8); }

bool is_float(DType dtype) { return facts_of(dtype).kind == Family::real; }
bool is_complex(DType dtype) { return facts_of(dtype).kind == Family::complex; }
bool is_signed_integer(DType dtype) { return facts_of(dtype).kind == Family::signed_integer; }

bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || facts_of(dtype).kind == Family::unsigned_integer;
}

bool is_storage(DType dtype) {
  return !is_native(dtype) && !is_half_float(dtype) && !is_complex(dtype);
}

DType computed_type(DType dtype) {
  if (is_native(dtype) || is_complex(dtype)) return dtype;
  if (is_float(dtype)) return DType::float32;
  if (dtype == DType::int48) return DType::int64;
  return is_signed_integer(dtype) ? DType::int8 : DType::uint8;
}

DType code_type(DType dtype) {
  int64_t size = dtype_size(dtype);
  return size == 1   ? DType::uint8
         : size == 2 ? DType::uint16
         : size == 4 ? DType::uint32
                     : DType::uint64;
}

} // namespace sartor
