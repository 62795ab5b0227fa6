#include "npu/partition/multiply_adds.h"

#include "graph/spatial/geometry.h"
#include "npu/tosa/file.h"
#include "support/integer.h"

namespace sartor {
namespace {

using tosa::Code;

int64_t of_body(const tosa::Module &module, const tosa::Body &body) {
  int64_t total = 0;
  for (const tosa::Operator &op : body.operators) {
    for (const tosa::Body &inner : op.bodies) total = checked_add(total, of_body(module, inner));
    if (!contains(std::array{Code::conv2d, Code::conv3d, Code::depthwise_conv2d, Code::matmul,
                             Code::transpose_conv2d},
                  op.code))
      continue;
    const Ints &weights = module[op.inputs[1]].shape;
    const Ints &counted =
        module[op.code == Code::transpose_conv2d ? op.inputs[0] : op.outputs[0]].shape;
    int64_t each = op.code == Code::matmul ? weights[1] : element_count(weights) / counted.back();
    total = checked_add(total, checked_multiply(element_count(counted), each));
  }
  return total;
}

Dim of_product(const Node &node) {
  using namespace ops;
  if (node.is<BatchMatmul>() || node.is<IntegerMatmul>())
    return element_count(node.result().shape()) * node.operands()[0].dim(-1);
  if (!node.is<Convolve>() && !node.is<IntegerConv>() && !node.is<ConvTranspose>()) return 0;
  // Convolutions that are not yet decomposed have "OIHW" weights.
  Shape weights = node.operands()[1].shape();
  Tensor counted = node.is<ConvTranspose>() ? node.operands()[0] : node.result();
  return element_count(counted.shape()) * element_count(sublist(weights, 1, std::ssize(weights)));
}

} // namespace

int64_t multiply_adds(const Node &node) {
  if (auto op = node.as<ops::CallRegion>()) {
    tosa::Module module =
        tosa::read_file(tosa::shared_bytes(match<ops::Constant>(op->module).value().value));
    return of_body(module, module.main);
  }
  Dim own = of_product(node);
  int64_t total = own.is_constant() ? own.value() : 0;
  for (const Block &region : node.regions())
    for (const Node &inner : region.nodes()) total = checked_add(total, multiply_adds(inner));
  return total;
}

} // namespace sartor
