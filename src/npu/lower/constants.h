// Constant evaluation and scratch blocks for the lowering to TOSA.
#pragma once

#include "graph/node.h"

#include <unordered_map>

namespace sartor::tosa {

/// Evaluates and caches the tensors that depend on no input. No node may be erased from the graph
/// while this object lives.
class Constants {
public:
  /// Empty if `x` is not constant, or is not worth evaluating: a large matmul or convolution, or a
  /// large broadcast, which takes less space as an operator.
  std::optional<Array> of(const Tensor &x) { return lookup(x, 0); }
  /// The value of a constant whose elements are all the same.
  std::optional<double> uniform(const Tensor &x);

private:
  const std::optional<Array> &lookup(const Tensor &x, int depth);
  std::optional<Array> derive(const Tensor &x, int depth);

  std::unordered_map<const void *, std::optional<Array>> known_;
};

bool has_fixed_shape(const Tensor &x);
inline Ints sizes_of(const Tensor &x) { return evaluate(x.shape(), {}); }

/// Calls `build` in a temporary block outside the graph, where it may use the operands of `node`,
/// and passes the block to `read`. The block is discarded when `read` returns.
void with_scratch_block(const Node &node, const std::function<std::vector<Tensor>()> &build,
                        const std::function<void(const Block &)> &read);

} // namespace sartor::tosa
