#include "passes/fusion/staging.h"

namespace sartor {
namespace {

/// Union-find: for each node, the first node of its connected component within its region.
Ints components_of(const std::vector<StagedNode> &nodes, const Ints &stages) {
  Ints parents = axis_range(0, std::ssize(nodes));
  auto root = [&](int64_t node) {
    while (parents[node] != node) node = parents[node] = parents[parents[node]];
    return node;
  };
  for (int64_t i = 0; i < std::ssize(nodes); ++i)
    for (int64_t earlier : nodes[i].needs)
      if (nodes[i].is_offloaded && stages[earlier] == stages[i]) {
        auto [first, last] = std::minmax({root(i), root(earlier)});
        parents[last] = first;
      }
  for (int64_t i = 0; i < std::ssize(nodes); ++i) parents[i] = root(i);
  return parents;
}

} // namespace

Ints assign_stages(const std::vector<StagedNode> &nodes) {
  Ints stages;
  for (const StagedNode &node : nodes) {
    int64_t stage = 0;
    for (int64_t earlier : node.needs) stage = std::max(stage, stages[earlier]);
    stages.push_back(stage + ((stage % 2 == 1) != node.is_offloaded ? 1 : 0));
  }
  // A component whose results are first used by a later region moves into that region, so that
  // fewer tensors cross between devices.
  Ints components = components_of(nodes, stages);
  std::map<int64_t, int64_t> first_uses;
  for (size_t i = 0; i < nodes.size(); ++i)
    for (int64_t earlier : nodes[i].needs)
      if (nodes[earlier].is_offloaded && components[earlier] != components[i]) {
        int64_t &first = first_uses.try_emplace(components[earlier], stages[i]).first->second;
        first = std::min(first, stages[i]);
      }
  Ints moved = stages;
  for (size_t i = 0; i < nodes.size(); ++i)
    if (auto use = first_uses.find(components[i]); use != first_uses.end() && use->second % 2 == 1)
      moved[i] = use->second;
  return moved;
}

} // namespace sartor
