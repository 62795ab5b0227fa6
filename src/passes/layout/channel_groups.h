// Group norm and instance norm reshape an image to [batch, groups, rest]. Strides cannot express
// that view of channels-last data, so their ops are rewritten to work on the image itself.
#pragma once

#include "passes/layout/reordering.h"

namespace sartor {

struct ChannelGroups {
  /// Empty unless `shape` is a [batch, groups, rest] view of `image`.
  static std::optional<ChannelGroups> of(const Reordered &image, const Shape &shape);

  /// Whether `x` broadcasts to `shape`, and is constant within each group.
  bool is_per_group(const Tensor &x) const;
  /// Converts a per-group tensor to a shape that broadcasts to the channels-last image.
  Tensor per_channel(const Tensor &x) const;
  /// The channels-last image, with each group normalised to zero mean and unit variance.
  Tensor standardized(double epsilon) const;

  /// An NCHW image, whose `source` is channels-last.
  Reordered image;
  /// [batch, groups, rest].
  Shape shape;

private:
  Tensor group_means(const Tensor &x) const;
};

} // namespace sartor
