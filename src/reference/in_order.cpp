// Primitives that process an axis sequentially, where each position depends on the earlier ones.
#include "reference/primitives.h"

#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor::reference {
namespace {

double log_of_exponentials(double a, double b) {
  return larger(a, b) + std::log1p(std::exp(a == b ? 0 : -std::abs(a - b)));
}

template <typename T>
T combined(ReduceKind kind, T total, T term) {
  if (kind == ReduceKind::set) return term;
  if (kind == ReduceKind::logsumexp) return log_of_exponentials(total, term);
  return combiner<T>(kind)(total, term);
}

Array deposited(const Call &call) {
  auto op = call.op<ops::ScatterUpdate>();
  Array result = call.operands[0].copy();
  if (result.size() == 0) return result;
  const Array &indices = call.operands[1];
  const Array &updates = call.operands[2];
  int64_t size = result.shape()[op.axis];
  Ints strides = row_major_strides(result.shape());
  Ints index_strides = broadcast_strides(indices.shape(), result.rank());
  with_wide_type(result.dtype(), [&]<typename T>(T) {
    int64_t next = 0;
    for_each_index(updates.shape(), [&](Ints position) {
      auto index = get_element<int64_t>(indices, dot(position, index_strides));
      if (index < -size || index >= size)
        fail("index ", index, " is out of range for an axis of size ", size);
      position[op.axis] = index < 0 ? index + size : index;
      int64_t target = dot(position, strides);
      T update = get_element<T>(updates, next++);
      set_element(result, target, combined(op.kind, get_element<T>(result, target), update));
    });
  });
  return result;
}

Array cumulated(const Call &call) {
  auto op = call.op<ops::PrefixScan>();
  const Array &x = call.operands[0];
  Array result = call.result();
  if (result.size() == 0) return result;
  Ints strides = row_major_strides(x.shape());
  Ints lines = x.shape();
  int64_t size = std::exchange(lines[op.axis], 1);
  with_wide_type(x.dtype(), [&]<typename T>(T) {
    for_each_index(lines, [&](const Ints &line) {
      T total = get_element<T>(identity_of(op.kind, x.dtype()), 0);
      for (int64_t i = 0; i < size; ++i) {
        int64_t place = dot(line, strides) + (op.reverse ? size - 1 - i : i) * strides[op.axis];
        T before = std::exchange(total, combined(op.kind, total, get_element<T>(x, place)));
        set_element(result, place, op.exclusive ? before : total);
      }
    });
  });
  return result;
}

} // namespace

std::vector<Primitive> in_order_primitives() {
  return {{ops::ScatterUpdate::def, deposited}, {ops::PrefixScan::def, cumulated}};
}

} // namespace sartor::reference
