#include "passes/passes.h"

#include "graph/rewrite.h"
#include "graph/rules.h"

#include <unordered_map>

namespace sartor {
namespace {

class TransposeSinker {
public:
  Replacement visit(const Node &node) {
    if (node.results().size() != 1) return {};
    std::vector<Tensor> operands = node.operands();
    bool can_sink = node.def().traits.elementwise || node.is<ops::Reduce>() ||
                    node.is<ops::Concatenate>() ||
                    (node.is<ops::Take>() && operands[1].rank() == 1);
    auto any_operand = [&](auto test) {
      return can_sink && std::ranges::any_of(operands, [&](const Tensor &operand) {
               return operand.rank() == node.result().rank() && test(operand);
             });
    };
    // Every node is seen before its users, so an address that is used again is set again.
    bool is_last = node.is<ops::Convolve>() || node.is<ops::Pool>() ||
                   any_operand([&](const Tensor &x) { return is_channels_last(x); });
    channels_last_[id_of(node.result())] = is_last;
    if (is_last || !any_operand([&](const Tensor &x) { return bool(channels_last_source(x)); }))
      return {};
    return sink(node);
  }

private:
  bool is_channels_last(const Tensor &x) const {
    auto entry = channels_last_.find(id_of(x));
    return entry != channels_last_.end() && entry->second;
  }

  /// The channels-last tensor of which `x` is the channels-first form.
  Tensor channels_last_source(const Tensor &x) const {
    auto op = match<ops::Transpose>(x);
    bool matches = op && is_channels_last(op->x) &&
                   permutation_of(*op) == inverse_permutation(channels_last_order(x.rank()));
    return matches ? op->x : Tensor();
  }

  Tensor to_channels_last(const Tensor &x, int64_t rank) const {
    if (x.rank() == 0) return x;
    if (Tensor source = x.rank() == rank ? channels_last_source(x) : Tensor()) return source;
    Tensor full = reshape(x, joined(Shape(rank - x.rank(), 1), x.shape()));
    return transpose(full, channels_last_order(rank));
  }

  Tensor sink(const Node &node) const {
    int64_t rank = node.result().rank();
    Ints back = inverse_permutation(channels_last_order(rank));
    if (auto op = node.as<ops::Take>())
      return transpose(
          take(to_channels_last(op->x, rank), op->indices, back[normalize_axis(op->axis, rank)]),
          back);
    OpArgs args = node.args();
    for (std::vector<Tensor> &group : args.operands)
      for (Tensor &operand : group) operand = to_channels_last(operand, rank);
    if (auto op = node.as<ops::Reduce>())
      return transpose(
          reduce(args.operands[0][0], op->kind, resolve_axes(permute(back, op->axes), rank)), back);
    if (auto op = node.as<ops::Concatenate>())
      return transpose(concatenate(args.operands[0], back[normalize_axis(op->axis, rank)]), back);
    return transpose(build(node.graph(), node.def(), args)[0], back);
  }

  std::unordered_map<const void *, bool> channels_last_;
};

} // namespace

void keep_channels_last(const Graph &graph) {
  TransposeSinker sinker;
  rewrite(graph, [&](const Node &node) { return sinker.visit(node); });
  simplify(graph);
}

} // namespace sartor
