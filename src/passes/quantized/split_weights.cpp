#include "passes/passes.h"

#include "graph/rules.h"
#include "passes/canonicalize/constants.h"
#include "passes/fusion/views.h"

namespace sartor {
namespace {

/// Splits a constant along `axis` into separate constants. Empty if `x` is small enough, or is not
/// constant.
std::vector<Tensor> parts_of(const Tensor &x, int64_t axis, int64_t max_bytes) {
  auto stored = match<ops::Constant>(Viewed(x).source);
  if (!stored || stored->value.byte_size() <= max_bytes || !is_constant(x) ||
      element_count(x.shape()) == 0)
    return {};
  int64_t length = x.dim(axis).value();
  int64_t step = max_bytes / (element_count(x.shape()).value() / length * dtype_size(x.dtype()));
  std::vector<Tensor> parts;
  for (int64_t first = 0; step > 0 && first < length; first += step) {
    Shape starts(x.rank(), 0), sizes = x.shape();
    starts[axis] = first;
    sizes[axis] = std::min(step, length - first);
    parts.push_back(
        constant(graph_of(x), constant_value(slice_view(x, starts, sizes, Ints(x.rank(), 1)))));
  }
  return parts;
}

Replacement split_contraction(const Node &node, int64_t axis, int64_t max_bytes) {
  std::vector<Tensor> results;
  OpArgs args = node.args();
  for (const Tensor &part : parts_of(node.operands()[1], axis, max_bytes)) {
    args.operands[1][0] = part;
    results.push_back(build(node.graph(), node.def(), args)[0]);
  }
  return results.empty() ? Replacement() : concatenate(results, -1);
}

Replacement split_table(const ops::Take &op, int64_t max_bytes) {
  int64_t axis = normalize_axis(op.axis, op.x.rank());
  std::vector<Tensor> parts = parts_of(op.x, axis, max_bytes);
  if (parts.empty()) return {};
  // This `take` checks the indices' range, and normalises negative indices.
  Tensor indices = take(iota(graph_of(op.x), op.x.dim(axis)), op.indices, 0), result;
  Tensor spread = reshape(indices, joined(indices.shape(), Shape(op.x.rank() - 1 - axis, 1)));
  for (int64_t first = 0; const Tensor &part : parts) {
    int64_t length = part.dim(axis).value();
    Tensor entries = take(part, minimum(maximum(indices - first, 0), length - 1), axis);
    result = result ? where(less(spread, first), result, entries) : entries;
    first += length;
  }
  return result;
}

} // namespace

void split_large_weights(const Graph &graph, int64_t max_bytes) {
  rewrite(graph, [&](const Node &node) -> Replacement {
    if (auto op = node.as<ops::BatchMatmul>())
      return split_contraction(node, op->x2.rank() - 1, max_bytes);
    if (auto op = node.as<ops::Convolve>(); op && op->groups == 1)
      return split_contraction(node, 0, max_bytes);
    if (auto op = node.as<ops::Take>()) return split_table(*op, max_bytes);
    return {};
  });
  remove_dead_code(graph);
}

} // namespace sartor
