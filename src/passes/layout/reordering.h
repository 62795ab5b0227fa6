// A deferred transpose: ops are applied to its operand, and its permutation is updated to match.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// Stands for `transpose(source, order)`.
struct Reordered {
  /// Builds the transpose, unless `order` is the identity.
  Tensor tensor() const;
  /// Whether the permutation only moves the last axis to position 1, as from NHWC to NCHW.
  bool is_channels_first() const;

  Reordered transposed(const Ints &outer) const { return {source, permute(order, outer)}; }
  /// Builds a `take` on `source`. `axis` is non-negative, and is an axis of the transposed tensor.
  Reordered taken(const Tensor &indices, int64_t axis) const;
  /// Reshapes the transposed tensor to `shape`, by reshaping `source`. Empty if that merges axes
  /// that are not adjacent in `source`, or would need a copy for anything but a channel shuffle.
  std::optional<Reordered> reshaped(const Shape &shape) const;

  Tensor source;
  Ints order;
};

} // namespace sartor
