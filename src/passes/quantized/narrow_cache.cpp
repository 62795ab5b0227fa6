#include "passes/quantized/narrow_cache.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "passes/fusion/views.h"

namespace sartor {
namespace {

/// The float16 or int8 tensor that `x` was converted from, or null.
Tensor narrow_source(const Tensor &x) {
  auto op = match<ops::Astype>(x);
  bool is_narrow = op && (op->x.dtype() == DType::float16 || op->x.dtype() == DType::int8);
  return is_narrow ? op->x : Tensor();
}

/// Keys or values as a `dequantize_load`, if they are converted from a narrow type and perhaps
/// multiplied by one scale for each position. Otherwise null.
Tensor as_narrow_load(const Tensor &x) {
  Viewed viewed(x);
  if (Tensor stored = narrow_source(viewed.source))
    return dequantize_load(viewed.applied_to(stored), {}, {}, {}, x.dtype());
  auto product = match<ops::Multiply>(viewed.source);
  if (!product) return {};
  for (const auto &[values, scale] :
       {std::pair{product->x1, product->x2}, std::pair{product->x2, product->x1}}) {
    Tensor stored = narrow_source(values);
    if (!stored || stored.shape() != viewed.source.shape()) continue;
    std::optional<StridedView> layout = StridedView::dense(scale.shape()).broadcast(stored.shape());
    for (const Node &view : viewed.views)
      if (layout) layout = apply_view(view, *layout);
    if (layout && layout->strides.back() == 0)
      return dequantize_load(viewed.applied_to(stored),
                             viewed.applied_to(broadcast_to(scale, stored.shape())), {}, {},
                             x.dtype());
  }
  return {};
}

} // namespace

void read_narrow_cache(const Graph &graph) {
  rewrite(graph, [](const Node &node) -> Replacement {
    if (!node.is<ops::AttentionCore>()) return {};
    OpArgs args = node.args();
    bool changes = false;
    for (int key_or_value : {1, 2}) {
      Tensor &operand = args.operands[key_or_value][0];
      if (Tensor load = as_narrow_load(operand)) {
        operand = load;
        changes = true;
      }
    }
    return changes ? build(node.graph(), node.def(), args) : Replacement();
  });
}

} // namespace sartor
