// Builds the backward pass of reverse-mode differentiation.
#pragma once

#include "graph/gradients.h"
#include "graph/rewrite.h"

#include <unordered_set>

namespace sartor {

using Tensors = std::vector<Tensor>;

/// Forward nodes that were rebuilt (decomposed, or as loops that record each iteration), each with
/// the tensors that replace its results. Replacement waits until the backward pass is complete,
/// because handles refer to the old nodes until then.
using Substitutes = std::vector<std::pair<Node, Tensors>>;

/// Builds the gradients of `sources` from seed gradients of some results. A tensor is "active" if
/// it depends on a source.
class Backward {
public:
  /// The backward traversal stops at the tensors of `boundary`. Rebuilt nodes are appended to
  /// `substitutes`, which must outlive this object; the caller replaces them afterwards.
  Backward(Substitutes &substitutes, const Tensors &sources, const Tensors &boundary);

  /// Builds the backward ops at the insertion point. `seeds` has the gradient of each result, where
  /// an empty handle means zeros. Throws at an active op that has no gradient.
  void run(const Tensors &results, const Tensors &seeds);
  /// The gradients that `run` has accumulated: zeros for a tensor that is not active, or on which
  /// no result depends.
  Tensors gradients_of(const Tensors &tensors) const;

private:
  /// The unvisited nodes on which `results` depend, in topological order.
  std::vector<Node> unseen_nodes(const Tensors &results);
  bool is_active(const Tensor &x) const { return active_.contains(id_of(x)); }
  Tensors active_among(Tensors tensors) const;
  /// Marks the node's results that depend on a source as active.
  void mark(const Node &node);
  /// Propagates activity from `from` to `to`. Returns whether any of `to` became active.
  bool mark(const Tensors &from, const Tensors &to);
  /// Adds to the gradient of `x`. Does nothing if `x` is not active or `gradient` is an empty
  /// handle.
  void add(const Tensor &x, const Tensor &gradient);
  /// The gradient accumulated for `x` so far, or an empty handle if there is none.
  Tensor found(const Tensor &x) const;

  /// Passes the gradients of the node's results on to its operands and the tensors that it
  /// captures.
  void visit(const Node &node);
  void through_rule(const Node &node);
  void through_decomposition(const Node &node, const Tensors &seeds);
  /// For `rnn`, `gru` and `lstm`. Returns false, having done nothing, for another op or for a cell
  /// that `recurrence_gradient` does not cover.
  bool through_recurrence(const Node &node);
  /// Has the results of `rebuild`, which runs just before `node`, take the place of its results.
  Tensors substitute(const Node &node, const std::function<Tensors()> &rebuild);

  // In control.cpp.
  class Loop;
  void through_branch(const Node &node, const Tensors &seeds);
  void through_loop(const Node &node);

  Substitutes &substitutes_;
  /// Tensors, by `id_of`. The traversal does not go past a seen one.
  std::unordered_set<const void *> seen_, active_;
  TensorMap gradients_;
};

} // namespace sartor
