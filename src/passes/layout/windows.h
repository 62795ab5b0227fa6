// The sliding-window geometry of convolution and pooling, and rewrites that depend on it.
#pragma once

#include "graph/ops.h"

namespace sartor {

/// One spatial axis of a `convolve` or a `pool`.
struct WindowAxis {
  Dim input, output, before;
  int64_t kernel, stride, dilation;

  int64_t span() const { return (kernel - 1) * dilation + 1; }
  /// How far the last window reaches past the input's end.
  Dim after() const;
  /// Whether any tap may fall outside the input.
  bool is_padded() const { return before != 0 || after() != 0; }
};

std::vector<WindowAxis> window_axes(const Node &node);

/// Whether the node is an ungrouped convolution with so few input channels, as on an RGB image,
/// that its kernel does not need contiguous channels.
bool is_shallow_convolution(const Node &node);

/// Expands a small pooling of channels-first data into elementwise ops on slices, which vectorise
/// along the pixels and need no transpose. Returns null for any other node.
Tensor pool_by_slices(const Node &node);

} // namespace sartor
