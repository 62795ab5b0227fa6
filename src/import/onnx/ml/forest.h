// Evaluates decision trees with gathers: all rows go down all trees together, one level at a time.
#pragma once

#include "graph/rules.h"

namespace sartor::onnx {

struct TreeNode {
  /// The tests are in the order of ONNX's numbers for them.
  enum class Test : uint8_t { leq, lt, gte, gt, eq, neq, leaf };

  Test test = Test::leaf;
  int64_t feature = 0;
  double threshold = 0;
  /// Positions among the forest's nodes.
  int64_t when_true = 0, when_false = 0;
  bool is_true_for_nan = false;
  /// For a leaf: targets, each with its weight.
  std::vector<std::pair<int64_t, double>> weights = {};
};

struct Forest {
  /// Branches may share a node.
  std::vector<TreeNode> nodes;
  Ints roots;
  int64_t targets = 1;
};

/// The leaf that each row reaches in each tree.
class ForestWalk {
public:
  /// `x` is [rows, features] of float32 or float64. Refuses a cycle, and a position out of range.
  ForestWalk(Forest forest, const Tensor &x);

  /// The "sum", "min" or "max" of the weights for each target, as [rows, targets] in the type of
  /// `x`. It is 0 where a row's leaves have none.
  Tensor aggregate(std::string_view kind) const;
  /// Whether a row's leaves have a weight for each target. No tensor where they always have.
  Tensor has_weights() const;

private:
  void group_trees_by_target();
  Tensor reduce_weights(std::string_view kind, bool counts) const;

  Forest forest_;
  DType dtype_;
  /// Whether the roots form a matrix, with a row of trees for each target.
  bool is_grouped_ = false;
  /// The node in each slot of the tables.
  Ints slot_nodes_;
  /// [trees, rows] of slots.
  Tensor leaves_;
};

} // namespace sartor::onnx
