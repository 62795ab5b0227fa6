#include "backend/cpu/pointwise.h"

#include "backend/common/elementwise.h"
#include "support/dtype/element.h"

namespace sartor::codegen::cpu {
namespace {

Value rounded_within(const ops::RoundTo &op, const Value &x, const Target &target) {
  // With a lower limit of exactly 0, LLVM would use two instructions.
  Value held = min(max(x, static_cast<double>(op.low) - 0.25), op.high);
  if (is_float(op.dtype))
    return apply(Builtin::rint, held) + (op.offset == 0 ? -0.0 : static_cast<double>(op.offset));
  Value whole = nearest_integer(held) + op.offset;
  // This clamp changes no value, but lets LLVM narrow with saturating pack instructions.
  if (auto [lowest, highest] = value_range(op.dtype);
      dtype_size(op.dtype) < 4 && !target.has_mask_registers())
    whole = min(max(whole, static_cast<int64_t>(lowest)), static_cast<int64_t>(highest));
  return convert(whole, op.dtype);
}

} // namespace

Value emit_pointwise(Kernel &kernel, const Node &node, const Values &operands, const Value &mask) {
  if (auto op = node.as<ops::RoundTo>()) return rounded_within(*op, operands[0], kernel.target);
  return emit_elementwise(
      node, operands, [&](const Value &is_bad, const Value &value, RunError run_error) {
        kernel.fail_where(mask ? is_bad & mask : is_bad, value, std::move(run_error));
      });
}

int pointwise_cost(const Node &node) {
  return node.is<ops::RoundTo>() ? 3 : elementwise_cost(node);
}

} // namespace sartor::codegen::cpu
