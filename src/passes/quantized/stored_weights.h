// Traces the weights of a matmul or convolution back to the smaller form that the model stores.
#pragma once

#include "graph/ops.h"
#include "passes/quantized/constant_matrix.h"

namespace sartor {

/// The permutation that orders a contraction's weights as [K..., N].
Ints matrix_order(const Node &contraction);
/// Applies `matrix_order` to `weights`. The K axes are not merged.
Tensor as_weight_matrix(const Node &contraction, const Tensor &weights);

/// A weight operand, as the views `inner` and then `outer` of `source`. A conversion from a 16-bit
/// float may lie between them; `is_float16` says that the values pass through float16.
struct StoredWeights {
  /// Empty unless the weights are a single non-empty matrix of static shape.
  static std::optional<StoredWeights> of(const Node &contraction);

  /// Applies the same views to `other`, which has the shape of `source`.
  Tensor applied_to(const Tensor &other) const { return outer.applied_to(inner.applied_to(other)); }
  /// Rearranges a constant scale or zero point of `op` as [blocks, N], for equal blocks of
  /// `block_rows(op)` rows. `op` must be the producer of `source`.
  Array by_blocks(const ops::Dequantize &op, const Tensor &parameter) const;
  /// The number of consecutive rows of the [K, N] matrix that share a scale. It divides K, or is 0
  /// if the scales vary and the views merge, split or broadcast axes.
  int64_t block_rows(const ops::Dequantize &op) const;

  Viewed outer, inner;
  Tensor source;
  bool is_float16;
  /// The layout of the [K, N] weight matrix within `source`.
  MatrixLayout layout;
};

} // namespace sartor
