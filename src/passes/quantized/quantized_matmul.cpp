#include "passes/passes.h"

#include "graph/rules.h"
#include "passes/canonicalize/constants.h"
#include "passes/quantized/blocked_rows.h"

namespace sartor {

void form_quantized_matmuls(const Graph &graph) {
  rewrite(graph, [](const Node &node) -> Replacement {
    auto op = node.as<ops::BatchMatmul>();
    auto weights = op ? match<ops::DequantizeLoad>(op->x2) : std::nullopt;
    if (!op || !weights || op->x2.rank() != 2 || !is_constant(NestedLoad(*weights).x)) return {};
    auto data = match<ops::DequantizeLoad>(op->x1);
    return quantized_matmul(data ? data->x : op->x1, weights->x, data ? data->zero_point : Tensor(),
                            weights->scale, weights->zero_point, weights->table, weights->dtype,
                            weights->as_float16, weights->sum_bits, weights->value_bits);
  });
}

} // namespace sartor
