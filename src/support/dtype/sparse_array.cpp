#include "support/dtype/sparse_array.h"

#include "support/integer.h"
#include "support/shape/shape.h"

namespace sartor {

Array read_only_zeros(DType dtype, std::vector<int64_t> shape) {
  int64_t bytes = checked_multiply(element_count(shape), dtype_size(dtype));
  if (bytes < min_sparse_bytes) return Array::zeros(dtype, std::move(shape));
  std::shared_ptr<std::byte> zeros = shared_zeros(bytes);
  return Array::view(dtype, std::move(shape), zeros.get(), zeros);
}

Array compact_copy(const Array &array) {
  if (!is_mostly_zeros(byte_span(array))) return array.copy();
  std::shared_ptr<std::byte> copy = sparse_copy(byte_span(array));
  return Array::view(array.dtype(), array.shape(), copy.get(), copy);
}

} // namespace sartor
