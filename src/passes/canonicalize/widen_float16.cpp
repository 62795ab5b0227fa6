#include "passes/passes.h"

#include "graph/element_types.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "support/shape/polynomial.h"

#include <unordered_set>

namespace sartor {
namespace {

bool is_float16(const Tensor &x) { return x.type().is_tensor() && x.dtype() == DType::float16; }

/// Whether the op needs real float16 operands, because it passes them on with their type or
/// inspects their bits or range.
bool needs_rounded_operands(const Node &node) {
  using namespace ops;
  const OpDef &def = node.def();
  return def.traits.effect || def.traits.containers || def.regions > 0 ||
         contains(std::array{&BitCast::def, &Isinf::def, &Isfinite::def, &CallRegion::def,
                             &RunDelegate::def},
                  &def);
}

bool narrows_to_float16(const Node &node) {
  auto cast = node.as<ops::Astype>();
  return cast && cast->dtype == DType::float16 && !is_float16(cast->x) &&
         !is_complex(cast->x.dtype()) && dtype_size(cast->x.dtype()) > 1;
}

class Float16Widener {
public:
  explicit Float16Widener(const std::function<bool(const Node &)> &rounds_operands)
      : rounds_operands_(rounds_operands) {}

  void visit(const Block &block) {
    std::vector<Node> nodes = block.nodes();
    find_stored(nodes, block.results());
    for (const Node &node : nodes) {
      for (const Block &region : node.regions()) visit(region);
      if (computes_weights(node))
        for (const Tensor &result : node.results()) constants_.insert(id_of(result));
      else if (narrows_to_float16(node))
        widen_cast(node);
      else if (should_widen(node))
        widen(node);
    }
  }

private:
  using Ids = std::unordered_set<const void *>;

  template <typename Set>
  static std::function<bool(const Tensor &)> is_in(const Set &set) {
    return [&set](const Tensor &x) { return set.contains(id_of(x)); };
  }

  /// Ops on constants stay as they are, for the passes that match compressed weights. Arithmetic
  /// with a small result is no part of those patterns.
  bool computes_weights(const Node &node) const {
    constexpr int64_t max_small_elements = 4096;
    std::vector<Tensor> operands = node.operands();
    if (node.is<ops::Constant>()) return true;
    if (operands.empty() || node.results().empty() || !node.regions().empty() ||
        !std::ranges::all_of(operands, is_in(constants_)))
      return false;
    return !needs_native_types(node) || node.is<ops::Dequantize>() ||
           !provably_at_most(element_count(node.result().shape()), max_small_elements);
  }

  /// A cast that an importer adds at the end of an op is dropped. A cast that the model asks for
  /// rounds values in float16's normal range, and passes others on, so that they survive too.
  void widen_cast(const Node &cast) {
    SourceLocScope source_loc(cast.graph(), cast.source_loc());
    Tensor x = cast.operands()[0];
    std::optional<Node> source = producer_of(x);
    bool is_explicit =
        !source || source->is<ops::Astype>() || source->source_loc() != cast.source_loc();
    if (is_explicit) explicit_casts_.insert(id_of(cast.result()));
    wide_[id_of(cast.result())] = build_before(cast, [&] {
      Tensor wide = astype(x, DType::float32);
      if (!is_explicit) return std::vector{wide};
      Tensor rounded = astype(astype(x, DType::float16), DType::float32);
      Tensor magnitude = abs(rounded);
      Tensor is_tiny = less(magnitude, 0x1p-14);
      return std::vector{where(logical_or(is_tiny, isinf(magnitude)), wide, rounded)};
    })[0];
  }

  /// A cast to float16 and back is there to round, and so keeps its whole effect.
  bool ends_round_trip(const Node &node) const {
    auto cast = node.as<ops::Astype>();
    if (!cast || cast->dtype == DType::float16) return false;
    std::optional<Node> source = producer_of(cast->x);
    return explicit_casts_.contains(id_of(cast->x)) ||
           (source && source->source_loc() == node.source_loc() && source->is<ops::Astype>());
  }

  /// Finds the nodes whose results become outputs, variables or the block's `results` with no
  /// arithmetic in between.
  void find_stored(const std::vector<Node> &nodes, const std::vector<Tensor> &results) {
    Ids tensors;
    for (const Tensor &result : results)
      if (is_float16(result)) tensors.insert(id_of(result));
    for (const Node &node : nodes | std::views::reverse) {
      if (!node.is<ops::Output>() &&
          (std::ranges::none_of(node.results(), is_in(tensors)) || needs_native_types(node)))
        continue;
      stored_.insert(node.id());
      for (const Tensor &operand : node.operands())
        if (is_float16(operand)) tensors.insert(id_of(operand));
    }
  }

  bool should_widen(const Node &node) const {
    std::vector<Tensor> halves = node.operands();
    std::erase_if(halves, std::not_fn(is_float16));
    if (halves.empty() || needs_rounded_operands(node) || ends_round_trip(node)) return false;
    if (needs_native_types(node)) return true;
    // A data-movement op is widened if an operand is. If its result is stored, as in a key/value
    // cache, all operands must be wide, or each run would convert the whole cache.
    return stored_.contains(node.id()) ? std::ranges::all_of(halves, is_in(wide_))
                                       : std::ranges::any_of(halves, is_in(wide_));
  }

  void widen(const Node &node) {
    SourceLocScope source_loc(node.graph(), node.source_loc());
    bool rounds_operands = rounds_operands_ && rounds_operands_(node);
    bool moves_cast =
        !needs_native_types(node) && std::ranges::any_of(node.operands(), is_in(explicit_casts_));
    auto build_wide = [&] {
      OpArgs args = node.args();
      for (std::vector<Tensor> &group : args.operands)
        for (Tensor &operand : group) {
          if (!is_float16(operand)) continue;
          auto known = wide_.find(id_of(operand));
          operand = known == wide_.end() || rounds_operands ? widened(operand) : known->second;
        }
      // A cast from float16 to float16 rounds nothing, and nor does a check of that type.
      if ((node.is<ops::Astype>() || node.is<ops::EnsureDtype>()) && is_float16(node.result()))
        return args.operands[0];
      return build(node.graph(), node.def(), args);
    };
    auto build_rounded = [&] {
      std::vector<Tensor> results = build_wide(), before = node.results();
      for (size_t i = 0; i < results.size(); ++i) {
        Tensor wide = results[i];
        if (wide.dtype() == before[i].dtype()) continue;
        results[i] = astype(wide, before[i].dtype());
        wide_[id_of(results[i])] = wide;
        if (moves_cast) explicit_casts_.insert(id_of(results[i]));
      }
      return results;
    };
    in_context(node.source_loc(), [&] { replace_node(node, build_before(node, build_rounded)); });
  }

  const std::function<bool(const Node &)> &rounds_operands_;
  /// Maps each float16 tensor to the float32 value that ops read in its place.
  TensorMap wide_;
  Ids constants_, stored_;
  /// The results of the model's own casts to float16, and of ops that only move them.
  Ids explicit_casts_;
};

} // namespace

void widen_float16(const Graph &graph, const std::function<bool(const Node &)> &rounds_operands) {
  Float16Widener(rounds_operands).visit(body_of(graph));
  remove_dead_code(graph);
}

} // namespace sartor
