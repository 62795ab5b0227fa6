#include "passes/layout/appends.h"

#include "graph/rewrite.h"
#include "graph/rules.h"

namespace sartor {
namespace {

/// The order of axes in which to carry a tensor; empty to leave it as it is.
using CarriedOrders = std::vector<Ints>;
/// That order, for each concatenation that appends to such a tensor.
using AppendOrders = std::unordered_map<const void *, Ints>;

/// The order for `carried`, if `next` is it after appends along one axis. Adds those to `appends`.
Ints order_for_appends(const Tensor &carried, Tensor next, AppendOrders &appends) {
  std::vector<Node> chain;
  int64_t axis = 0;
  for (; !next.is(carried); next = chain.back().operands()[0]) {
    auto op = match<ops::Concatenate>(next);
    if (!op || (!chain.empty() && normalize_axis(op->axis, next.rank()) != axis)) return {};
    axis = normalize_axis(op->axis, next.rank());
    chain.push_back(*producer_of(next));
  }
  if (chain.empty() || element_count(sublist(carried.shape(), 0, axis)) == 1) return {};
  Ints order = axis_range(0, carried.rank());
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  for (const Node &link : chain) appends[link.id()] = order;
  return order;
}

/// A transpose that merges with the one before it, so that a pair leaves no copy behind.
Tensor merged_transpose(const Tensor &x, const Ints &order) {
  auto inner = match<ops::Transpose>(x);
  if (!inner) return transpose(x, order);
  Ints both = permute(permutation_of(*inner), order);
  return std::ranges::is_sorted(both) ? inner->x : transpose(inner->x, both);
}

std::vector<Tensor> in_orders(std::vector<Tensor> values, const CarriedOrders &orders, bool undo) {
  for (size_t i = 0; i < values.size(); ++i)
    if (!orders[i].empty())
      values[i] = merged_transpose(values[i], undo ? inverse_permutation(orders[i]) : orders[i]);
  return values;
}

/// Maps each tensor that the block reads to itself, which is right for those from outside it.
void map_reads_to_themselves(const Block &block, TensorMap &map) {
  for (const Node &node : block.nodes()) {
    map_each(map, node.operands(), node.operands());
    for (const Block &inner : node.regions()) map_reads_to_themselves(inner, map);
  }
  map_each(map, block.results(), block.results());
}

/// Builds the block's nodes again on `arguments`, and gives its results.
std::vector<Tensor> replay_with_appends(const Block &block, const std::vector<Tensor> &arguments,
                                        const AppendOrders &appends) {
  TensorMap map;
  map_reads_to_themselves(block, map);
  map_each(map, block.arguments(), arguments);
  for (const Node &node : block.nodes()) {
    auto append = appends.find(node.id());
    if (append == appends.end()) {
      replay(node, node.graph(), map);
      continue;
    }
    std::vector<Tensor> parts = mapped(map, node.operands());
    for (Tensor &part : parts) part = merged_transpose(part, append->second);
    Tensor whole = concatenate(parts, 0);
    map[id_of(node.result())] = transpose(whole, inverse_permutation(append->second));
  }
  return mapped(map, block.results());
}

Replacement with_appends_first(const Node &node) {
  auto op = node.as<ops::WhileLoop>();
  if (!op) return {};
  std::vector<Tensor> carried = op->body.arguments(), next = op->body.results();
  CarriedOrders orders;
  AppendOrders appends;
  std::vector<TensorType> types = types_of(carried);
  for (size_t i = 0; i < carried.size(); ++i)
    if (!orders.emplace_back(order_for_appends(carried[i], next[i], appends)).empty())
      types[i].shape = permute(types[i].shape, orders[i]);
  if (appends.empty()) return {};

  std::vector<Tensor> initial = in_orders(op->initial, orders, false);
  Block condition = trace_block(node.graph(), types, [&](const std::vector<Tensor> &values) {
    return replay_with_appends(op->condition, in_orders(values, orders, true), {});
  });
  Block body = trace_block(node.graph(), types, [&](const std::vector<Tensor> &values) {
    return in_orders(replay_with_appends(op->body, in_orders(values, orders, true), appends),
                     orders, false);
  });
  return in_orders(
      build(node.graph(), node.def(), {{initial}, node.args().attributes, {condition, body}}),
      orders, true);
}

} // namespace

void lay_out_appends(const Graph &graph) { rewrite(graph, with_appends_first); }

} // namespace sartor
