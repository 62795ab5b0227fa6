// A transpose that is put off: ops are applied to its operand, and it changes to match.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// Stands for `transpose(source, order)`.
struct Reordered {
  Tensor tensor() const;
  /// Whether it moves the last axis to the second place, and no other.
  bool is_channels_first() const;

  Reordered transposed(const Ints &outer) const { return {source, permute(order, outer)}; }
  Reordered taken(const Tensor &indices, int64_t axis) const;
  /// Empty where the reshape mixes axes that lie apart in the source, or would copy all of it.
  std::optional<Reordered> reshaped(const Shape &shape) const;

  Tensor source;
  Ints order;
};

} // namespace sartor
