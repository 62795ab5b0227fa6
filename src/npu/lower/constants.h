#pragma once

#include "graph/node.h"

#include <unordered_map>

namespace sartor::tosa {

/// Works out the tensors that depend on no input. The graph must lose no node meanwhile.
class Constants {
public:
  /// Empty also for a large broadcast, which is smaller as an operator.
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

/// Builds ops on the operands of `node` in a block that is no part of the graph, and calls `read`
/// with it.
void with_scratch_block(const Node &node, const std::function<std::vector<Tensor>()> &build,
                        const std::function<void(const Block &)> &read);

} // namespace sartor::tosa
