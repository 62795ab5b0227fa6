#include "import/common/stored.h"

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
  return lazy_array(dtype, shape, {message("unpack ", bits), {bytes}, write});
}

Array unpacked(const SharedBytes &stream, int bits, DType dtype, const Ints &shape) {
  return unpacked(
      Array::view(DType::uint8, {std::ssize(stream.view)}, stream.bytes(), stream.owner), bits,
      dtype, shape);
}

} // namespace sartor
