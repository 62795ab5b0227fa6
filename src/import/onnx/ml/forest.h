// Evaluates decision trees with gathers: all rows go down all trees together, one level at a time.
#pragma once

#include "graph/rules.h"

namespace sartor::onnx {

struct TreeNode {
  /// In the order of ONNX's enum for node modes.
  enum class Test : uint8_t { leq, lt, gte, gt, eq, neq, leaf };

  /// A row goes to `when_true` if `x[feature] <test> threshold`.
  Test test = Test::leaf;
  int64_t feature = 0;
  double threshold = 0;
  /// The children, as indices into `Forest::nodes`.
  int64_t when_true = 0, when_false = 0;
  bool is_true_for_nan = false;
  /// For a leaf: pairs of a target (an output column) and the value that the leaf contributes to
  /// it, which ONNX calls a weight.
  std::vector<std::pair<int64_t, double>> weights = {};
};

struct Forest {
  /// Several branches may share a child.
  std::vector<TreeNode> nodes;
  Ints roots;
  /// The number of output columns, such as classes.
  int64_t targets = 1;
};

/// Builds the ops that find the leaf that each row reaches in each tree.
class ForestWalk {
public:
  /// `x` is [rows, features] of float32 or float64. Throws for a cycle or an index out of range.
  ForestWalk(Forest forest, const Tensor &x);

  /// The sum, min or max of the leaf weights for each target, as [rows, targets] in the type
  /// of `x`. An entry is 0 if none of the row's leaves has a weight for that target.
  Tensor aggregate(ReduceKind kind) const;
  /// For each row and target, whether any reached leaf has a weight. An empty handle if that is
  /// always true.
  Tensor has_weights() const;

private:
  void group_trees_by_target();
  Tensor reduce_weights(ReduceKind kind, bool counts) const;

  Forest forest_;
  DType dtype_;
  /// Whether the roots form a matrix, with a row of trees for each target.
  bool is_grouped_ = false;
  /// Maps each slot of the gather tables to its index in `Forest::nodes`.
  Ints slot_nodes_;
  /// The slot of the leaf reached, as [trees, rows].
  Tensor leaves_;
};

} // namespace sartor::onnx
