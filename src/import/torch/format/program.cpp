#include "import/torch/format/program.h"

#include "support/message.h"

namespace sartor::torch {

DType TensorMeta::dtype() const {
  if (type.kind != Value::Kind::dtype) fail("expected a supported tensor type, got ", type.text);
  return type.dtype;
}

Ints TensorMeta::memory_order() const {
  Ints order = axis_range(0, std::ssize(strides));
  auto stride = [&](int64_t axis) { return strides[axis].hint.value_or(INT64_MAX); };
  std::ranges::stable_sort(order, std::greater(), stride);
  return order;
}

bool TensorMeta::is_contiguous() const {
  // Where a size depends on data, the strides beyond it have no hint, and cannot be compared.
  std::optional<int64_t> expected = 1;
  for (size_t axis = sizes.size(); expected && axis-- > 0;) {
    std::optional<int64_t> size = sizes[axis].hint;
    if (size != 1 && strides[axis].hint != expected) return false;
    if (!size || __builtin_mul_overflow(*expected, *size, &*expected)) expected.reset();
  }
  return true;
}

} // namespace sartor::torch
