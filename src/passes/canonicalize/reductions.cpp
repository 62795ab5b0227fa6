#include "passes/passes.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

// With more columns, each thread's share of a row is already long enough.
constexpr int64_t max_columns = 512;
constexpr int64_t min_elements = 1 << 15;
constexpr int64_t min_row_length = 128;
// With fewer terms in each, the partial sums would be too many.
constexpr int64_t min_partial_terms = 32;

bool is_tall(const ops::Reduce &op) {
  const Dim &columns = op.x.dim(-1);
  return op.kind == ReduceKind::sum && op.axes.size() >= 2 &&
         op.axes == axis_range(0, op.x.rank() - 1) && op.x.dim(-3) != 1 && columns.is_constant() &&
         columns.value() <= max_columns && std::ranges::count(op.x.shape(), 1) + 3 <= op.x.rank() &&
         !provably_at_most(element_count(op.x.shape()), min_elements);
}

/// Whether the op finds the one maximum or minimum of many long rows, as dynamic quantisation does.
bool is_extreme_of_rows(const ops::Reduce &op) {
  return (op.kind == ReduceKind::max || op.kind == ReduceKind::min) && op.x.rank() >= 2 &&
         op.axes == axis_range(0, op.x.rank()) && provably_at_most(min_row_length, op.x.dim(-1)) &&
         std::ranges::count(op.x.shape(), 1) + 2 <= op.x.rank() &&
         !provably_at_most(element_count(op.x.shape()), min_elements);
}

} // namespace

void split_tall_sums(const Graph &graph) {
  rewrite(graph, [](const Node &node) -> Replacement {
    auto op = node.as<ops::Reduce>();
    if (op && is_extreme_of_rows(*op))
      return reduce(reduce(op->x, op->kind, {op->x.rank() - 1}), op->kind,
                    axis_range(0, op->x.rank() - 1));
    if (!op || op->x.rank() < 3 || !is_tall(*op)) return {};
    // The inner axes go first, so that each thread sums the rows that it has just computed.
    int64_t inner = op->x.rank() - 2;
    while (inner > 1 &&
           provably_at_most(element_count(sublist(op->x.shape(), inner, op->x.rank() - 1)),
                            min_partial_terms - 1) &&
           element_count(sublist(op->x.shape(), 0, inner - 1)) != 1)
      --inner;
    return reduce(reduce(op->x, ReduceKind::sum, axis_range(inner, op->x.rank() - 1)),
                  ReduceKind::sum, axis_range(0, inner));
  });
}

} // namespace sartor
