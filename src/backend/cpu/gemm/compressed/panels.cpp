#include "backend/cpu/gemm/compressed/panels.h"

namespace sartor::codegen::cpu {
namespace {

double scalar_zero_point(const ops::DequantizeLoad &op) {
  if (!op.zero_point || has_many(op.zero_point)) return 0;
  return get_element<double>(match<ops::Constant>(op.zero_point).value().value, 0);
}

Value sub_factor(const Value &codes, const PackedField &field, const ops::DequantizeLoad &op) {
  Value steps = convert((codes >> field.first_bit) & ((1 << field.bits) - 1), DType::float32);
  double zero = field.bias + scalar_zero_point(op);
  return zero != 0 ? steps - zero : steps;
}

} // namespace

CompressedPanels::CompressedPanels(Kernel &kernel, const Contraction &contraction,
                                   const Tiling &tiling, const NestedLoad &op,
                                   const CompressedFormat &format)
    : PackedWeights(kernel, contraction, tiling), op(op), format(format),
      common_zero(format.bias + scalar_zero_point(op)) {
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

CompressedPanels::Block CompressedPanels::block_at(const Pointer &panel,
                                                   const Value &number) const {
  auto [super_block, index] = split_index(number, format.sub_blocks);
  return {panel + super_block * format.super_block_bytes(), index};
}

/// Joins the planes of the block's sub-scales and sub-minimums. Higher bits are not cleared.
Value CompressedPanels::sub_codes_at(const Block &block, const Value &place) const {
  std::vector<BitPlane> planes = format.sub_scales().planes;
  Value codes;
  for (const BitPlane &plane : planes) {
    auto [row, field] = split_index(block.index, 8 / plane.bits);
    Value bytes = (block.start + (row * format.nr + place + plane.offset)).load(lanes_);
    Value bits = convert(bytes, DType::int32) >> convert(field * plane.bits, DType::int32);
    if (&plane != &planes.back()) bits = bits & plane.mask();
    codes = codes ? codes | bits << plane.first_bit : bits;
  }
  return codes;
}

CompressedPanels::Factors CompressedPanels::factors_at(const Block &block,
                                                       const Value &place) const {
  auto floats = [&](const Tensor &operand, int64_t offset) {
    return convert(((block.start + offset).as(operand.dtype()) + place).load(lanes_),
                   DType::float32);
  };
  int64_t second_row = format.nr * format.scale_bytes;
  Factors factors;
  if (op.scale) factors.scale = floats(op.scale, 0);
  if (op.minimum) factors.minimum = floats(op.minimum, second_row);
  if (common_zero != 0) factors.zero = kernel_.code.number(common_zero, DType::float32, lanes_);
  if (has_many(op.zero_point)) {
    Value own = floats(op.zero_point, second_row);
    factors.zero = factors.zero ? own + factors.zero : own;
  }
  if (!op.sub_scales) return factors;
  Value codes = sub_codes_at(block, place);
  factors.scale = sub_factor(codes, format.sub_scales(), *op.sub_scales) * factors.scale;
  if (op.sub_minimums)
    factors.minimum = sub_factor(codes, format.sub_minimums(), *op.sub_minimums) * factors.minimum;
  return factors;
}

} // namespace sartor::codegen::cpu
