#include "passes/layout/channel_groups.h"

namespace sartor {

std::optional<ChannelGroups> ChannelGroups::of(const Reordered &image, const Shape &shape) {
  const Tensor &x = image.source;
  bool matches = image.is_channels_first() && shape.size() == 3 && shape[0] == x.dim(0) &&
                 shape[1].is_constant() && shape[1] != 0 && x.dim(-1) % shape[1] == 0;
  return matches ? std::optional(ChannelGroups{image, shape}) : std::nullopt;
}

bool ChannelGroups::is_per_group(const Tensor &x) const {
  return x.rank() == 0 || (x.rank() <= 3 && x.dim(-1) == 1);
}

Tensor ChannelGroups::per_channel(const Tensor &x) const {
  if (x.rank() == 0) return x;
  const Dim &channels = image.source.dim(-1);
  Dim batch = x.rank() == 3 ? x.dim(0) : 1;
  Tensor repeated = broadcast_to(x, {batch, shape[1], channels / shape[1]});
  return reshape(repeated,
                 joined(Shape{batch}, Shape(image.source.rank() - 2, 1), Shape{channels}));
}

Tensor ChannelGroups::group_means(const Tensor &x) const {
  // Sum each image row first, since rows divide among threads better than channels do.
  Tensor rows = x.rank() > 3 ? reduce(x, ReduceKind::sum, axis_range(2, x.rank() - 1)) : x;
  Tensor totals =
      reshape(reduce(rows, ReduceKind::sum, {1}), {shape[0], shape[1], x.dim(-1) / shape[1]});
  return reduce(totals, ReduceKind::sum, {2}) / shape[2];
}

Tensor ChannelGroups::standardized(double epsilon) const {
  const Tensor &x = image.source;
  Tensor mean = per_channel(group_means(x));
  Tensor centred = x - mean;
  Tensor factor = per_channel(1 / sqrt(group_means(centred * centred) + epsilon));
  // Not written as `centred`: escaping CSE, the difference is recomputed instead of kept in memory.
  return (x + -mean) * factor;
}

} // namespace sartor
