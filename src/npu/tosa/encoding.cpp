#include "npu/tosa/encoding.h"

#include "support/dtype/element.h"
#include "support/integer.h"
#include "support/io/stored_array.h"

namespace sartor::tosa {
namespace {

constexpr int64_t int48_bytes = 6;

int64_t encoded_size(DType dtype, int64_t count) {
  if (dtype == DType::int4) return count / 2 + count % 2;
  return checked_multiply(count, dtype == DType::int48 ? int48_bytes : dtype_size(dtype));
}

std::string stored_name(DType dtype) {
  return dtype == DType::boolean ? "boolean" : std::string(dtype_name(dtype));
}

} // namespace

DType decode_type(stored::Type type) {
  for (DType dtype : all_dtypes())
    if (stored_name(dtype) == stored::EnumNameType(type)) return dtype;
  fail("expected an element type of TOSA, got the number ", static_cast<uint32_t>(type));
}

stored::Type encode_type(DType dtype) {
  for (stored::Type type : stored::EnumValuesType())
    if (stored_name(dtype) == stored::EnumNameType(type)) return type;
  fail("expected an element type of TOSA, got ", dtype);
}

Array decode_elements(DType dtype, const Ints &shape, const SharedBytes &bytes) {
  int64_t count = element_count(shape);
  int64_t size = encoded_size(dtype, count);
  if (std::ssize(bytes.view) < size)
    fail("expected ", size, " bytes for ", TensorType{dtype, to_shape(shape)}, ", got ",
         bytes.view.size());
  if (dtype != DType::int4 && dtype != DType::int48)
    return stored_array(dtype, shape, {bytes.view.substr(0, size), bytes.owner});
  Array array = Array::empty(dtype, shape);
  int unused_bits = 64 - dtype_bits(dtype);
  for (int64_t i = 0; i < count; ++i) {
    uint64_t bits = 0;
    if (dtype == DType::int4)
      bits = static_cast<uint8_t>(bytes.view[i / 2]) >> (i % 2 * 4);
    else
      std::memcpy(&bits, bytes.view.data() + i * int48_bytes, int48_bytes);
    set_element(array, i, static_cast<int64_t>(bits << unused_bits) >> unused_bits);
  }
  return array;
}

Array encode_elements(const Array &array) {
  DType dtype = array.dtype();
  Ints shape{encoded_size(dtype, array.size())};
  if (dtype != DType::int4 && dtype != DType::int48)
    return Array::view(DType::uint8, shape, array.bytes(), std::make_shared<Array>(array));
  Array bytes = Array::zeros(DType::uint8, shape);
  for (int64_t i = 0; i < array.size(); ++i) {
    auto value = get_element<int64_t>(array, i);
    if (dtype == DType::int4)
      bytes.bytes()[i / 2] |= static_cast<std::byte>((value & 15) << (i % 2 * 4));
    else
      std::memcpy(bytes.bytes() + i * int48_bytes, &value, int48_bytes);
  }
  return bytes;
}

std::optional<flatbuffers::voffset_t> attribute_slot(Code code, std::string_view name) {
  const flatbuffers::TypeTable &members = *stored::AttributeTypeTable();
  const flatbuffers::TypeTable &table =
      *members.type_refs[members.type_codes[static_cast<size_t>(code)].sequence_ref]();
  for (size_t i = 0; i < table.num_elems; ++i)
    if (name == table.names[i]) return flatbuffers::FieldIndexToOffset(i);
  return std::nullopt;
}

} // namespace sartor::tosa
