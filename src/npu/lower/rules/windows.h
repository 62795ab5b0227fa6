// Fits the geometry of a convolution or pooling to TOSA's rule that the last window must end
// exactly where the padded input ends.
#pragma once

#include "graph/spatial/geometry.h"
#include "npu/lower/emitter.h"

namespace sartor::tosa {

struct FittedWindows {
  /// Empty if there are more than `max_axes` spatial axes, or if no window overlaps the data. A 1-D
  /// geometry becomes 2-D.
  static std::optional<FittedWindows> of(const WindowGeometry &geometry, int64_t max_axes);

  /// Crops channels-last data to the pixels that the windows cover.
  ValueId cropped(Emitter &e, const Tensor &x) const;
  Ints result_shape(int64_t batch, int64_t channels) const {
    return joined(Ints{batch}, output, Ints{channels});
  }

  /// The kernel, stride, pad and dilation.
  Attributes attributes;
  /// For each spatial axis: the input's size, the start and the size of the crop, and the output's
  /// size.
  Ints input, starts, sizes, output;
};

/// The operands of a RESIZE on [batch, height, width, channels]. `plan_resize` returns nothing if
/// RESIZE cannot express the node.
struct ResizePlan {
  Ints scale, offset, border;
};
std::optional<ResizePlan> plan_resize(const Node &node, Constants &constants);

} // namespace sartor::tosa
