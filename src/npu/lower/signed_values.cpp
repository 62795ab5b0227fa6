// Subtracting 128 from a uint8 quantised value and from its zero point gives an int8 value with the
// same meaning. The shift after one op cancels the shift before the next.
#include "npu/lower/lowering.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "npu/lower/ranges.h"

namespace sartor::tosa {
namespace {

constexpr int64_t offset = 128, unit_shift = 30;
constexpr int max_code_depth = 8;

Tensor shifted(const Tensor &x, DType dtype) {
  bool to_signed = dtype == DType::int8;
  return rescale(x, Array::scalar<int32_t>(1 << unit_shift), Array::scalar<int8_t>(unit_shift),
                 dtype, to_signed ? offset : 0, to_signed ? 0 : offset);
}

/// The int8 form of `x`. An empty handle if that would need a new shift op.
Tensor cancelled(const Tensor &x, Constants &constants, int depth = 0) {
  if (std::optional<Array> known = constants.of(x)) {
    Array quantized = reinterpreted(known->copy(), DType::int8);
    for (int8_t &code : quantized.values<int8_t>()) code = static_cast<int8_t>(code ^ INT8_MIN);
    return constant(graph_of(x), quantized);
  }
  std::optional<Node> node = producer_of(x);
  if (!node || depth == max_code_depth) return {};
  if (auto op = node->as<ops::Rescale>();
      op && op->x.dtype() == DType::int8 && op->input_zero_point == 0 &&
      op->output_zero_point == offset && constants.uniform(op->multiplier) == 1 << unit_shift &&
      constants.uniform(op->shift) == unit_shift)
    return op->x;
  auto pool = node->as<ops::Pool>();
  if (!picks_elements(*node) && !(pool && pool->kind == ReduceKind::max) &&
      !node->is<ops::Maximum>() && !node->is<ops::Minimum>())
    return {};
  return with_operands(
      *node, [&](const Tensor &operand) { return cancelled(operand, constants, depth + 1); });
}

Tensor as_signed(const Tensor &x) {
  Constants constants;
  Tensor quantized = cancelled(x, constants);
  return quantized ? quantized : shifted(x, DType::int8);
}

std::vector<Tensor> signed_zero_point(const Graph &graph, const std::vector<Tensor> &zero) {
  if (zero.empty()) return {constant(graph, Array::scalar<int8_t>(-offset))};
  if (zero[0].dtype() == DType::uint8) return {as_signed(zero[0])};
  return {astype(zero[0], is_float(zero[0].dtype()) ? DType::float32 : DType::int32) - offset};
}

Replacement with_signed_codes(const Node &node) {
  bool is_contraction = node.is<ops::IntegerConv>() || node.is<ops::IntegerMatmul>();
  if (!is_contraction && !node.is<ops::Quantize>() && !node.is<ops::Dequantize>()) return {};
  OpArgs args = node.args();
  if (node.is<ops::Quantize>()) {
    if (node.result().dtype() != DType::uint8 || node.operands()[0].dtype() != DType::float32)
      return {};
    args.operands[2] = signed_zero_point(node.graph(), args.operands[2]);
    args.attributes[0] = DType::int8;
    return shifted(build(node.graph(), node.def(), args)[0], DType::uint8);
  }
  bool has_changed = false;
  for (size_t i = 0; i < (is_contraction ? 2 : 1); ++i) {
    if (args.operands[i][0].dtype() != DType::uint8) continue;
    args.operands[i] = {as_signed(args.operands[i][0])};
    args.operands[i + 2] = signed_zero_point(node.graph(), args.operands[i + 2]);
    has_changed = true;
  }
  return has_changed ? Replacement(build(node.graph(), node.def(), args)) : Replacement();
}

} // namespace

void use_signed_values(const Graph &graph) { rewrite(graph, with_signed_codes); }

} // namespace sartor::tosa
