// A deferred transpose: ops are applied to its operand, and its permutation is updated to match.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// Stands for `transpose(source, order)`.
struct Reordered {
  Tensor tensor() const;
  /// Whether the permutation only moves the last axis to position 1, as from NHWC to NCHW.
  bool is_channels_first() const;

  Reordered transposed(const Ints &outer) const { return {source, permute(order, outer)}; }
  Reordered taken(const Tensor &indices, int64_t axis) const;
  /// Empty if the reshape merges axes that are not adjacent in `source`, or would need a copy for
  /// anything but a channel shuffle.
  std::optional<Reordered> reshaped(const Shape &shape) const;

  Tensor source;
  Ints order;
};

} // namespace sartor
