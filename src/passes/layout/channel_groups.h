// Group norm and instance norm work on an image as [batch, groups, all the rest]. No strides give
// that view of channels-last data, so their ops are restated on the image itself.
#pragma once

#include "passes/layout/reordering.h"

namespace sartor {

struct ChannelGroups {
  /// Where `shape` is such a view of `image`.
  static std::optional<ChannelGroups> of(const Reordered &image, const Shape &shape);

  /// Whether `x` broadcasts to the view, and has the same value throughout each group.
  bool is_per_group(const Tensor &x) const;
  /// Such a tensor, in a shape that broadcasts to the channels-last image.
  Tensor per_channel(const Tensor &x) const;
  /// The channels-last image, with each group standardized.
  Tensor standardized(double epsilon) const;

  Reordered image;
  Shape shape;

private:
  Tensor group_means(const Tensor &x) const;
};

} // namespace sartor
