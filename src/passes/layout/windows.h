// The sliding-window geometry of convolution and pooling, and rewrites that depend on it.
#pragma once

#include "graph/ops.h"

namespace sartor {

/// One spatial axis of a `convolve` or a `pool`. Sizes are in pixels, and a tap is one position of
/// the kernel.
struct WindowAxis {
  /// `before` is the padding before the input.
  Dim input, output, before;
  int64_t kernel, stride, dilation;

  int64_t span() const { return (kernel - 1) * dilation + 1; }
  /// How far the last window reaches past the input's end.
  Dim after() const;
  /// Whether any tap may fall outside the input.
  bool is_padded() const { return before != 0 || after() != 0; }
};

/// `node` must be a `convolve` or a `pool`.
std::vector<WindowAxis> window_axes(const Node &node);

/// Whether the node is an ungrouped convolution with so few input channels, as on an RGB image,
/// that its kernel does not need contiguous channels.
bool is_shallow_convolution(const Node &node);

/// Whether each output pixel of the convolution reads only the same input pixel.
bool is_pointwise_convolution(const Node &node);

/// Pools each channel as an image of its own, where the data arrives channels-first or has too few
/// channels to fill a vector. The kernel then vectorises along the pixels. The result is
/// channels-first, unlike the node's. Returns an empty handle for any other node.
Tensor pool_by_planes(const Node &node);

} // namespace sartor
