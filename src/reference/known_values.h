#pragma once

#include "graph/node.h"

#include <unordered_map>

namespace sartor {

/// Works out small tensors without running the graph. That is how the chains with which models
/// compute shapes become expressions over symbols. The graph must lose no node meanwhile.
class KnownValues {
public:
  /// The elements, where they depend on no input and no symbol.
  std::optional<Array> constant(const Tensor &tensor) { return lookup(tensor).constant; }
  /// The elements of a small integer tensor, in row-major order, as sizes.
  std::optional<Shape> sizes(const Tensor &tensor);

private:
  struct Known {
    std::optional<Array> constant = {};
    std::optional<Shape> symbolic = {};
  };

  const Known &lookup(const Tensor &tensor);
  Known derive(const Tensor &tensor);
  std::optional<Shape> move_sizes(const Node &node);
  std::optional<Shape> combine_sizes(const Node &node);

  std::unordered_map<const void *, Known> known_;
};

} // namespace sartor
