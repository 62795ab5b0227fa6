// Reads the tree ensembles of ai.onnx.ml from their attributes.
#include "import/onnx/ml/forest.h"

#include "import/onnx/ml/scores.h"
#include "support/dtype/element.h"

namespace sartor::onnx {
namespace {

/// Such lists are too long for `expect_length`, which prints them.
template <typename T>
std::vector<T> with_count(std::string_view name, std::vector<T> values, size_t count) {
  if (values.size() != count) fail(name, " must have ", count, " entries, got ", values.size());
  return values;
}

Ints counted_list(Node &n, const std::string &name, size_t count) {
  return with_count(name, n.list(name), count);
}

/// The branches' features and rules for NaN, which all versions give alike.
std::vector<TreeNode> tree_nodes(Node &n, const Reals &thresholds) {
  for (const char *name : {"nodes_hitrates", "nodes_hitrates_as_tensor"}) n.ignore(name);
  Ints features = counted_list(n, "nodes_featureids", thresholds.size());
  Ints true_for_nan = n.list("nodes_missing_value_tracks_true");
  true_for_nan.resize(thresholds.size());
  std::vector<TreeNode> nodes;
  nodes.reserve(thresholds.size());
  for (size_t i = 0; i < thresholds.size(); ++i)
    nodes.push_back({.feature = features[i],
                     .threshold = thresholds[i],
                     .is_true_for_nan = true_for_nan[i] == 1});
  return nodes;
}

TreeNode::Test tree_test_named(const std::string &name) {
  static constexpr std::array<std::string_view, 7> names{
      "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "LEAF"};
  auto position = std::ranges::find(names, name) - names.begin();
  if (position == std::ssize(names)) fail("a mode must be one of ", names, ", got ", quote(name));
  return static_cast<TreeNode::Test>(position);
}

/// The form before opset 5. The names of the leaves' attributes start with `prefix`.
Forest forest_by_ids(Node &n, const std::string &prefix, int64_t targets) {
  Forest forest{tree_nodes(n, real_list(n, "nodes_values")), {}, targets};
  size_t count = forest.nodes.size();
  Ints trees = counted_list(n, "nodes_treeids", count);
  Ints ids = counted_list(n, "nodes_nodeids", count);
  Ints when_true = counted_list(n, "nodes_truenodeids", count);
  Ints when_false = counted_list(n, "nodes_falsenodeids", count);
  auto modes =
      with_count("nodes_modes", n.attribute<std::vector<std::string>>("nodes_modes"), count);
  std::map<int64_t, std::unordered_map<int64_t, int64_t>> positions;
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    // A tree starts with its root.
    if (!positions.contains(trees[i])) forest.roots.push_back(i);
    if (!positions[trees[i]].emplace(ids[i], i).second)
      fail("expected each node once, got node ", ids[i], " of tree ", trees[i], " again");
  }
  auto position_of = [&](int64_t tree, int64_t id) {
    auto found = positions[tree].find(id);
    if (found == positions[tree].end()) fail("expected a node of tree ", tree, ", got the id ", id);
    return found->second;
  };
  for (size_t i = 0; i < count; ++i) {
    TreeNode &node = forest.nodes[i];
    node.test = tree_test_named(modes[i]);
    if (node.test == TreeNode::Test::leaf) continue;
    node.when_true = position_of(trees[i], when_true[i]);
    node.when_false = position_of(trees[i], when_false[i]);
  }
  Reals weights = real_list(n, prefix + "_weights");
  Ints leaf_trees = counted_list(n, prefix + "_treeids", weights.size());
  Ints leaf_ids = counted_list(n, prefix + "_nodeids", weights.size());
  Ints leaf_targets = counted_list(n, prefix + "_ids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i)
    // Old converters give weights to branches too.
    if (TreeNode &node = forest.nodes[position_of(leaf_trees[i], leaf_ids[i])];
        node.test == TreeNode::Test::leaf)
      node.weights.emplace_back(leaf_targets[i], weights[i]);
  return forest;
}

/// Turns the test of whether a feature is among `members` into a chain of tests for equality.
void chain_members(Forest &forest, int64_t position, const Reals &members) {
  forest.nodes[position].test = TreeNode::Test::eq;
  forest.nodes[position].threshold = members.empty() ? std::nan("") : members[0];
  for (double member : members | std::views::drop(1)) {
    TreeNode next = forest.nodes[position];
    next.threshold = member;
    forest.nodes[position].when_false = std::ssize(forest.nodes);
    position = std::ssize(forest.nodes);
    forest.nodes.push_back(next);
  }
}

/// The form of opset 5, which lists branches and leaves apart. The leaves come after the branches.
Forest forest_by_positions(Node &n) {
  constexpr int64_t member_mode = 6;
  auto reals = [&](const char *name) { return get_elements<double>(n.attribute<Array>(name)); };
  Forest forest{tree_nodes(n, reals("nodes_splits")), n.list("tree_roots"),
                n.attribute<int64_t>("n_targets")};
  size_t count = forest.nodes.size();
  Reals weights = reals("leaf_weights");
  Ints targets = counted_list(n, "leaf_targetids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i)
    forest.nodes.push_back({.weights = {{targets[i], weights[i]}}});
  auto children = [&](const std::string &side) {
    Ints ids = counted_list(n, "nodes_" + side + "nodeids", count);
    Ints are_leaves = counted_list(n, "nodes_" + side + "leafs", count);
    for (size_t i = 0; i < count; ++i) {
      size_t limit = are_leaves[i] ? weights.size() : count;
      if (ids[i] < 0 || std::cmp_greater_equal(ids[i], limit))
        fail("expected one of ", limit, are_leaves[i] ? " leaves" : " nodes", ", got ", ids[i]);
      if (are_leaves[i]) ids[i] += static_cast<int64_t>(count);
    }
    return ids;
  };
  Ints when_true = children("true"), when_false = children("false");
  Ints modes =
      with_count("nodes_modes", get_elements<int64_t>(n.attribute<Array>("nodes_modes")), count);
  // Each set ends with a NaN.
  Reals members = n.has("membership_values") ? reals("membership_values") : Reals();
  auto next_member = members.begin();
  for (int64_t i = 0; i < std::ssize(modes); ++i) {
    if (modes[i] < 0 || modes[i] > member_mode)
      fail("a mode must be from 0 to ", member_mode, ", got ", modes[i]);
    forest.nodes[i].test = static_cast<TreeNode::Test>(modes[i]);
    forest.nodes[i].when_true = when_true[i];
    forest.nodes[i].when_false = when_false[i];
    if (modes[i] != member_mode) continue;
    if (next_member == members.end()) fail("expected membership_values for node ", i, ", got none");
    auto end = std::find_if(next_member, members.end(), [](double x) { return std::isnan(x); });
    chain_members(forest, i, Reals(next_member, end));
    next_member = end == members.end() ? end : end + 1;
  }
  return forest;
}

/// Thresholds and weights are float64 only for features of that type.
Tensor tree_features(Node &n) {
  return feature_rows(n, n.input(0).dtype() == DType::float64 ? DType::float64 : DType::float32);
}

Tensor aggregated_forest(Node &n, Forest forest, const std::string &function) {
  expect_choice("aggregate_function", function, {"AVERAGE", "SUM", "MIN", "MAX"});
  int64_t trees = std::ssize(forest.roots);
  Tensor scores = ForestWalk(std::move(forest), tree_features(n))
                      .aggregate(function == "MIN"   ? ReduceKind::min
                                 : function == "MAX" ? ReduceKind::max
                                                     : ReduceKind::sum);
  return function == "AVERAGE" ? scores / trees : scores;
}

Results tree_regressor(Node &n) {
  auto targets = n.attribute<int64_t>("n_targets");
  Tensor scores = aggregated_forest(n, forest_by_ids(n, "target", targets),
                                    n.text("aggregate_function", "SUM"));
  if (Reals base = real_list(n, "base_values"); !base.empty())
    scores = scores + real_table(n, "base_values", base, {targets}, scores.dtype());
  return astype(transformed_scores(scores, post_transform_of(n)), DType::float32);
}

Results tree_ensemble(Node &n) {
  auto choice = [&](const char *name, int64_t fallback, const std::vector<std::string> &names) {
    int64_t number = n.integer(name, fallback);
    if (number < 0 || number >= std::ssize(names))
      fail(name, " must be from 0 to ", names.size() - 1, ", got ", number);
    return names[number];
  };
  std::string function = choice("aggregate_function", 1, {"AVERAGE", "SUM", "MIN", "MAX"});
  std::string transform =
      choice("post_transform", 0, {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
  Tensor scores = aggregated_forest(n, forest_by_positions(n), function);
  return astype(transformed_scores(scores, transform), n.input(0).dtype());
}

/// Converters give the trees of a binary classifier weights for one class only, and they score the
/// second class whichever that is. Weights that are all positive add up to a probability.
Results binary_tree_classifier(Node &n, const Ints &labels, const Tensor &scores, int64_t column) {
  std::string transform = post_transform_of(n);
  bool is_probability =
      transform != "LOGISTIC" &&
      std::ranges::all_of(real_list(n, "class_weights"), [](double weight) { return weight >= 0; });
  Tensor score = slice(scores, {column}, {column + 1}, {1});
  Tensor label = label_at(labels, greater(squeeze(score, 1), is_probability ? 0.5 : 0));
  Tensor both = column == 0 ? two_class_scores(score, transform, is_probability)
                            : transformed_scores(scores, transform);
  return std::vector{label, astype(both, DType::float32)};
}

Results tree_classifier(Node &n) {
  Ints labels = class_labels(n, "classlabels_int64s");
  int64_t classes = std::ssize(labels);
  Ints weighted = n.list("class_ids");
  bool is_binary =
      classes == 2 && !weighted.empty() && weighted == Ints(weighted.size(), weighted[0]);
  // The second column of such a classifier follows from the first.
  int64_t columns = is_binary && weighted[0] == 0 ? 1 : classes;
  ForestWalk walk(forest_by_ids(n, "class", columns), tree_features(n));
  Tensor scores = walk.aggregate(ReduceKind::sum);
  Reals base = real_list(n, "base_values");
  if (!base.empty()) {
    if (classes == 2 && base.size() <= 2) base.resize(columns);
    scores = scores + real_table(n, "base_values", base, {columns}, scores.dtype());
  }
  if (is_binary) return binary_tree_classifier(n, labels, scores, weighted[0]);
  // A class without any weight or base value cannot win, even over negative scores.
  Tensor can_win = base.empty() ? walk.has_weights() : Tensor();
  Tensor ranked =
      can_win ? where(can_win, scores, -std::numeric_limits<double>::infinity()) : scores;
  Tensor label = label_at(labels, argmax(ranked, 1));
  return std::vector{label,
                     astype(transformed_scores(scores, post_transform_of(n)), DType::float32)};
}

} // namespace

std::vector<Rule> ml_tree_rules() {
  return {
      {"ai.onnx.ml.TreeEnsemble", 5, tree_ensemble},
      {"ai.onnx.ml.TreeEnsembleClassifier", 1, tree_classifier},
      {"ai.onnx.ml.TreeEnsembleRegressor", 1, tree_regressor},
  };
}

} // namespace sartor::onnx
