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
  /// Rearranges the `values` of a scale or a zero point of `op` as [blocks, N], for equal blocks of
  /// `block_rows(op)` rows. `op` must be the producer of `source`.
  Array by_blocks(const ops::Dequantize &op, const Array &values) const;
  /// The same for blocks of `block` rows. `index_of` maps the index of an element of `source` to
  /// that of its parameter, and `index_name` identifies that function.
  Array by_blocks(const Array &values, int64_t block, const std::string &index_name,
                  std::function<int64_t(int64_t)> index_of) const;
  /// The number of consecutive rows of the [K, N] matrix that share a scale. It divides K, or is 0
  /// if the scales vary and the views merge, split or broadcast axes.
  int64_t block_rows(const ops::Dequantize &op) const;

  Viewed outer, inner;
  Tensor source;
  bool is_float16;
  /// The weights within `source`, as [K..., N] and as a [K, N] matrix.
  StridedView view;
  MatrixLayout layout;
};

} // namespace sartor
