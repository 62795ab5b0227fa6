#include "backend/cpu/gemm/compressed/panels.h"

namespace sartor::codegen::cpu {

CompressedPanels::CompressedPanels(Kernel &kernel, const Contraction &contraction,
                                   const Tiling &tiling, const ops::DequantizeLoad &op,
                                   const CompressedFormat &format)
    : PackedWeights(kernel, contraction, tiling), op(op), format(format), common_zero(format.bias) {
  if (op.zero_point && !has_many(op.zero_point))
    common_zero += get_element<double>(match<ops::Constant>(op.zero_point).value().value, 0);
  const Weights &weights = contraction.weights;
  std::vector<Tensor> sources = packed_operands(op);
  for (Tensor &source : sources) source = kernel.region.resolve(source).first;
  auto write = [view = weights.view, format](const std::vector<Array> &arrays, std::byte *target) {
    format.write(arrays, view, target);
  };
  panels = kernel.add_constant({format.total_bytes(weights.columns().value()), sources, write,
                                nullptr, format.key(weights.view), true},
                               DType::uint8);
  panel_size = format.panel_bytes();
}

Value CompressedPanels::scales_at(const Pointer &block, const Value &place) const {
  if (!op.scale) return {};
  return convert((block.as(op.scale.dtype()) + place).load(lanes_), DType::float32);
}

Value CompressedPanels::zeros_at(const Pointer &block, const Value &place) const {
  Value common =
      common_zero != 0 ? kernel_.code.number(common_zero, DType::float32, lanes_) : Value();
  if (!has_many(op.zero_point)) return common;
  Pointer points = (block + format.nr * format.scale_bytes).as(op.zero_point.dtype());
  Value own = convert((points + place).load(lanes_), DType::float32);
  return common ? own + common : own;
}

} // namespace sartor::codegen::cpu
