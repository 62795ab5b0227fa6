#include "passes/passes.h"

#include "graph/rules.h"
#include "passes/canonicalize/constants.h"
#include "passes/fusion/roles.h"
#include "passes/fusion/views.h"
#include "support/dtype/element.h"

namespace sartor {
namespace {

/// `x` as float16, if `x` was converted from float16, or if `may_be_constant` and `x` is a constant
/// that float16 holds exactly. Otherwise null.
Tensor as_halves(const Tensor &x, bool may_be_constant) {
  Viewed viewed(x);
  if (auto op = match<ops::Astype>(viewed.source); op && op->x.dtype() == DType::float16)
    return viewed.applied_to(op->x);
  auto stored = match<ops::Constant>(viewed.source);
  if (!stored || !may_be_constant) return {};
  Array halves = converted(stored->value, DType::float16);
  if (bytes_of(converted(halves, DType::float32)) != bytes_of(stored->value)) return {};
  return viewed.applied_to(constant(graph_of(x), halves));
}

} // namespace

void read_half_operands(const Graph &graph) {
  rewrite(graph, [](const Node &node) -> Replacement {
    if (!is_contraction(node) || node.result().dtype() != DType::float32) return {};
    OpArgs args = node.args();
    bool changes = false;
    for (int side = 0; side < 2; ++side) {
      Tensor &operand = args.operands[side][0];
      if (Tensor halves = as_halves(operand, changes)) {
        operand = dequantize_load(halves, {}, {}, {}, DType::float32);
        changes = true;
      }
    }
    return changes ? build(node.graph(), node.def(), args) : Replacement();
  });
}

} // namespace sartor
