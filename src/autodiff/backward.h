#pragma once

#include "graph/gradients.h"
#include "graph/rewrite.h"

#include <unordered_set>

namespace sartor {

using Tensors = std::vector<Tensor>;

/// Forward nodes that were built again, decomposed or with a record of their steps, each with what
/// stands for its results. They are replaced at the end, since until then handles refer to them.
using Substitutes = std::vector<std::pair<Node, Tensors>>;

/// Builds the gradients of some sources, from those of some results.
class Backward {
public:
  /// It does not look behind the tensors of `boundary`.
  Backward(Substitutes &substitutes, const Tensors &sources, const Tensors &boundary);

  /// An empty seed stands for zeros.
  void run(const Tensors &results, const Tensors &seeds);
  /// Zeros for a tensor that no result follows.
  Tensors gradients_of(const Tensors &tensors) const;

private:
  /// The nodes that lead to `results` and were not seen before, in an order in which they can run.
  std::vector<Node> unseen_nodes(const Tensors &results);
  bool is_active(const Tensor &x) const { return active_.contains(id_of(x)); }
  Tensors active_among(Tensors tensors) const;
  /// Marks the results that follow a source as active.
  void mark(const Node &node);
  /// Gives whether any of `to` is newly active.
  bool mark(const Tensors &from, const Tensors &to);
  void add(const Tensor &x, const Tensor &gradient);
  Tensor found(const Tensor &x) const;

  void visit(const Node &node);
  void through_rule(const Node &node);
  void through_decomposition(const Node &node, const Tensors &seeds);

  // In control.cpp.
  class Loop;
  void through_branch(const Node &node, const Tensors &seeds);
  void through_loop(const Node &node);

  Substitutes &substitutes_;
  std::unordered_set<const void *> seen_, active_;
  TensorMap gradients_;
};

} // namespace sartor
