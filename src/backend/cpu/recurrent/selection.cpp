// In the kernel, each thread reads all weights of a direction at every step. In a loop of matmuls,
// threads divide the weights, but each step takes several launches, and packs any weights that are
// not constant.
#include "backend/cpu/recurrent/recurrent.h"

#include "backend/common/backend.h"
#include "backend/cpu/recurrent/step_weights.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "passes/fusion/roles.h"
#include "support/shape/polynomial.h"

#include <unordered_set>

namespace sartor::codegen::cpu {
namespace {

// Weights of up to this many L2 caches are assumed to stay in the L3 cache.
constexpr int64_t max_weight_caches = 8;
// With fewer rows in all directions, such weights keep too few threads busy.
constexpr int64_t min_rows_for_large_weights = 16;

/// Whether `x` depends on constants alone, and so will be folded into one.
bool comes_from_constants(const Tensor &x) {
  std::unordered_set<const void *> seen;
  for (std::vector<Tensor> open{x}; !open.empty();) {
    std::optional<Node> node = producer_of(open.back());
    open.pop_back();
    if (!node || node->is<ops::Input>() || !node->regions().empty()) return false;
    if (seen.insert(node->id()).second) open = joined(std::move(open), node->operands());
  }
  return true;
}

/// Whether the kernel wins at any batch size. With one direction, weights that nearly fill the L2
/// cache are better divided.
bool has_small_weights(const RecurrenceSizes &sizes, const Target &target) {
  return direction_bytes(sizes) <=
         (sizes.directions > 1 ? target.cache_bytes : target.cache_bytes * 3 / 4);
}

} // namespace

bool has_recurrence_kernel(const Node &node, const Target &target) {
  if (!is_recurrence(node) || node.result().dtype() != DType::float32) return false;
  RecurrenceSizes sizes(node);
  if (!sizes.units.is_constant() || sizes.units == 0) return false;
  return has_small_weights(sizes, target) ||
         (direction_bytes(sizes) <= max_weight_caches * target.cache_bytes &&
          !comes_from_constants(sizes.weights) &&
          !provably_at_most(sizes.batch * sizes.directions, min_rows_for_large_weights - 1));
}

void branch_on_batch(const Graph &graph, const Target &target) {
  // The rewrite also visits the ops that it builds.
  std::unordered_set<const void *> copies;
  rewrite(graph, [&](const Node &node) -> Replacement {
    if (!is_recurrence(node) || copies.contains(node.id())) return {};
    RecurrenceSizes sizes(node);
    if (has_small_weights(sizes, target) || sizes.batch.is_constant()) return {};
    auto kernel = [&] {
      std::vector<Tensor> results = build(graph, node.def(), node.args());
      copies.insert(producer_of(results[0]).value().id());
      return results;
    };
    Tensor rows = reshape(sartor::sizes(graph, {sizes.batch * sizes.directions}), {});
    return build_cond(less_equal(min_rows_for_large_weights, rows), kernel,
                      [&] { return node.def().decompose(node.args()); }, {});
  });
  if (copies.empty()) return;
  decompose(graph, [](const Node &node) {
    return is_common_composite(node) || is_recurrence(node) || node.is<ops::AttentionCore>();
  });
  simplify(graph);
}

} // namespace sartor::codegen::cpu
