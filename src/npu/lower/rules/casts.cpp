// Conversions between types, and between scales of quantised values.
#include "npu/lower/emitter.h"

namespace sartor::tosa {
namespace {

/// CAST rounds to nearest and is undefined for NaN, while `astype` rounds towards zero and gives 0.
ValueId truncated(Emitter &e, ValueId x, const Tensor &tensor) {
  ValueId zero = e.like(x, 0);
  if (match<ops::Rint>(tensor) || match<ops::Floor>(tensor) || match<ops::Ceil>(tensor))
    return e.select(e.binary(Code::equal, x, x), x, zero);
  ValueId is_positive = e.binary(Code::greater, x, zero);
  ValueId is_negative = e.binary(Code::greater, zero, x);
  ValueId unless_positive = e.select(is_negative, e.unary(Code::ceil, x), zero);
  return e.select(is_positive, e.unary(Code::floor, x), unless_positive);
}

ValueId from_float(Emitter &e, const Tensor &tensor, DType to) {
  ValueId x = e.of(tensor);
  DType from = tensor.dtype();
  bool is_direct =
      is_float(to) && (is_half_float(from) != is_half_float(to) || from == DType::float32);
  if (!is_direct && (from != DType::float64) &&
      (is_float(to) || is_storage(from) || !is_signed_integer(to)))
    x = e.cast(x, DType::float32);
  if (is_float(to)) return e.cast(x, to);
  if (to == DType::boolean)
    return e.unary(Code::logical_not, e.binary(Code::equal, x, e.like(x, 0)));
  x = truncated(e, x, tensor);
  if (!is_signed_integer(to)) x = e.cast(e.clamped(x, 0, value_range(to).highest), DType::int32);
  return e.narrowed(x, to);
}

Emitted converted_type(Emitter &e, const Node &node) {
  auto [tensor, to] = ops::Astype::read(node.args());
  DType from = tensor.dtype();
  if (from == to) return e.of(tensor);
  if (is_float(from)) return from_float(e, tensor, to);
  ValueId x = e.of(tensor);
  if (from == DType::boolean && is_float(to) && !is_storage(to))
    return e.select(x, e.scalar(to, 1), e.scalar(to, 0));
  if (from == DType::boolean && is_float(to)) x = e.cast(x, DType::int8);
  if (from == DType::int48) throw Inexpressible{"int48 only as the operand of a rescale"};
  bool grows = is_float(to) || (to != DType::boolean && dtype_bits(to) > dtype_bits(from));
  if (grows && !is_signed_integer(from)) x = e.widened(x, from);
  return e.narrowed(is_float(to) && is_storage(to) ? e.cast(x, DType::float32) : x, to);
}

Emitted same_bits(Emitter &e, const Node &node) {
  auto [x, to] = ops::BitCast::read(node.args());
  if (x.dtype() != to && (held_type(x.dtype()) != held_type(to) || dtype_bits(to) > 16))
    throw Inexpressible{"a bit cast between integers of up to 16 bits",
                        message("one from ", x.dtype(), " to ", to)};
  return e.of(x);
}

Emitted quantized(Emitter &e, const Node &node) {
  auto op = ops::Quantize::read(node.args());
  std::optional<double> scale = e.facts.constants.uniform(op.scale),
                        zero = e.facts.constants.uniform(op.zero_point);
  if (!scale || !zero || *zero != std::trunc(*zero) ||
      !std::isnormal(static_cast<float>(1 / *scale)) || op.x.dtype() != DType::float32 ||
      (op.dtype != DType::int8 && op.dtype != DType::int16))
    return e.decomposed(node);
  ValueId steps = e.of(op.x);
  steps = e.binary(Code::mul, steps, e.like(steps, 1 / *scale));
  if (*zero == 0) return e.cast(steps, op.dtype);
  auto [lowest, highest] = value_range(op.dtype);
  steps = e.cast(e.clamped(steps, lowest - *zero, highest - *zero), DType::int32);
  return e.cast(e.binary(Code::add, steps, e.like(steps, *zero)), op.dtype);
}

/// The one axis along which a rescale's factors differ, or the rank where they are all the same.
std::optional<int64_t> channel_axis(const ops::Rescale &op) {
  Ints shape = evaluate(broadcast_shapes(op.multiplier.shape(), op.shift.shape()), {});
  auto is_long = [](int64_t size) { return size > 1; };
  if (std::ranges::count_if(shape, is_long) > 1) return std::nullopt;
  return op.x.rank() - (shape.end() - std::ranges::find_if(shape, is_long));
}

bool has_rescale_types(const ops::Rescale &op) {
  auto is_fit = [](DType dtype, int64_t zero) {
    return dtype == DType::int8 || dtype == DType::uint8 ||
           (dtype == DType::uint16 && (zero == 0 || zero == 32768)) ||
           (zero == 0 && (dtype == DType::int16 || dtype == DType::int32));
  };
  DType from = op.x.dtype();
  int signs = int{is_signed_integer(from)} + int{is_signed_integer(op.dtype)};
  return (is_fit(from, op.input_zero_point) ||
          (from == DType::int48 && op.input_zero_point == 0 && !op.double_round)) &&
         is_fit(op.dtype, op.output_zero_point) &&
         (signs == 2 || (signs == 1 && std::max(dtype_bits(from), dtype_bits(op.dtype)) <= 16));
}

/// Handles the zero points and unsigned types in int32, around a rescale that TOSA supports.
Tensor rescaled_in_steps(const ops::Rescale &op) {
  Tensor x = astype(op.x, DType::int32) - op.input_zero_point;
  return saturate_cast(rescale(x, op.multiplier, op.shift, DType::int32, 0, 0, op.double_round) +
                           op.output_zero_point,
                       op.dtype);
}

Emitted rescaled(Emitter &e, const Node &node) {
  auto op = ops::Rescale::read(node.args());
  std::optional<int64_t> axis = channel_axis(op);
  bool scale32 = op.x.dtype() != DType::int48;
  if (!axis || e.facts.assumed_ranges.magnitude(op.multiplier) > (scale32 ? INT32_MAX : INT16_MAX))
    return e.decomposed(node);
  if (!has_rescale_types(op)) {
    bool is_narrow = dtype_bits(op.x.dtype()) <= 32 && op.x.dtype() != DType::uint32 &&
                     dtype_bits(op.dtype) <= 32 && op.dtype != DType::uint32;
    return is_narrow ? e.expanded_one(node, [&] { return rescaled_in_steps(op); })
                     : e.decomposed(node);
  }
  bool per_channel = *axis < op.x.rank();
  Ints parts = three_parts(sizes_of(op.x), *axis, *axis + (per_channel ? 1 : 0));
  ValueId x = e.of(op.x);
  if (per_channel && (parts[2] > 1 || e.shape(x).back() != parts[1]))
    x = parts[2] > 1 ? e.transposed(e.reshaped(x, parts), {0, 2, 1})
                     : e.reshaped(x, {parts[0], parts[1]});
  auto factor = [&](const Tensor &tensor, DType dtype) {
    ValueId value = e.of(tensor, {element_count(sizes_of(tensor))});
    value = e.cast(e.widened(value, tensor.dtype()), dtype);
    if (e.shape(value)[0] == parts[1] || !e.module[value].data)
      return e.tiled(value, {parts[1] / e.shape(value)[0]});
    return e.module.add_constant(converted(
        Array::from(Ints(parts[1], get_element<int64_t>(*e.module[value].data, 0))), dtype));
  };
  auto zero = [&](DType dtype, int64_t value) {
    return e.module.add_constant(converted(Array::from(Ints{value}), held_type(dtype)));
  };
  ValueIds inputs{x, factor(op.multiplier, scale32 ? DType::int32 : DType::int16),
                  factor(op.shift, DType::int8), zero(op.x.dtype(), op.input_zero_point),
                  zero(op.dtype, op.output_zero_point)};
  ValueId y = e.add(Code::rescale, inputs, held_type(op.dtype), e.shape(x),
                    {.rounding_mode = op.double_round ? Rounding::twice : Rounding::single,
                     .scale32 = scale32,
                     .per_channel = per_channel,
                     .input_unsigned = !is_signed_integer(op.x.dtype()),
                     .output_unsigned = !is_signed_integer(op.dtype)});
  return parts[2] > 1 ? e.transposed(y, {0, 2, 1}) : y;
}

/// TABLE is undefined where two neighbours differ by more than an int16 holds.
bool is_too_steep(const Array &table) {
  Ints entries = get_elements<int64_t>(table);
  return std::ranges::adjacent_find(entries, [](int64_t a, int64_t b) {
           return !std::in_range<int16_t>(b - a);
         }) != entries.end();
}

Emitted looked_up(Emitter &e, const Node &node) {
  auto op = ops::LookupTable::read(node.args());
  if (!op.interpolate && (op.x.dtype() != DType::int8 ||
                          held_type(op.table.dtype()) != DType::int8 || op.table.rank() > 1))
    return e.decomposed(node);
  if (std::optional<Array> table = e.facts.constants.of(op.table);
      op.interpolate && (!table || is_too_steep(*table)))
    return e.decomposed(node);
  ValueId x = e.of(op.x);
  return e.add(Code::table, {x, e.whole(op.table)}, op.interpolate ? DType::int32 : DType::int8,
               e.shape(x));
}

} // namespace

EmitRules cast_emitters() {
  using namespace ops;
  return {{&Astype::def, converted_type},
          {&BitCast::def, same_bits},
          {&LookupTable::def, looked_up},
          {&Quantize::def, quantized},
          {&Rescale::def, rescaled}};
}

} // namespace sartor::tosa
