#include "import/onnx/rules.h"

#include "graph/spatial/geometry.h"
#include "support/dtype/element.h"

namespace sartor::onnx {
namespace {

/// An attribute that names an element type, for which 0 means none.
std::optional<DType> optional_type(Node &n, std::string_view name) {
  int64_t number = n.integer(name, 0);
  return number == 0 ? std::nullopt : std::optional(element_type(number));
}

void expect_type_of(std::string_view name, const Tensor &zero_point, DType dtype) {
  if (zero_point && zero_point.dtype() != dtype)
    fail(name, " must hold ", dtype, ", got ", zero_point.type());
}

/// The type in which x is divided by the scale.
DType division_type(Node &n) {
  if (std::optional<DType> chosen = optional_type(n, "precision")) return *chosen;
  DType scale = n.input(1).dtype();
  if (is_integer(scale)) return DType::float64;
  return is_storage(scale) ? DType::float32 : scale;
}

Results quantized(Node &n) {
  Tensor zero_point = n.optional_input(2);
  DType dtype =
      optional_type(n, "output_dtype").value_or(zero_point ? zero_point.dtype() : DType::uint8);
  expect_type_of("y_zero_point", zero_point, dtype);
  DType precision = division_type(n);
  Tensor x = astype(n.input(0), precision);
  return quantize(x, astype(n.input(1), precision), zero_point ? Operand(zero_point) : Operand(0),
                  dtype, n.integer("axis", 1), n.integer("block_size", 0),
                  n.flag("saturate", true));
}

Results dequantized(Node &n) {
  Tensor zero_point = n.optional_input(2);
  expect_type_of("x_zero_point", zero_point, n.input(0).dtype());
  DType dtype = optional_type(n, "output_dtype").value_or(n.input(1).dtype());
  if (!is_float(dtype) || is_storage(dtype))
    fail("output_dtype must be a float type of 16 bits or more, got ", dtype);
  Tensor scale = astype(n.input(1), computed_type(dtype));
  return astype(
      dequantize(n.input(0), scale, zero_point, n.integer("axis", 1), n.integer("block_size", 0)),
      dtype);
}

/// A vector gets `trailing` axes of size 1, which lines it up with the rows or the channels.
Tensor lined_up(const Tensor &parameter, int64_t trailing) {
  if (!parameter || parameter.rank() != 1) return parameter;
  return reshape(parameter,
                 parameter.dim(0) == 1
                     ? Shape{}
                     : joined(parameter.shape(), Shape(std::max<int64_t>(trailing, 0), 1)));
}

Tensor per_row(const Tensor &parameter) { return lined_up(parameter, 1); }
Tensor per_column(const Tensor &parameter) { return lined_up(parameter, 0); }

Results matmul_of_integers(Node &n) {
  Tensor row_zeros = per_row(n.optional_input(2));
  return integer_matmul(n.input(0), n.input(1), row_zeros, per_column(n.optional_input(3)));
}

Tensor as_float(const Tensor &x) { return astype(x, DType::float32); }

/// Requantises accumulators to the result's type. The scales broadcast to the accumulators.
Tensor requantized(const Tensor &sums, const std::array<Tensor, 3> &scales,
                   const Tensor &zero_point) {
  for (const Tensor &parameter : {scales[0], scales[1], scales[2], zero_point})
    if (parameter.rank() > sums.rank())
      fail("expected scales and zero points of rank ", sums.rank(), " at most, got ",
           parameter.type());
  Tensor factor = as_float(scales[0]);
  factor = factor * as_float(scales[1]);
  factor = factor / as_float(scales[2]);
  Tensor steps = as_float(sums) * factor;
  // In this form, the TOSA export can recover the integer computation.
  if (is_integer(zero_point.dtype()) && zero_point.rank() == 0)
    return reshape(quantize(steps, 1, zero_point, zero_point.dtype()), sums.shape());
  if (is_integer(zero_point.dtype())) steps = rint(steps);
  return reshape(saturate_cast(steps + as_float(zero_point), zero_point.dtype()), sums.shape());
}

Tensor centred_floats(const Tensor &x, const Tensor &zero_point) {
  Tensor wide = as_float(x);
  return reshape(wide - as_float(zero_point), x.shape());
}

Results quantized_matmul(Node &n) {
  Tensor a = n.input(0);
  Tensor b = n.input(3);
  Shape shape = ops::Matmul{a, b}.infer().shape;
  // The scales line up with the matmul's result only while it has both axes.
  if (a.rank() == 1) a = expand_dims(a, 0);
  if (b.rank() == 1) b = expand_dims(b, 1);
  Tensor a_zero = per_row(n.input(2));
  Tensor b_zero = per_column(n.input(5));
  Tensor sums;
  if (is_integer(a.dtype()) && is_integer(b.dtype())) {
    sums = integer_matmul(a, b, a_zero, b_zero);
  } else {
    a = centred_floats(a, a_zero);
    sums = matmul(a, centred_floats(b, b_zero));
  }
  std::array scales{per_row(n.input(1)), per_column(n.input(4)), per_row(n.input(6))};
  return reshape(requantized(sums, scales, per_row(n.input(7))), shape);
}

Tensor convolved(Node &n, const Tensor &x, size_t weights, const Tensor &x_zero,
                 const Tensor &weights_zero) {
  IntegerConvOptions options = integer_conv_options(n, weights);
  int64_t rank = n.input(weights).rank();
  Tensor data_zero = lined_up(x_zero, rank - 2);
  return integer_conv(x, n.input(weights), data_zero, lined_up(weights_zero, rank - 1), options);
}

Results conv_of_integers(Node &n) {
  return convolved(n, n.input(0), 1, n.optional_input(2), n.optional_input(3));
}

Tensor quantized_conv(Node &n, const Tensor &x) {
  Tensor sums = convolved(n, x, 3, n.input(2), n.input(5));
  auto per_channel = [&](size_t input) { return lined_up(n.input(input), sums.rank() - 2); };
  if (n.optional_input(8)) sums = reshape(sums + per_channel(8), sums.shape());
  std::array scales{reshape(n.input(1), {}), per_channel(4), per_channel(6)};
  return requantized(sums, scales, per_channel(7));
}

Results conv_in_either_layout(Node &n) {
  if (!n.flag("channels_last")) return quantized_conv(n, n.input(0));
  return to_channels_last(quantized_conv(n, from_channels_last(n.input(0))));
}

/// The bias has the accumulators' scale. Without an output scale the result is float.
Results quantized_gemm(Node &n) {
  auto matrix = [&](size_t index, std::string_view flag) {
    if (n.input(index).rank() != 2)
      fail("input ", index, " must have rank 2, got ", n.input(index).type());
    return n.flag(flag) ? transpose(n.input(index)) : n.input(index);
  };
  std::array operands{matrix(0, "transA"), matrix(3, "transB"), per_row(n.input(2)),
                      per_column(n.input(5))};
  Tensor sums = integer_matmul(operands[0], operands[1], operands[2], operands[3]);
  if (n.optional_input(6)) sums = reshape(sums + n.input(6), sums.shape());
  std::array scales{per_row(n.input(1)) * n.real("alpha", 1), per_column(n.input(4)),
                    n.optional_input(7)};
  if (scales[2]) return requantized(sums, scales, per_row(n.input(8)));
  Tensor factor = scales[0] * scales[1];
  return as_float(sums) * factor;
}

/// `a` has the quantised values, a scale and a zero point. The weights are input 1, and a bias
/// follows input `b_zero`. A vector of scales is per column of the result, since ONNX Runtime's
/// optimiser may have swapped the two operands' scales.
Tensor integers_to_floats(Node &n, const std::array<Tensor, 3> &a, size_t b_scale, size_t b_zero) {
  std::array points{per_column(a[2]), per_column(n.optional_input(b_zero))};
  Tensor sums = integer_matmul(a[0], n.input(1), points[0], points[1]);
  Tensor factor = as_float(per_column(a[1]));
  factor = factor * as_float(per_column(n.input(b_scale)));
  Tensor y = as_float(sums) * factor;
  if (Tensor bias = n.optional_input(b_zero + 1)) y = y + as_float(bias);
  return astype(reshape(y, sums.shape()), n.input(b_scale).dtype());
}

Results dynamic_matmul(Node &n) {
  std::vector<Tensor> a = dynamic_quantize(n.input(0));
  return integers_to_floats(n, {a[0], a[1], a[2]}, 2, 3);
}

Results scaled_matmul(Node &n) {
  return integers_to_floats(n, {n.input(0), n.input(2), n.optional_input(4)}, 3, 5);
}

} // namespace

std::vector<Rule> quantize_rules() {
  return {
      {"ConvInteger", 10, conv_of_integers},
      {"DequantizeLinear", 10, dequantized},
      {"DynamicQuantizeLinear", 11,
       [](Node &n) -> Results { return dynamic_quantize(n.input(0)); }},
      {"MatMulInteger", 10, matmul_of_integers},
      {"QLinearConv", 10, [](Node &n) -> Results { return quantized_conv(n, n.input(0)); }},
      {"QLinearMatMul", 10, quantized_matmul},
      {"QuantizeLinear", 10, quantized},
      {"com.microsoft.DequantizeLinear", 1, dequantized},
      {"com.microsoft.DynamicQuantizeMatMul", 1, dynamic_matmul},
      {"com.microsoft.MatMulInteger16", 1, matmul_of_integers},
      {"com.microsoft.MatMulIntegerToFloat", 1, scaled_matmul},
      {"com.microsoft.QGemm", 1, quantized_gemm},
      {"com.microsoft.QLinearConv", 1, conv_in_either_layout},
      {"com.microsoft.QuantizeLinear", 1, quantized},
  };
}

} // namespace sartor::onnx
