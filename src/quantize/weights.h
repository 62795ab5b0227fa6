// Rounds weights to symmetric codes.
#pragma once

#include "graph/node.h"

namespace sartor::quantizer {

struct WeightCodes {
  Array codes, scales;
  int64_t axis, block_size;
  /// Summed over the elements.
  double squares = 0, squared_errors = 0;

  int64_t bytes() const;
  /// In float32.
  Tensor dequantized(const Graph &graph) const;
};

/// int8, with a scale for each index along `axis`, which is no less than that of `least_scales`.
WeightCodes to_int8(const Array &weights, int64_t axis,
                    const std::vector<float> &least_scales = {});
/// int4, with a scale for each block of 32 along `axis`.
WeightCodes to_int4(const Array &weights, int64_t axis);

} // namespace sartor::quantizer
