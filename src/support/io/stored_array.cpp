#include "support/io/stored_array.h"

#include "support/integer.h"

namespace sartor {

int64_t stored_size(DType dtype, const Ints &shape) {
  constexpr size_t max_rank = 64;
  if (shape.size() > max_rank) fail("the rank may be ", max_rank, " at most, got ", shape.size());
  return checked_multiply(element_count(shape), dtype_size(dtype));
}

Array stored_array(DType dtype, const Ints &shape, const SharedBytes &bytes) {
  int64_t size = stored_size(dtype, shape);
  if (std::ssize(bytes.view) != size)
    fail("expected ", size, " bytes for ", dtype, shape, ", got ", bytes.view.size());
  Array array = Array::view(dtype, shape, bytes.view.data(), bytes.owner);
  if (reinterpret_cast<uintptr_t>(array.bytes()) % dtype_size(dtype) != 0) return array.copy();
  if (dtype != DType::boolean ||
      std::ranges::all_of(bytes.view, [](char byte) { return byte == 0 || byte == 1; }))
    return array;
  Array flags = Array::empty(dtype, shape);
  std::ranges::transform(bytes.view, flags.values<bool>().begin(),
                         [](char byte) { return byte != 0; });
  return flags;
}

} // namespace sartor
