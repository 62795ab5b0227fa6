#include "graph/rules.h"

namespace sartor::ops {

Tensor BitwiseXor::decompose() const {
  Tensor either = bitwise_or(x1, x2);
  return either - bitwise_and(x1, x2);
}

Tensor BitwiseNot::decompose() const { return -x - 1; }

TensorType BitwiseCount::infer() const { return {DType::uint8, x.shape()}; }

Tensor BitwiseCount::decompose() const {
  int64_t bits = dtype_size(x.dtype()) * 8;
  // abs() leaves the most negative integer unchanged, and its bit count of 1 is still right.
  Tensor counts = abs(x);
  // Each round adds neighbouring fields of `width` bits, which hold the count of their own bits.
  for (int64_t width = 1; width < bits; width *= 2) {
    uint64_t even_fields = (UINT64_MAX >> (64 - bits)) / ((uint64_t{1} << width) + 1);
    Tensor low = bitwise_and(counts, even_fields);
    counts = low + bitwise_and(right_shift(counts, width), even_fields);
  }
  return astype(counts, DType::uint8);
}

} // namespace sartor::ops
