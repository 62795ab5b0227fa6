// How the windows of a convolution or a pooling meet TOSA's rule, that the last one ends exactly
// where the padding does.
#pragma once

#include "graph/spatial/geometry.h"
#include "npu/lower/emitter.h"

namespace sartor::tosa {

struct FittedWindows {
  /// Empty for more than `max_axes` spatial axes, or where no window reaches the data. One spatial
  /// axis becomes two.
  static std::optional<FittedWindows> of(const WindowGeometry &geometry, int64_t max_axes);

  /// Channels-last data without the pixels that no window reaches.
  ValueId cropped(Emitter &e, const Tensor &x) const;
  Ints result_shape(int64_t batch, int64_t channels) const {
    return joined(Ints{batch}, output, Ints{channels});
  }

  /// The kernel, stride, pad and dilation.
  Attributes attributes;
  Ints input, starts, sizes, output;
};

/// RESIZE's operands for an op on [batch, height, width, channels], if it can do the op.
struct ResizePlan {
  Ints scale, offset, border;
};
std::optional<ResizePlan> plan_resize(const Node &node, Constants &constants);

} // namespace sartor::tosa
