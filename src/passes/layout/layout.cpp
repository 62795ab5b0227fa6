// Layout propagation by transpose sinking. A decomposed convolution produces channels-last data and
// then transposes it. Sinking that transpose past the ops that follow brings it to the next
// convolution's transpose, and the two cancel.
#include "passes/passes.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "passes/layout/channel_groups.h"
#include "passes/layout/reordering.h"
#include "passes/layout/windows.h"

#include <unordered_map>

namespace sartor {
namespace {

class TransposeSinker {
public:
  explicit TransposeSinker(const KeptComposites *kept) : kept_(kept) {}

  Replacement visit(const Node &node) {
    if (node.results().size() != 1) return {};
    // Nodes are visited before their users, so the entry of a reused address is always overwritten.
    const void *id = id_of(node.result());
    if (auto settled = settled_.extract(id)) {
      channels_last_[id] = settled.mapped();
      return {};
    }
    channels_last_[id] = gives_channels_last(node);
    Tensor replacement = rewritten(node);
    return replacement ? Replacement(replacement) : Replacement();
  }

private:
  /// Whether the op commutes with a transpose, once its axis attributes are permuted.
  bool ignores_order(const Node &node) const {
    if (kept_ && kept_->ignores_order(node)) return true;
    return node.def().traits.elementwise || node.is<ops::Reduce>() || node.is<ops::Concatenate>() ||
           node.is<ops::SliceView>() || node.is<ops::PadConstant>() || node.is<ops::BroadcastTo>();
  }

  bool gives_channels_last(const Node &node) const {
    if (node.is<ops::Convolve>() || node.is<ops::Pool>()) return true;
    if (kept_ && kept_->gives_channels_last(node)) return true;
    const Shape &shape = node.result().type().shape;
    if (auto op = node.as<ops::Reshape>())
      return is_channels_last(op->x) && !shape.empty() && shape.back() != 1;
    if (auto op = node.as<ops::Take>()) return is_channels_last(op->x);
    return ignores_order(node) && std::ranges::any_of(node.operands(), [&](const Tensor &x) {
             return x.shape().size() == shape.size() && is_channels_last(x);
           });
  }

  bool is_channels_last(const Tensor &x) const {
    auto entry = channels_last_.find(id_of(x));
    return entry != channels_last_.end() && entry->second;
  }

  /// Empty unless `x` is a transpose of channels-last data.
  std::optional<Reordered> reordered(const Tensor &x) const {
    auto op = match<ops::Transpose>(x);
    if (!op || !is_channels_last(op->x)) return std::nullopt;
    return Reordered{op->x, permutation_of(*op)};
  }

  std::optional<ChannelGroups> grouped(const Tensor &x) const {
    auto op = match<ops::Reshape>(x);
    std::optional<Reordered> image = reordered(op ? op->x : x);
    return image ? ChannelGroups::of(*image, x.shape()) : std::nullopt;
  }

  /// Records a newly built node's layout, and keeps the node from being rewritten again.
  Tensor settle(const Tensor &x, bool is_last) {
    settled_[id_of(x)] = is_last;
    return x;
  }

  Tensor sunk(const Tensor &source, const Ints &order) {
    return Reordered{settle(source, true), order}.tensor();
  }

  Tensor regrouped(const ChannelGroups &groups, const Tensor &image) {
    Tensor x = sunk(image, groups.image.order);
    return x.shape() == groups.shape ? x : settle(reshape(x, groups.shape), false);
  }

  Tensor rewritten(const Node &node) {
    if (auto op = node.as<ops::Transpose>()) {
      std::optional<Reordered> x = reordered(op->x);
      return x ? x->transposed(permutation_of(*op)).tensor() : Tensor();
    }
    if (auto op = node.as<ops::Reshape>()) return sink_reshape(op->x, node.result());
    if (auto op = node.as<ops::Take>()) return sink_take(*op);
    if (Tensor pooled = kept_ ? Tensor() : pool_by_planes(node))
      return sunk(pooled, joined(Ints{0}, axis_range(2, pooled.rank()), Ints{1}));
    if (auto op = node.as<ops::LayerNormCore>()) {
      std::optional<ChannelGroups> groups = grouped(op->x);
      return groups ? regrouped(*groups, groups->standardized(op->epsilon)) : Tensor();
    }
    // A `bit_cast` to the same type only asks for channels-last memory, which the operand has.
    if (auto op = node.as<ops::BitCast>();
        op && op->dtype == op->x.dtype() && is_channels_last(op->x))
      return op->x;
    if (!ignores_order(node)) return {};
    if (std::optional<Ints> order = leading_order(node))
      return sunk(in_order(node, *order), *order);
    return node.def().traits.elementwise ? sink_into_groups(node) : Tensor();
  }

  Tensor sink_reshape(const Tensor &x, const Tensor &result) {
    if (x.shape() == result.shape()) return x;
    if (auto inner = match<ops::Reshape>(x)) return reshape(inner->x, result.shape());
    std::optional<Reordered> before = reordered(x);
    auto standardizes = [](const Node &user) { return user.is<ops::LayerNormCore>(); };
    if (!before || (grouped(result) && std::ranges::any_of(users_of(result), standardizes)))
      return {};
    std::optional<Reordered> after = before->reshaped(result.shape());
    return after ? sunk(after->source, after->order) : Tensor();
  }

  Tensor sink_take(const ops::Take &op) {
    std::optional<Reordered> x = reordered(op.x);
    if (!x) return {};
    Reordered taken = x->taken(op.indices, normalize_axis(op.axis, op.x.rank()));
    return sunk(taken.source, taken.order);
  }

  /// The permutation of the operand whose layout the op should adopt.
  std::optional<Ints> leading_order(const Node &node) const {
    const Shape &shape = node.result().shape();
    bool broadcasts = node.def().traits.elementwise;
    std::optional<Ints> of_whole, of_part;
    for (const Tensor &operand : node.operands()) {
      if (operand.shape().size() != shape.size()) continue;
      bool is_whole = !broadcasts || operand.shape() == shape;
      if (broadcasts && is_whole && is_channels_last(operand)) return std::nullopt;
      std::optional<Reordered> x = reordered(operand);
      if (x && is_whole && !of_whole) of_whole = x->order;
      if (x && x->is_channels_first()) of_part = x->order;
    }
    return of_whole ? of_whole : of_part;
  }

  /// Rebuilds the op so that transposing its result by `order` gives the original result.
  Tensor in_order(const Node &node, const Ints &order) const {
    int64_t rank = std::ssize(order);
    Ints back = inverse_permutation(order);
    OpArgs args = node.args();
    for (std::vector<Tensor> &group : args.operands)
      for (Tensor &x : group) {
        bool is_table = node.is<ops::LookupTable>() && &group != args.operands.data();
        if (x.rank() == 0 || is_table) continue;
        if (x.rank() < rank) x = reshape(x, joined(Shape(rank - x.rank(), 1), x.shape()));
        x = reordered(x).value_or(Reordered{x, axis_range(0, rank)}).transposed(back).tensor();
      }
    const Tensor &x = args.operands[0][0];
    if (auto op = node.as<ops::Reduce>())
      return reduce(x, op->kind, resolve_axes(permute(order, op->axes), rank));
    if (auto op = node.as<ops::Concatenate>())
      return concatenate(args.operands[0], order[normalize_axis(op->axis, rank)]);
    if (auto op = node.as<ops::SliceView>())
      return slice_view(x, permute(op->starts, back), permute(op->sizes, back),
                        permute(op->steps, back));
    if (auto op = node.as<ops::PadConstant>())
      return pad_constant(x, op->value, permute(op->before, back), permute(op->after, back));
    if (node.is<ops::BroadcastTo>()) return broadcast_to(x, permute(node.result().shape(), back));
    return build(node.graph(), node.def(), args)[0];
  }

  /// Rewrites the per-group scale and shift that follow a norm to work on the channels-last image.
  Tensor sink_into_groups(const Node &node) {
    std::vector<Tensor> operands = node.operands();
    std::optional<ChannelGroups> groups = grouped(operands[0]);
    auto is_per_group = [&](const Tensor &x) { return groups->is_per_group(x); };
    if (!groups || groups->shape != node.result().shape() ||
        !std::ranges::all_of(operands | std::views::drop(1), is_per_group))
      return {};
    OpArgs args = node.args();
    for (std::vector<Tensor> &group : args.operands)
      for (Tensor &x : group) x = x.is(operands[0]) ? groups->image.source : groups->per_channel(x);
    return regrouped(*groups, build(node.graph(), node.def(), args)[0]);
  }

  const KeptComposites *kept_;
  std::unordered_map<const void *, bool> channels_last_;
  /// The `channels_last_` entries of new nodes that have not been visited yet.
  std::unordered_map<const void *, bool> settled_;
};

void sink_transposes(const Graph &graph, const KeptComposites *kept) {
  TransposeSinker sinker(kept);
  rewrite(graph, [&](const Node &node) { return sinker.visit(node); });
  simplify(graph);
}

} // namespace

void keep_channels_last(const Graph &graph) { sink_transposes(graph, nullptr); }

void keep_channels_last_with(const Graph &graph, const KeptComposites &kept) {
  sink_transposes(graph, &kept);
}

} // namespace sartor
