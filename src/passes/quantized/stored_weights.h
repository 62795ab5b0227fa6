// The weights of a product, where a model stores them as something smaller.
#pragma once

#include "graph/ops.h"
#include "passes/quantized/constant_matrix.h"

namespace sartor {

/// The order of axes that makes a product's second operand [depth..., columns].
Ints matrix_order(const Node &product);
Tensor as_weight_matrix(const Node &product, const Tensor &weights);

/// An operand that is views of `source`, which may have been rounded to float16 on the way.
struct StoredWeights {
  /// Empty unless they have a fixed shape with elements, and one matrix.
  static std::optional<StoredWeights> of(const Node &product);

  /// The same views of a tensor of the source's shape.
  Tensor applied_to(const Tensor &other) const { return outer.applied_to(inner.applied_to(other)); }
  /// A constant scale or zero point of `op`, which gives the source, as [blocks, columns] for equal
  /// blocks of `block_rows(op)`.
  Array by_blocks(const ops::Dequantize &op, const Tensor &parameter) const;
  /// 0 where the views mix axes.
  int64_t block_rows(const ops::Dequantize &op) const;

  Viewed outer, inner;
  Tensor source;
  bool is_float16;
  /// Of the weight matrix, among the source's elements.
  MatrixLayout layout;
};

} // namespace sartor
