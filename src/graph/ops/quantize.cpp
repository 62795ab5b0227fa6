#include "graph/rules.h"

#include "support/dtype/element.h"
#include "support/integer.h"

namespace sartor::ops {
namespace {

bool is_single(const Tensor &parameter) {
  return parameter.rank() == 0 || parameter.shape() == Shape{1};
}

bool is_quantized(DType dtype) { return is_integer(dtype) || is_storage(dtype); }

/// Which elements of x share a scale and a zero point.
class Granularity {
public:
  template <typename Op>
  explicit Granularity(const Op &op)
      : x_(op.x), scale_(op.scale), zero_point_(op.zero_point), block_size_(op.block_size),
        axis_(is_single(op.scale) ? 0 : normalize_axis(op.axis, op.x.rank())) {}

  void verify() const {
    if (block_size_ < 0) fail("block_size must be 0 or more, got ", block_size_);
    if (zero_point_ && !is_float(zero_point_.dtype()) && !is_integer(zero_point_.dtype()))
      fail("zero_point must hold integers or floats, got ", zero_point_.type());
    if (!is_single(scale_) || (block_size_ > 0 && scale_.rank() == 1 && x_.rank() == 1))
      expect_shape("scale", scale_, parameter_shape());
    if (zero_point_ && !is_single(zero_point_))
      expect_shape("zero_point", zero_point_, scale_.shape());
  }

  /// x, in a shape to which `spread` broadcasts.
  Tensor grouped() const {
    if (!has_whole_blocks()) return x_;
    Shape shape = parameter_shape();
    shape.insert(shape.begin() + axis_ + 1, block_size_);
    return reshape(x_, shape);
  }

  Tensor spread(const Tensor &parameter, DType dtype) const {
    Tensor values = astype(parameter, dtype);
    if (is_single(values) || is_single(scale_)) return reshape(values, {});
    if (block_size_ == 0)
      return reshape(values, joined(Shape{x_.dim(axis_)}, Shape(x_.rank() - axis_ - 1, 1)));
    values = reshape(values, parameter_shape());
    if (has_whole_blocks()) return expand_dims(values, axis_ + 1);
    return take(values, truncate_divide(iota(graph_of(x_), x_.dim(axis_)), block_size_), axis_);
  }

private:
  Shape parameter_shape() const {
    if (block_size_ == 0) return {x_.dim(axis_)};
    Shape shape = x_.shape();
    shape[axis_] = ceil_divide(shape[axis_], block_size_);
    return shape;
  }

  bool has_whole_blocks() const {
    return block_size_ > 0 && !is_single(scale_) && x_.dim(axis_) % block_size_ == 0;
  }

  static void expect_shape(std::string_view name, const Tensor &tensor, const Shape &shape) {
    if (tensor.rank() != std::ssize(shape))
      fail(name, " must be a scalar or have the shape ", shape, ", got ", tensor.type());
    for (int64_t i = 0; i < tensor.rank(); ++i)
      require_equal(tensor.dim(i), shape[i],
                    message("axis ", i, " of ", name, " ({}) must have size {}"));
  }

  Tensor x_, scale_, zero_point_;
  int64_t block_size_;
  int64_t axis_;
};

template <typename Op>
void verify_quantization(const Op &op) {
  if (!is_float(op.x.dtype()) || is_storage(op.x.dtype()))
    fail("x must hold floats of 16 bits or more, got ", op.x.type());
  if (!is_quantized(op.dtype) || op.dtype == DType::float8_e8m0fnu)
    fail("dtype must be an integer type or a signed float of up to 8 bits, got ", op.dtype);
  Granularity(op).verify();
}

void expect_integers(std::string_view name, const Tensor &x, int max_bits) {
  if (!is_integer(x.dtype()) || dtype_bits(x.dtype()) > max_bits)
    fail(name, " must hold integers of up to ", max_bits, " bits, got ", x.type());
}

void expect_factor(const std::string &name, const Tensor &x, const Tensor &zero_point) {
  expect_integers(name, x, 16);
  if (!zero_point) return;
  expect_integers(name + "_zero_point", zero_point, 64);
  require_broadcasts_to(zero_point.shape(), x.shape());
}

Tensor centred(const Tensor &x, const Tensor &zero_point) {
  Tensor wide = astype(x, DType::int32);
  return zero_point ? reshape(wide - astype(zero_point, DType::int32), x.shape()) : wide;
}

constexpr int fraction_bits = 7;

} // namespace

TensorType Quantize::infer() const {
  verify_quantization(*this);
  return {dtype, x.shape()};
}

Tensor Quantize::decompose() const {
  Granularity groups(*this);
  DType working = computed_type(x.dtype());
  Tensor divisor = groups.spread(scale, x.dtype());
  Tensor ratio = astype(groups.grouped() / divisor, working);
  if (is_integer(dtype)) ratio = rint(ratio);
  // Unlike adding 0, this keeps the sign of a zero.
  Tensor shifted = ratio - (0 - groups.spread(zero_point, working));
  // NaN becomes the lowest quantised value, as in ONNX Runtime. The conversion alone would give 0.
  if (double lowest = value_range(dtype).lowest; is_integer(dtype) && lowest < 0)
    shifted = where(less(lowest, shifted), shifted, lowest);
  return reshape(saturate ? saturate_cast(shifted, dtype) : astype(shifted, dtype), x.shape());
}

TensorType Dequantize::infer() const {
  if (!is_quantized(x.dtype())) fail("x must hold integers or a storage type, got ", x.type());
  Granularity(*this).verify();
  return {scale.dtype(), x.shape()};
}

Tensor Dequantize::decompose() const {
  Granularity groups(*this);
  Tensor steps = astype(groups.grouped(), scale.dtype());
  if (zero_point) steps = steps - groups.spread(zero_point, scale.dtype());
  return reshape(steps * groups.spread(scale, scale.dtype()), x.shape());
}

TensorType FakeQuantize::infer() const {
  verify_quantization(*this);
  return x.type();
}

Tensor FakeQuantize::decompose() const {
  Tensor quantized = quantize(x, scale, zero_point, dtype, axis, block_size);
  Tensor y = dequantize(quantized, scale, zero_point, axis, block_size);
  // The gradient passes straight through the rounding, but not through the saturation.
  Granularity groups(*this);
  DType working = computed_type(x.dtype());
  Tensor step = groups.spread(scale, working);
  Tensor zero = groups.spread(zero_point, working);
  Tensor ratio = astype(groups.grouped(), working) / step;
  Tensor code = (is_integer(dtype) ? rint(ratio) : ratio) + zero;
  auto [lowest, highest] = value_range(dtype);
  Tensor is_within = equal(code, clip(code, lowest, highest));
  Tensor steps = reshape(astype(quantized, working), ratio.shape()) - zero;
  Tensor path = where(is_within, reroute(steps, ratio), steps) * step;
  return reroute(y, reshape(astype(path, x.dtype()), x.shape()));
}

std::vector<TensorType> DynamicQuantize::infer() const {
  return {{DType::uint8, x.shape()}, {computed_type(x.dtype()), {}}, {DType::uint8, {}}};
}

std::vector<Tensor> DynamicQuantize::decompose() const {
  Tensor lowest = minimum(min(x), 0);
  Tensor range = maximum(max(x), 0) - lowest;
  Tensor is_empty = equal(range, 0);
  Tensor scale = where(is_empty, 1, range / 255);
  Tensor zero_point = astype(rint(-(lowest / scale)), DType::uint8);
  return {quantize(x, scale, zero_point, DType::uint8), scale, zero_point};
}

TensorType LookupTable::infer() const {
  expect_integers("x", x, 16);
  if (table.rank() == 0) fail("the table must have rank 1 or more, got ", table.type());
  if (interpolate &&
      (x.dtype() != DType::int16 || table.dtype() != DType::int16 || table.rank() > 1))
    fail("to interpolate, expected int16 and a vector of int16, got ", x.type(), " and ",
         table.type());
  int64_t values = int64_t{1} << dtype_bits(x.dtype());
  require_equal(table.dim(0), interpolate ? (values >> fraction_bits) + 1 : values,
                "the table's length ({}) must be {}");
  return {interpolate ? DType::int32 : table.dtype(),
          joined(x.shape(), sublist(table.shape(), 1, table.rank()))};
}

Tensor LookupTable::decompose() const {
  Tensor position = astype(x, DType::int32) - value_range(x.dtype()).lowest;
  if (!interpolate) return take(table, position, 0);
  Tensor entries = astype(table, DType::int32);
  Tensor index = right_shift(position, fraction_bits);
  Tensor below = take(entries, index, 0);
  Tensor slope = take(entries, index + 1, 0) - below;
  Tensor rise = slope * bitwise_and(position, (1 << fraction_bits) - 1);
  return left_shift(below, fraction_bits) + rise;
}

TensorType IntegerMatmul::infer() const {
  expect_factor("x1", x1, x1_zero_point);
  expect_factor("x2", x2, x2_zero_point);
  return {DType::int32, Matmul{x1, x2}.infer().shape};
}

Tensor IntegerMatmul::decompose() const {
  Tensor rows = centred(x1, x1_zero_point);
  return matmul(rows, centred(x2, x2_zero_point));
}

TensorType IntegerConv::infer() const {
  expect_factor("x", x, x_zero_point);
  expect_factor("weights", weights, weights_zero_point);
  Conv plain{x, weights, {}, strides, pads, dilations, groups, padding, layout, weight_layout};
  return {DType::int32, plain.infer().shape};
}

Tensor IntegerConv::decompose() const {
  Tensor data = centred(x, x_zero_point);
  return conv(data, centred(weights, weights_zero_point), {},
              {strides, pads, dilations, groups, padding, layout, weight_layout});
}

TensorType Rescale::infer() const {
  expect_integers("x", x, 48);
  for (const auto &[name, factor] : {std::pair{"multiplier", multiplier}, {"shift", shift}}) {
    expect_integers(name, factor, 64);
    require_broadcasts_to(factor.shape(), x.shape());
  }
  if (!is_integer(dtype)) fail("dtype must be an integer type, got ", dtype);
  for (auto [zero_point, holder] :
       {std::pair{input_zero_point, x.dtype()}, {output_zero_point, dtype}})
    if (get_element<int64_t>(scalar_array(holder, zero_point), 0) != zero_point)
      fail("expected a zero point that ", holder, " holds, got ", zero_point);
  return {dtype, x.shape()};
}

Tensor Rescale::decompose() const {
  Tensor value = astype(x, DType::int64) - input_zero_point;
  Tensor distance = astype(shift, DType::int64);
  Tensor total = value * astype(multiplier, DType::int64);
  total = total + left_shift(1, distance - 1);
  if (double_round) {
    Tensor nudge = where(less(value, 0), -(1 << 30), 1 << 30);
    total = total + where(greater(distance, 31), nudge, 0);
  }
  return reshape(saturate_cast(right_shift(total, distance) + output_zero_point, dtype), x.shape());
}

TensorType DequantizeLoad::infer() const { return {dtype, x.shape()}; }

Tensor DequantizeLoad::decompose() const {
  Dim columns = x.dim(-1), rows = element_count(sublist(x.shape(), 0, x.rank() - 1));
  auto by_blocks = [&](const Tensor &y, const Tensor &parameter, auto combine) {
    if (!parameter) return y;
    Tensor values = astype(parameter, dtype);
    // Attention's scales have the shape of its keys or values, and are equal along the last axis.
    if (values.rank() == 0 || values.rank() > 2) return combine(y, values);
    Tensor blocks = reshape(y, {values.dim(0), rows / values.dim(0), columns});
    return reshape(combine(blocks, expand_dims(values, 1)), y.shape());
  };
  Tensor steps;
  if (table) {
    Tensor groups = truncate_divide(iota(graph_of(x), columns), table_columns);
    Tensor starts = minimum(groups, table.dim(0) - 1) * table.dim(1);
    Tensor entries = reshape(table, {-1});
    steps = astype(take(entries, astype(x, DType::int64) + starts, 0), dtype);
  } else {
    steps = by_blocks(astype(x, dtype), zero_point, std::minus());
  }
  Tensor y = by_blocks(steps, scale, std::multiplies());
  return as_float16 ? astype(astype(y, DType::float16), dtype) : y;
}

TensorType QuantizedMatmul::infer() const {
  if (x.rank() < 2 || weights.rank() != 2)
    fail("expected matrices and one matrix, got ", x.type(), " and ", weights.type());
  require_equal(x.dim(-1), weights.dim(0), "the columns ({}) must equal the weights' rows ({})");
  TensorType type{dtype, x.shape()};
  type.shape.back() = weights.dim(1);
  return type;
}

Tensor QuantizedMatmul::decompose() const {
  Tensor data = x.dtype() == dtype ? x : dequantize_load(x, {}, x_zero_point, {}, dtype);
  return batch_matmul(data, dequantize_load(weights, scale, zero_point, table, dtype, as_float16,
                                            sum_bits, value_bits));
}

TensorType RoundTo::infer() const { return {dtype, x.shape()}; }

Tensor RoundTo::decompose() const {
  Tensor raised = where(less(low, x), x, low);
  return astype(rint(minimum(raised, high)) + offset, dtype);
}

} // namespace sartor::ops
