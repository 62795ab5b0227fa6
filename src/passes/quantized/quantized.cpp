#include "passes/quantized/quantized.h"

#include "graph/ops.h"
#include "passes/canonicalize/constants.h"
#include "passes/passes.h"

namespace sartor {
namespace {

bool has_small_types(const Block &block) {
  return std::ranges::any_of(block.nodes(), [](const Node &node) {
    auto is_small = [](const Tensor &x) {
      return x.dtype() != DType::boolean && dtype_size(x.dtype()) <= 2;
    };
    return std::ranges::any_of(node.results(), is_small) ||
           std::ranges::any_of(node.regions(), has_small_types);
  });
}

} // namespace

void prepare_quantized(const Graph &graph, const QuantizedKernels &kernels,
                       const std::function<bool(const Node &)> &keep) {
  if (!has_small_types(body_of(graph))) return;
  decompose(graph, [&](const Node &node) {
    if (node.is<ops::Quantize>()) return !is_constant(node.operands()[0]);
    // `keep_weights_compressed` may leave activations' rounding by blocks to the kernel.
    if (auto op = node.as<ops::FakeQuantize>())
      return op->block_size > 0 && !is_constant(op->scale);
    return node.is<ops::Dequantize>() || keep(node);
  });
  simplify_without_expanding(graph);
  if (kernels.data_type) find_integer_contractions(graph, kernels);
  keep_weights_compressed(graph, kernels);
}

} // namespace sartor
