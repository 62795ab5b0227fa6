#include "import/common/stored.h"

#include "support/integer.h"

namespace sartor {

int64_t packed_size(const Ints &shape, int bits) {
  int64_t count = element_count(shape);
  return checked_add(checked_multiply(count / 8, bits), ceil_divide(count % 8 * bits, 8));
}

Array unpacked(std::string_view stream, int bits, DType dtype, const Ints &shape) {
  Array array = Array::empty(dtype, shape);
  const char *next = stream.data();
  unsigned pending = 0;
  int pending_bits = 0;
  for (std::byte &element : std::span(array.bytes(), array.size())) {
    if (pending_bits < bits) {
      pending |= static_cast<unsigned>(static_cast<uint8_t>(*next++)) << pending_bits;
      pending_bits += 8;
    }
    element = static_cast<std::byte>(pending & ((1U << bits) - 1));
    pending >>= bits;
    pending_bits -= bits;
  }
  return array;
}

} // namespace sartor
