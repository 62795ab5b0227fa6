#include "compiler/language/exported/patterns.h"

#include "graph/gradients.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

#include <unordered_set>

namespace sartor::exported {
namespace {

/// The value of a constant integer with one element.
std::optional<int64_t> integer_scalar(const Tensor &x) {
  auto op = match<ops::Constant>(before_copies(x));
  if (!op || op->value.size() != 1 || !is_integer(x.dtype())) return std::nullopt;
  return get_element<int64_t>(op->value, 0);
}

/// If one bool is a size expression of `keys` that turns true at some length, the length before.
std::optional<int64_t> threshold_in_sizes(Tensor flag, const Dim &keys) {
  for (std::optional<Node> node = producer_of(flag);
       node && is_any<ops::Reshape, ops::Astype>(*node); node = producer_of(flag))
    flag = node->operands()[0];
  auto op = match<ops::Sizes>(flag);
  if (!op || op->values.size() != 1) return std::nullopt;
  auto at = [&](int64_t length) {
    return replace_symbols(op->values[0], {{keys.symbol(), length}});
  };
  int64_t low = 1, high = INT32_MAX;
  if (at(low) != 0 || at(high) != 1) return std::nullopt;
  while (high - low > 1) {
    int64_t middle = (low + high) / 2;
    (at(middle) == 0 ? low : high) = middle;
  }
  return low;
}

bool gives_only_constants(const Block &block) {
  return std::ranges::all_of(block.results(), [](const Tensor &result) {
    return match<ops::Constant>(before_copies(result)).has_value();
  });
}

/// Rebuilds the ops from the head's matmul to the logits on the wanted positions. They work on
/// rows: tensors of [batch, positions, size] or [batch * positions, size].
class WantedRows {
public:
  WantedRows(const Tensor &logits, Tensor tokens, Tensor wanted)
      : outer_{logits.dim(0), logits.dim(1)}, tokens_(std::move(tokens)),
        wanted_(std::move(wanted)) {}

  Tensor of(const Tensor &x, bool is_before_head = false, int depth = 0) {
    constexpr int max_depth = 32;
    if (auto known = built_.find(id_of(x)); known != built_.end()) return known->second;
    std::optional<Node> node = producer_of(x);
    Tensor rows = node && depth < max_depth ? through(*node, is_before_head, depth + 1) : Tensor();
    return built_[id_of(x)] = rows ? rows : taken(x);
  }

private:
  bool has_rows(const Tensor &x) const {
    return (x.rank() == 3 && sublist(x.shape(), 0, 2) == outer_) ||
           (x.rank() == 2 && x.dim(0) == element_count(outer_));
  }

  /// The wanted `rows`, in the rank of `like`.
  Tensor shaped_like(const Tensor &rows, const Tensor &like) const {
    Shape outer{outer_[0], wanted_.dim(0)};
    return reshape(
        rows, joined(like.rank() == 3 ? outer : Shape{element_count(outer)}, Shape{like.dim(-1)}));
  }

  Tensor through(const Node &node, bool is_before_head, int depth) {
    if (node.results().size() != 1 || node.operands().empty()) return {};
    Tensor first = node.operands()[0], result = node.result();
    // The step's kernels round the head's input themselves.
    auto rounding = node.as<ops::FakeQuantize>();
    if (node.is<ops::Reshape>() || (rounding && rounding->block_size > 0 && is_before_head)) {
      bool keeps_rows = has_rows(first) && first.dim(-1) == result.dim(-1);
      Tensor rows = keeps_rows ? of(first, is_before_head, depth) : Tensor();
      return rows ? shaped_like(rows, result) : Tensor();
    }
    auto gemm = node.as<ops::Gemm>();
    bool is_head = is_any<ops::Matmul, ops::IntegerMatmul>(node) || (gemm && !gemm->transpose_a);
    if (!node.is<ops::Astype>() && (is_before_head || !(is_head || node.def().traits.elementwise)))
      return {};
    OpArgs args = node.args();
    for (size_t i = 0; i < args.operands.size(); ++i)
      for (Tensor &operand : args.operands[i]) {
        bool is_picked = has_rows(operand) && (!is_head || i == 0);
        if (is_picked) operand = of(operand, is_before_head || is_head, depth);
        if (!operand || (!is_picked && !to_static(operand.shape()))) return {};
      }
    SourceLocScope source_loc(node.graph(), node.source_loc());
    return build(node.graph(), node.def(), args)[0];
  }

  Tensor taken(const Tensor &x) const {
    if (outer_ == tokens_.shape())
      return shaped_like(take(reshape(x, joined(outer_, Shape{x.dim(-1)})), wanted_, 1), x);
    auto expanded = match<ops::ExpandDims>(x);
    auto last = expanded ? match<ops::Take>(expanded->x) : std::nullopt;
    if (!last || last->x.rank() != 3 || sublist(last->x.shape(), 0, 2) != tokens_.shape() ||
        normalize_axis(last->axis, 3) != 1 || integer_scalar(last->indices) != -1)
      return {};
    return shaped_like(take(last->x, wanted_, 1), x);
  }

  Shape outer_;
  Tensor tokens_, wanted_;
  TensorMap built_;
};

} // namespace

Tensor before_copies(Tensor x) {
  auto copies = [&](const Node &node) {
    if (!is_any<ops::Identity, ops::Astype, ops::EnsureShape, ops::Reshape>(node)) return false;
    Tensor source = node.operands()[0];
    return source.type().is_ranked() && source.shape() == x.shape() &&
           is_float(source.dtype()) == is_float(x.dtype());
  };
  for (std::optional<Node> node = producer_of(x); node && copies(*node); node = producer_of(x))
    x = node->operands()[0];
  return x;
}

std::optional<CacheAppend> CacheAppend::of(const Tensor &present) {
  std::optional<Node> node = producer_of(before_copies(present));
  if (!node) return std::nullopt;
  if (auto op = node->as<ops::Concatenate>(); op && op->arrays.size() == 2)
    return CacheAppend{*node, before_copies(op->arrays[0]), op->arrays[1],
                       normalize_axis(op->axis, present.rank()), false};
  auto op = node->as<ops::ScatterAlongAxis>();
  auto room = op ? match<ops::PadEnds>(op->x) : std::nullopt;
  if (!op || !room || node->source_loc() != producer_of(op->x).value().source_loc())
    return std::nullopt;
  return CacheAppend{*node, before_copies(room->x), op->updates,
                     normalize_axis(op->axis, present.rank()), true};
}

std::span<std::vector<Tensor>> key_limits(OpArgs &args) { return std::span(args.operands).last(3); }

std::vector<Node> attentions_by_lengths(const std::vector<Node> &nodes) {
  std::vector<Node> found;
  for (const Node &node : nodes)
    if (is_any<ops::Attention, ops::AttentionScores>(node) && !node.args().operands.back().empty())
      found.push_back(node);
  return found;
}

std::optional<LengthSwitch> LengthSwitch::of(const Node &node, const Dim &keys,
                                             const Tensor &positions) {
  if (auto op = node.as<ops::Cond>()) {
    std::optional<int64_t> threshold = threshold_in_sizes(op->predicate, keys);
    if (!threshold || !std::ranges::all_of(node.regions(), gives_only_constants))
      return std::nullopt;
    return LengthSwitch{op->predicate, *threshold};
  }
  // transformers writes max(positions) + 1 > threshold.
  auto op = node.as<ops::Greater>();
  auto count = op ? match<ops::Add>(before_copies(op->x1)) : std::nullopt;
  auto last = count ? match<ops::Max>(before_copies(count->x1)) : std::nullopt;
  std::optional<int64_t> threshold = op ? integer_scalar(op->x2) : std::nullopt;
  if (!count || !last || !threshold || integer_scalar(count->x2) != 1 ||
      !before_copies(last->x).is(before_copies(positions)))
    return std::nullopt;
  return LengthSwitch{node.result(), *threshold};
}

std::optional<int64_t> position_table_rows(const std::vector<Node> &nodes, const Tensor &tokens) {
  std::unordered_set<const void *> from_tokens{id_of(tokens)};
  auto is_from_tokens = [&](const Tensor &x) { return from_tokens.contains(id_of(x)); };
  std::optional<int64_t> rows;
  for (const Node &node : nodes) {
    if (std::ranges::any_of(node.operands(), is_from_tokens) ||
        (!node.regions().empty() && std::ranges::any_of(captured_by(node), is_from_tokens))) {
      for (const Tensor &result : node.results()) from_tokens.insert(id_of(result));
    } else if (auto op = node.as<ops::Take>()) {
      if (op->x.rank() == 2 && is_float(op->x.dtype()) && op->x.dim(0).is_constant() &&
          normalize_axis(op->axis, 2) == 0 && !to_static(op->indices.shape()))
        rows = std::min(rows.value_or(INT64_MAX), op->x.dim(0).value());
    }
  }
  return rows;
}

Tensor wanted_logits(const Tensor &logits, const Tensor &tokens, const Tensor &wanted) {
  if (tokens.dim(1) == 1) return take(logits, wanted, 1);
  Tensor rows = WantedRows(logits, tokens, wanted).of(logits);
  return rows && rows.dim(1) == wanted.dim(0) ? rows : Tensor();
}

} // namespace sartor::exported
