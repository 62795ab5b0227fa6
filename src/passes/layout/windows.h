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
  /// Whether some tap may fall outside the input.
  bool is_padded() const { return before != 0 || after() != 0; }
};

std::vector<WindowAxis> window_axes(const Node &node);

/// A convolution with so few input channels, as in an image, that they need not be adjacent.
bool is_shallow_convolution(const Node &node);

/// A small pooling of data whose channels come first, as elementwise ops on its slices. Vectors
/// then run along the pixels, and nothing is transposed. Null for any other node.
Tensor pool_by_slices(const Node &node);

} // namespace sartor
