#include "graph/ops/ranges.h"

#include "graph/rules.h"

namespace sartor {
namespace {

/// In uint64, which holds the distance between any two integers of one type.
Tensor integer_count(const Tensor &start, const Tensor &stop, const Tensor &step) {
  Tensor rises = greater(step, 0);
  Tensor low = where(rises, start, stop);
  Tensor high = where(rises, stop, start);
  Tensor wide_step = astype(step, DType::uint64);
  Tensor backward = -wide_step;
  Tensor stride = where(rises, wide_step, backward);
  Tensor top = astype(high, DType::uint64);
  Tensor count = truncate_divide(top - astype(low, DType::uint64) - 1, stride) + 1;
  return astype(where(less(low, high), count, 0), DType::int64);
}

Tensor real_count(const Tensor &start, const Tensor &stop, const Tensor &step) {
  Tensor end = astype(stop, DType::float64);
  Tensor distance = end - astype(start, DType::float64);
  Tensor count = astype(relu(ceil(distance / astype(step, DType::float64))), DType::int64);
  // The division makes a step of 0 a run-time error, as it is for integers.
  return truncate_divide(count, astype(not_equal(step, 0), DType::int64));
}

} // namespace

Tensor range_count(const Tensor &start, const Tensor &stop, const Tensor &step) {
  return (is_integer(start.dtype()) ? integer_count : real_count)(start, stop, step);
}

Tensor range_values(const Tensor &start, const Tensor &step, const Dim &count) {
  DType wide = is_integer(start.dtype()) ? DType::int64 : DType::float64;
  Tensor index = astype(iota(graph_of(start), count), wide);
  Tensor offset = index * astype(step, wide);
  return astype(offset + astype(start, wide), start.dtype());
}

} // namespace sartor

namespace sartor::ops {

TensorType Arange::infer() const {
  for (const Tensor &operand : {start, stop, step})
    if (operand && operand.rank() != 0) fail("operands must be scalars, got ", operand.type());
  return {start.dtype(), {count}};
}

Tensor Arange::decompose() const {
  Tensor first = stop ? start : scalar_like(start, 0);
  Tensor stride = step ? step : scalar_like(start, 1);
  bind_values(range_count(first, stop ? stop : start, stride), {count});
  return range_values(first, stride, count);
}

} // namespace sartor::ops
