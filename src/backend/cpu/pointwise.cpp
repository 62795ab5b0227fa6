#include "backend/cpu/pointwise.h"

#include "backend/common/elementwise.h"
#include "backend/common/vector_math.h"
#include "backend/cpu/ir/narrowing.h"
#include "support/dtype/element.h"

#include <cmath>
#include <numbers>

namespace sartor::codegen::cpu {
namespace {

Value rounded_within(const ops::RoundTo &op, const Value &x, const Target &target) {
  // A NaN or a very low value converts to the lowest int32, which the packs raise to 0.
  if (op.dtype == DType::uint8 && x.dtype == DType::float32 && op.low + op.offset == 0 &&
      op.offset >= 0 && can_pack_to_bytes(target, x.lanes))
    return packed_to_bytes(nearest_integer(min(op.high, x)) + op.offset);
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

/// Whether the node is a float32 exp whose result is only added to ordinary constants, as in a
/// sigmoid.
bool is_exp_for_sums(const Node &node) {
  if (!node.is<ops::Exp>() || node.result().dtype() != DType::float32) return false;
  return std::ranges::all_of(users_of(node.result()), [](const Node &user) {
    return user.is<ops::Add>() && std::ranges::any_of(user.operands(), [](const Tensor &term) {
             return std::abs(float_scalar(term).value_or(0)) > 0x1p-60;
           });
  });
}

/// 2^(a b), for a product from -127 - `shift` to 0, with an error of 1e-7. It is 0 where the
/// product rounds to that lower limit. A factor of 2^`shift` moves from the fraction to the power,
/// which must be normal.
Value two_to_the_product(const Value &a, const Operand &b, int shift) {
  auto scaled = [&](double coefficient) { return std::ldexp(coefficient, -shift); };
  // Adding this rounds to an integer, and leaves that in the lowest bits as a biased exponent.
  double rounder = 0x1.8p23 + 127 + shift;
  Value shifted = fma(a, b, rounder);
  Value r = fma(a, b, rounder - shifted);
  Value fraction = fma(r, scaled(0.00132647272), scaled(0.00967151281));
  for (double coefficient : {0.0555073374, 0.240222421, 0.693146978, 1.0})
    fraction = fma(fraction, r, scaled(coefficient));
  return fraction * bit_cast(bit_cast(shifted, DType::int32) << 23, DType::float32);
}

/// Whether the node is a float32 erf or tanh whose result is only added to 1, as in GELU. That sum
/// would cancel for a negative operand, so the node gives the sum itself.
bool gives_one_plus_result(const Node &node) {
  if (!is_any<ops::Erf, ops::Tanh>(node) || node.result().dtype() != DType::float32 ||
      !has_one_use(node.result()))
    return false;
  Node user = users_of(node.result())[0];
  return user.is<ops::Add>() && std::ranges::any_of(user.operands(), [](const Tensor &term) {
           return float_scalar(term) == 1;
         });
}

/// 1 + erf(x), with a relative error of at most 5e-7 (1 + x^2). It is 0 below about -9.2.
Value one_plus_erf(const Value &x) {
  // The minimax fit is to log2(erfc(t)) / t. At the limit, the exponent rounds to -127.
  Value t = min(9.23, apply(Builtin::abs, x));
  Value numerator =
      polynomial(t, {-1.62790157, -2.17760617, -1.28615173, -0.381341339, -0.0464698497});
  Value slope = numerator / polynomial(t, {1, 0.773443188, 0.26276841, 0.0322323911});
  Value tail = two_to_the_product(t, lockstep_barrier(slope), 0);
  return select(x < 0, tail, 2 - tail);
}

Value one_plus_tanh(const Value &x) { return 2 / (vector_exp_without_underflow(x * -2) + 1); }

} // namespace

Value emit_pointwise(Kernel &kernel, const Node &node, const Values &operands, const Value &mask) {
  if (auto op = node.as<ops::RoundTo>()) return rounded_within(*op, operands[0], kernel.target);
  if (is_exp_for_sums(node)) return vector_exp_without_underflow(operands[0]);
  if (gives_one_plus_result(node))
    return node.is<ops::Erf>() ? one_plus_erf(operands[0]) : one_plus_tanh(operands[0]);
  if (node.is<ops::Add>())
    for (size_t i = 0; i < operands.size(); ++i)
      if (auto source = producer_of(node.operands()[i]); source && gives_one_plus_result(*source))
        return operands[i];
  return emit_elementwise(
      node, operands, [&](const Value &is_bad, const Value &value, RunError run_error) {
        kernel.fail_where(mask ? is_bad & mask : is_bad, value, std::move(run_error));
      });
}

int pointwise_cost(const Node &node) {
  return node.is<ops::RoundTo>() ? 3 : elementwise_cost(node);
}

Value exp_of_negative(const Value &x, double min_argument) {
  if (x.dtype != DType::float32) return vector_exp(x);
  int shift = std::exp(min_argument) < std::numeric_limits<float>::min() ? 32 : 0;
  Value power = two_to_the_product(x, std::numbers::log2e, shift);
  return select(x < min_argument, 0, power);
}

} // namespace sartor::codegen::cpu
