#include "import/onnx/ml/forest.h"

#include "support/dtype/element.h"

#include <bit>

namespace sartor::onnx {
namespace {

using TreeTest = TreeNode::Test;

/// The number of tree levels that are unrolled. Deeper trees loop until every row is at a leaf.
constexpr int64_t max_unrolled_levels = 16, levels_per_iteration = 4;

/// The nodes that the roots reach, each after both of its children.
Ints children_first(const Forest &forest) {
  enum class State : uint8_t { unseen, open, done };
  std::vector<State> states(forest.nodes.size(), State::unseen);
  Ints order, stack;
  auto push = [&](int64_t node) {
    if (node < 0 || node >= std::ssize(states))
      fail("expected one of ", states.size(), " nodes, got number ", node);
    if (states[node] == State::open) fail("expected trees, got a cycle through node ", node);
    stack.push_back(node);
  };
  for (int64_t root : forest.roots | std::views::reverse) push(root);
  while (!stack.empty()) {
    int64_t next = stack.back();
    if (states[next] == State::unseen) {
      states[next] = State::open;
      if (const TreeNode &node = forest.nodes[next]; node.test != TreeTest::leaf)
        for (int64_t child : {node.when_true, node.when_false}) push(child);
      continue;
    }
    if (std::exchange(states[next], State::done) == State::open) order.push_back(next);
    stack.pop_back();
  }
  return order;
}

/// A value for each node, from those of its children.
template <typename T, typename OfLeaf, typename OfBranch>
std::vector<T> fold_trees(const Forest &forest, OfLeaf of_leaf, OfBranch of_branch) {
  std::vector<T> values(forest.nodes.size());
  for (int64_t i : children_first(forest)) {
    const TreeNode &node = forest.nodes[i];
    values[i] = node.test == TreeTest::leaf
                    ? of_leaf(node)
                    : of_branch(values[node.when_true], values[node.when_false]);
  }
  return values;
}

/// The forest as gather tables. The roots take the first slots, and the children of a branch take
/// two adjacent slots, so a step adds 0 or 1 to the first child's slot. A leaf steps to itself.
class ForestTables {
public:
  explicit ForestTables(const Forest &forest) : nodes(forest.roots) {
    Ints children(forest.nodes.size());
    for (int64_t i : children_first(forest) | std::views::reverse) {
      const TreeNode &node = forest.nodes[i];
      if (node.test == TreeTest::leaf) continue;
      children[i] = std::ssize(nodes);
      nodes.push_back(is_true_second(node) ? node.when_false : node.when_true);
      nodes.push_back(is_true_second(node) ? node.when_true : node.when_false);
      if (node.feature < 0 || node.feature >= INT32_MAX)
        fail("a feature must be from 0 to ", INT32_MAX - 1, ", got ", node.feature);
      feature_count = std::max(feature_count, node.feature + 1);
      in_any_ |= outcomes_of(node);
      in_all_ &= outcomes_of(node);
    }
    // All fields but the threshold are packed into one word, so that one gather loads them.
    outcome_bits_ = std::bit_width(in_any_ & ~in_all_);
    feature_bits_ = std::bit_width(static_cast<uint64_t>(feature_count));
    int bits = outcome_bits_ + feature_bits_ + static_cast<int>(std::bit_width(nodes.size()));
    if (bits > 63) fail("the nodes and features must fit 63 bits together, got ", bits);
    index_type = bits < 32 ? DType::int32 : DType::int64;
    for (int64_t slot = 0; slot < std::ssize(nodes); ++slot) {
      const TreeNode &node = forest.nodes[nodes[slot]];
      bool is_leaf = node.test == TreeTest::leaf;
      int64_t word = (is_leaf ? slot : children[nodes[slot]]) << feature_bits_;
      word = (word | (is_leaf ? 0 : node.feature)) << outcome_bits_;
      words_.push_back(is_leaf ? word : word | (outcomes_of(node) & ~in_all_));
      thresholds_.push_back(is_leaf ? std::numeric_limits<double>::quiet_NaN() : node.threshold);
    }
  }

  /// Gives a function from the [trees, rows] slots of one level to those of the next.
  std::function<Tensor(const Tensor &)> stepper(const Tensor &x) const {
    Graph graph = graph_of(x);
    Tensor words = constant(graph, converted(Array::from(words_), index_type));
    Tensor thresholds = constant(graph, converted(Array::from(thresholds_), x.dtype()));
    Tensor values = reshape(x, {element_count(x.shape())});
    Tensor row_starts = iota(graph, x.dim(0)) * x.dim(1);
    return [=, this](const Tensor &slots) {
      Tensor word = take(words, slots, 0);
      Tensor feature =
          bitwise_and(right_shift(word, outcome_bits_), (int64_t{1} << feature_bits_) - 1);
      Tensor value = take(values, astype(feature, DType::int64) + row_starts, 0);
      Tensor is_second = takes_second(value, take(thresholds, slots, 0), word);
      Tensor first = right_shift(word, outcome_bits_ + feature_bits_);
      return first + astype(is_second, index_type);
    };
  }

  /// The node in each slot.
  Ints nodes;
  int64_t feature_count = 0;
  DType index_type = DType::int32;

private:
  /// The results of comparing a feature with its threshold that may lead to the second child.
  enum Outcome : uint8_t { on_nan = 1, on_equal = 2, on_greater = 4 };

  /// A NaN threshold always leads to the first child.
  static bool is_true_second(const TreeNode &node) {
    if (std::isnan(node.threshold)) return node.test != TreeTest::neq;
    return node.test == TreeTest::gt || node.test == TreeTest::gte || node.test == TreeTest::eq;
  }

  static unsigned outcomes_of(const TreeNode &node) {
    bool is_true_for_nan = node.is_true_for_nan || node.test == TreeTest::neq;
    unsigned outcomes = is_true_for_nan == is_true_second(node) ? on_nan : 0;
    if (node.test != TreeTest::leq && node.test != TreeTest::gt) outcomes |= on_equal;
    if (node.test != TreeTest::eq && node.test != TreeTest::neq) outcomes |= on_greater;
    return outcomes;
  }

  Tensor takes_second(const Tensor &value, const Tensor &threshold, const Tensor &word) const {
    Tensor result;
    auto add = [&](Outcome outcome, Tensor happens) {
      if (!(in_all_ & outcome))
        happens = logical_and(happens, not_equal(bitwise_and(word, int{outcome}), 0));
      result = result ? logical_or(result, happens) : happens;
    };
    if (in_any_ & on_greater) add(on_greater, greater(value, threshold));
    if (in_any_ & on_equal) add(on_equal, equal(value, threshold));
    if (in_any_ & on_nan) add(on_nan, isnan(value));
    return result;
  }

  /// The outcomes that some branch has, and those that all have, which need no bit. A leaf's NaN
  /// threshold rules out all outcomes but `on_nan`, so that one always needs its bit.
  unsigned in_any_ = 0, in_all_ = on_equal | on_greater;
  int outcome_bits_ = 0, feature_bits_ = 0;
  Ints words_;
  std::vector<double> thresholds_;
};

Tensor descend(const ForestTables &tables, const Tensor &x, Tensor slots, int64_t depth) {
  using Tensors = std::vector<Tensor>;
  auto step = tables.stepper(x);
  if (depth <= max_unrolled_levels) {
    for (int64_t level = 0; level < depth; ++level) slots = step(slots);
    return slots;
  }
  auto iteration = [&](const Tensors &values) {
    Tensor before = values[1];
    for (int64_t level = 1; level < levels_per_iteration; ++level) before = step(before);
    Tensor after = step(before);
    return Tensors{any(not_equal(after, before)), after};
  };
  Tensor moves = constant(graph_of(x), Array::scalar(true));
  return build_while_loop([](const Tensors &values) { return values[0]; }, iteration,
                          {moves, slots}, {})[1];
}

} // namespace

ForestWalk::ForestWalk(Forest forest, const Tensor &x)
    : forest_(std::move(forest)), dtype_(x.dtype()) {
  if (forest_.roots.empty()) fail("expected a tree, got none");
  if (forest_.targets < 1) fail("expected 1 target or more, got ", forest_.targets);
  for (const TreeNode &node : forest_.nodes)
    for (const auto &[target, weight] : node.weights)
      if (target < 0 || target >= forest_.targets)
        fail("expected one of ", forest_.targets, " targets, got number ", target);
  group_trees_by_target();
  Ints depths = fold_trees<int64_t>(
      forest_, [](const TreeNode &) { return 0; },
      [](int64_t a, int64_t b) { return std::max(a, b) + 1; });
  ForestTables tables(forest_);
  add_check(graph_of(x), {Relation::at_most, tables.feature_count, x.dim(1),
                          "the trees need {} features, got {}"});
  int64_t trees = std::ssize(forest_.roots);
  Array roots = converted(Array::from(axis_range(0, trees), {trees, 1}), tables.index_type);
  leaves_ = descend(tables, x, broadcast_to(constant(graph_of(x), roots), {trees, x.dim(0)}),
                    std::ranges::max(depths));
  slot_nodes_ = std::move(tables.nodes);
}

/// In boosting each tree serves one target, so a leaf needs one weight and not one for each target.
void ForestWalk::group_trees_by_target() {
  constexpr int64_t no_target = -1, several = -2;
  auto merge = [](int64_t a, int64_t b) {
    return a == no_target ? b : b == no_target || a == b ? a : several;
  };
  auto of_leaf = [&](const TreeNode &leaf) {
    int64_t found = no_target;
    for (const auto &[target, weight] : leaf.weights) found = merge(found, target);
    return found;
  };
  Ints targets = fold_trees<int64_t>(forest_, of_leaf, merge);
  std::map<int64_t, Ints> groups;
  int64_t longest = 0;
  for (int64_t root : forest_.roots) {
    if (targets[root] == several) return;
    Ints &group = groups[std::max<int64_t>(targets[root], 0)];
    group.push_back(root);
    longest = std::max(longest, std::ssize(group));
  }
  // Trees without weights fill the shorter groups, unless that would more than double the work.
  if (forest_.targets > 2 * std::ssize(forest_.roots) / longest) return;
  forest_.nodes.emplace_back();
  forest_.roots.clear();
  for (int64_t target = 0; target < forest_.targets; ++target) {
    groups[target].resize(longest, std::ssize(forest_.nodes) - 1);
    forest_.roots = joined(std::move(forest_.roots), groups[target]);
  }
  is_grouped_ = true;
}

/// With `counts`, each weight counts as 1.
Tensor ForestWalk::reduce_weights(ReduceKind kind, bool counts) const {
  auto neutral = get_element<double>(identity_of(kind, DType::float64), 0);
  int64_t width = is_grouped_ ? 1 : forest_.targets;
  Array table = Array::empty(dtype_, {std::ssize(slot_nodes_), width});
  for (int64_t i = 0; i < table.size(); ++i) set_element(table, i, neutral);
  for (int64_t slot = 0; slot < std::ssize(slot_nodes_); ++slot)
    for (auto [target, weight] : forest_.nodes[slot_nodes_[slot]].weights) {
      int64_t place = slot * width + (is_grouped_ ? 0 : target);
      double held = get_element<double>(table, place), added = counts ? 1 : weight;
      set_element(table, place,
                  kind == ReduceKind::sum   ? held + added
                  : kind == ReduceKind::min ? std::min(held, added)
                                            : std::max(held, added));
    }
  auto reduced = [&](const Tensor &weights, int64_t axis) {
    return kind == ReduceKind::sum   ? sum(weights, axis)
           : kind == ReduceKind::min ? min(weights, axis)
                                     : max(weights, axis);
  };
  if (!is_grouped_) return reduced(take(table, leaves_, 0), 0);
  Tensor groups =
      reshape(leaves_, {forest_.targets, leaves_.dim(0) / forest_.targets, leaves_.dim(1)});
  return transpose(reduced(take(table.reshaped({table.size()}), groups, 0), 1));
}

Tensor ForestWalk::aggregate(ReduceKind kind) const {
  Tensor scores = reduce_weights(kind, false);
  Tensor is_set = kind == ReduceKind::sum ? Tensor() : has_weights();
  return is_set ? where(is_set, scores, 0) : scores;
}

Tensor ForestWalk::has_weights() const {
  // A target always has a weight if every leaf of some tree has a weight for it.
  auto of_leaf = [](const TreeNode &leaf) {
    Ints targets;
    for (const auto &[target, weight] : leaf.weights) targets.push_back(target);
    std::ranges::sort(targets);
    return targets;
  };
  auto shared = [](const Ints &a, const Ints &b) {
    Ints both;
    std::ranges::set_intersection(a, b, std::back_inserter(both));
    return both;
  };
  std::vector<Ints> sure = fold_trees<Ints>(forest_, of_leaf, shared);
  std::set<int64_t> targets;
  for (int64_t root : forest_.roots) targets.insert(sure[root].begin(), sure[root].end());
  if (std::ssize(targets) == forest_.targets) return {};
  return greater(reduce_weights(ReduceKind::sum, true), 0);
}

} // namespace sartor::onnx
