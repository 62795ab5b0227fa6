// Quantisation of weights to int8 and int4. A weight that is not finite is an error.
#pragma once

#include "graph/node.h"

namespace sartor::quantizer {

/// The number of consecutive weights that share a scale.
constexpr int64_t default_block_size = 32;

struct Int4Blocks {
  int64_t size = default_block_size;
  bool has_zero_points = false;

  /// With the scales and the zero points.
  double bytes_per_weight() const {
    return 0.5 + (has_zero_points ? 4.5 : 4) / static_cast<double>(size);
  }
};

struct QuantizedWeights {
  Array values, scales;
  /// As for the `dequantize` op: a `block_size` of 0 means one scale for each index along `axis`.
  int64_t axis = 0, block_size = 0;
  /// Of the values' type, and the scales' shape.
  std::optional<Array> zero_points = {};
  /// Sums over all elements, of the squared weights and of the squared quantisation errors.
  double squares = 0, squared_errors = 0;

  /// The size of the values, the scales and the zero points, with int4 at two to a byte.
  int64_t bytes() const;
  /// Builds the ops that dequantise the weights to float32.
  Tensor dequantized(const Graph &graph) const;
};

/// int8, with a scale for each index along `axis`. `min_scales`, if given, has a lower bound for
/// each scale.
QuantizedWeights to_int8(const Array &weights, int64_t axis,
                         const std::vector<float> &min_scales = {});
/// Like `to_int8` for a matrix, but each scale minimises the squared error weighted by
/// `importance`, which has a positive entry for each index along the other axis.
QuantizedWeights to_searched_int8(const Array &matrix, int64_t axis,
                                  const std::vector<float> &importance);
/// int4, with a scale for each block along `axis`. Each scale minimises the block's squared error,
/// weighted by `importance`, which is empty or has a positive entry for each index along `axis`.
QuantizedWeights to_int4(const Array &weights, int64_t axis, const Int4Blocks &blocks,
                         const std::vector<float> &importance);
/// Like `to_int4` with the default blocks, for a matrix that is not empty, and for int8 too. It
/// computes only the scales, and measures no error. The values are a lazy array.
QuantizedWeights to_lazy_blocks(const Array &matrix, int64_t axis, DType dtype,
                                const std::vector<float> &importance);

} // namespace sartor::quantizer
