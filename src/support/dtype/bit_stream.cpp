#include "support/dtype/bit_stream.h"

#include "support/dtype/lazy_array.h"
#include "support/integer.h"

namespace sartor {
namespace {

/// Writes `count` fields of `bits` bits, of which the first starts at bit `position` of `stream`.
void unpack_fields(const uint8_t *stream, int64_t position, int bits, int64_t count,
                   uint8_t *target) {
  if (bits == 4 && position == 0) {
    for (int64_t i = 0; i < count / 2; ++i) {
      target[2 * i] = stream[i] & 15;
      target[2 * i + 1] = stream[i] >> 4;
    }
    if (count % 2 != 0) target[count - 1] = stream[count / 2] & 15;
    return;
  }
  for (int64_t i = 0; i < count; ++i, position += bits) {
    unsigned word = stream[position / 8] | stream[(position + bits - 1) / 8] << 8;
    target[i] = word >> position % 8 & ((1U << bits) - 1);
  }
}

/// Packs eight fields into `bits` bytes at a time.
void pack_fields(const uint8_t *fields, int64_t count, int bits, uint8_t *stream) {
  for (int64_t first = 0; first < count; first += 8) {
    int64_t own = std::min<int64_t>(count - first, 8);
    uint64_t word = 0;
    for (int64_t i = 0; i < own; ++i)
      word |= uint64_t{fields[first + i] & ((1U << bits) - 1)} << i * bits;
    for (int64_t bit = 0; bit < own * bits; bit += 8) *stream++ = word >> bit;
  }
}

std::string unpacking_name(int bits) { return message("unpack ", bits); }

} // namespace

int64_t packed_size(const Ints &shape, int bits) {
  int64_t count = element_count(shape);
  return checked_add(checked_multiply(count / 8, bits), ceil_divide(count % 8 * bits, 8));
}

Array unpacked(const Array &stream, int bits, DType dtype, const Ints &shape) {
  auto write = [bits](const std::vector<Array> &sources, int64_t first, int64_t count,
                      std::byte *target) {
    int64_t start = first * bits / 8, end = ceil_divide((first + count) * bits, 8);
    with_elements(sources[0], start, end - start, [&](const Array &bytes) {
      unpack_fields(bytes.values<uint8_t>().data(), first * bits % 8, bits, count,
                    reinterpret_cast<uint8_t *>(target));
    });
  };
  Array bytes = stream.dtype() == DType::uint8
                    ? stream.reshaped({stream.size()})
                    : Array::view(DType::uint8, {stream.byte_size()}, stream.bytes(),
                                  std::make_shared<Array>(stream));
  return lazy_array(dtype, shape, {unpacking_name(bits), {bytes}, write});
}

Array unpacked(const SharedBytes &stream, int bits, DType dtype, const Ints &shape) {
  return unpacked(
      Array::view(DType::uint8, {std::ssize(stream.view)}, stream.bytes(), stream.owner), bits,
      dtype, shape);
}

Array packed_stream(const Array &array, int bits) {
  auto write = [bits](const std::vector<Array> &sources, int64_t, int64_t, std::byte *target) {
    const Array &fields = sources[0];
    for (int64_t first = 0; first < fields.size(); first += chunk_elements)
      with_elements(fields, first, std::min(chunk_elements, fields.size() - first),
                    [&](const Array &chunk) {
                      pack_fields(reinterpret_cast<const uint8_t *>(chunk.bytes()), chunk.size(),
                                  bits, reinterpret_cast<uint8_t *>(target) + first / 8 * bits);
                    });
  };
  return lazy_array(DType::uint8, {packed_size(array.shape(), bits)},
                    {message("pack ", bits), {array}, write, false});
}

int field_bits(const Array &array) {
  const ArrayRecipe *recipe = recipe_of(array);
  for (int bits = 1; recipe && bits < 8; ++bits)
    if (recipe->name == unpacking_name(bits)) return bits;
  return dtype_bits(array.dtype());
}

} // namespace sartor
