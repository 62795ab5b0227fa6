#include "npu/import/rules.h"

namespace sartor::tosa {
namespace {

using Rule = Rules::mapped_type;

Rule unary(Tensor (*op)(const Operand &)) {
  return [op](const Call &c) { return op(c[0]); };
}

Rule binary(Tensor (*op)(const Operand &, const Operand &)) {
  return [op](const Call &c) { return op(c[0], c[1]); };
}

Rule extreme(Tensor (*op)(const Operand &, const Operand &)) {
  return [op](const Call &c) {
    if (!ignores_nan(c)) return op(c[0], c[1]);
    Tensor unless_second = where(isnan(c[1]), c[0], op(c[0], c[1]));
    return where(isnan(c[0]), c[1], unless_second);
  };
}

Tensor clamped(const Call &c) {
  const Attributes &a = c.attributes;
  Tensor y = clip(c[0], a.min_val, a.max_val);
  return ignores_nan(c) ? where(isnan(c[0]), a.min_val, y) : y;
}

Tensor shifted_right(const Call &c) {
  Tensor y = right_shift(c[0], c[1]);
  if (!c.attributes.round) return y;
  // The last bit that is shifted out. A shift by 0 has none.
  Tensor half = bitwise_and(right_shift(c[0], c[1] - 1), 1);
  return y + where(equal(c[1], 0), 0, half);
}

Tensor as_unsigned(const Tensor &x) { return astype(x, code_type(x.dtype())); }

Tensor shifted_in_zeros(const Call &c) {
  Tensor bits = as_unsigned(c[0]);
  return astype(right_shift(bits, as_unsigned(c[1])), c.result.dtype);
}

Tensor product(const Call &c) {
  DType dtype = c.is_zero(2) || c[0].dtype() != DType::int32 ? c.result.dtype : DType::int64;
  Tensor y = as(c[0], dtype);
  y = y * as(c[1], dtype);
  if (dtype != DType::int64) return y;
  Tensor shift = astype(reshape(c[2], {}), dtype);
  // A shift by -1 gives 0, which is the right rounding term when `shift` is 0.
  return astype(right_shift(y + left_shift(1, shift - 1), shift), DType::int32);
}

Tensor leading_zeros(const Call &c) {
  Tensor bits = as_unsigned(c[0]);
  for (int step = 1; step < 32; step *= 2) bits = bitwise_or(bits, right_shift(bits, step));
  return 32 - astype(bitwise_count(bits), DType::int32);
}

Tensor negated(const Call &c) {
  if (dtype_bits(c.result.dtype) == 32 || is_float(c.result.dtype)) return -c[0];
  Tensor y = -centred(c[0], c.zero_point(1), DType::int32);
  return saturate_cast(c.is_zero(2) ? y : y + astype(c.zero_point(2), DType::int32),
                       c.result.dtype);
}

Tensor converted_value(const Call &c) {
  bool rounds = is_float(c[0].dtype()) && is_integer(c.result.dtype);
  return astype(rounds ? rint(c[0]) : c[0], c.result.dtype);
}

/// The `rescale` op's own formula, for zero points that are known only at run time.
Tensor rescaled_at_run_time(const Call &c, const Tensor &x, DType dtype, const Tensor &multiplier,
                            const Tensor &shift) {
  auto wide = [&](size_t index, DType own) {
    return astype(as(reshape(c[index], {}), own), DType::int64);
  };
  Tensor value = astype(x, DType::int64);
  value = astype(value - wide(3, x.dtype()), DType::int48);
  Tensor y = rescale(value, multiplier, shift, DType::int64, 0, 0,
                     c.attributes.rounding_mode == Rounding::twice);
  return saturate_cast(y + wide(4, dtype), dtype);
}

Tensor rescaled(const Call &c) {
  const Attributes &a = c.attributes;
  Tensor x = a.input_unsigned ? as_unsigned(c[0]) : c[0];
  DType dtype = a.output_unsigned ? code_type(c.result.dtype) : c.result.dtype;
  Tensor multiplier = a.per_channel ? c[1] : reshape(c[1], {});
  Tensor shift = a.per_channel ? c[2] : reshape(c[2], {});
  if (!c.values[3].data || !c.values[4].data)
    return as(rescaled_at_run_time(c, x, dtype, multiplier, shift), c.result.dtype);
  auto zero = [&](size_t index, DType own) {
    return get_element<int64_t>(converted(*c.values[index].data, own), 0);
  };
  return as(rescale(x, multiplier, shift, dtype, zero(3, x.dtype()), zero(4, dtype),
                    a.rounding_mode == Rounding::twice),
            c.result.dtype);
}

} // namespace

Rules elementwise_rules() {
  return {
      {Code::abs, unary(abs)},
      {Code::add, binary(add)},
      {Code::arithmetic_right_shift, shifted_right},
      {Code::bitwise_and, binary(bitwise_and)},
      {Code::bitwise_not, unary(bitwise_not)},
      {Code::bitwise_or, binary(bitwise_or)},
      {Code::bitwise_xor, binary(bitwise_xor)},
      {Code::cast, converted_value},
      {Code::ceil, unary(ceil)},
      {Code::clamp, clamped},
      {Code::clz, leading_zeros},
      {Code::cos, unary(cos)},
      {Code::equal, binary(equal)},
      {Code::erf, unary(erf)},
      {Code::exp, unary(exp)},
      {Code::floor, unary(floor)},
      {Code::greater, binary(greater)},
      {Code::greater_equal, binary(greater_equal)},
      {Code::identity, unary(identity)},
      {Code::intdiv, binary(truncate_divide)},
      {Code::log, unary(log)},
      {Code::logical_and, binary(logical_and)},
      {Code::logical_left_shift, binary(left_shift)},
      {Code::logical_not, unary(logical_not)},
      {Code::logical_or, binary(logical_or)},
      {Code::logical_right_shift, shifted_in_zeros},
      {Code::logical_xor, binary(logical_xor)},
      {Code::maximum, extreme(maximum)},
      {Code::minimum, extreme(minimum)},
      {Code::mul, product},
      {Code::negate, negated},
      {Code::pow, binary(power)},
      {Code::reciprocal, unary(reciprocal)},
      {Code::rescale, rescaled},
      {Code::rsqrt, unary(rsqrt)},
      {Code::select, [](const Call &c) { return where(c[0], c[1], c[2]); }},
      {Code::sigmoid, unary(sigmoid)},
      {Code::sin, unary(sin)},
      {Code::sub, binary(subtract)},
      {Code::table,
       [](const Call &c) { return lookup_table(c[0], c[1], c[0].dtype() == DType::int16); }},
      {Code::tanh, unary(tanh)},
  };
}

} // namespace sartor::tosa
