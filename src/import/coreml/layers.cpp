// Convolutions, pools and matmuls.
#include "import/coreml/rules.h"

#include "graph/spatial/geometry.h"
#include "sartor/einsum.h"

namespace sartor::coreml {
namespace {

/// The options that convolutions and pools share.
template <typename Options>
Options window_options(Call &n) {
  Options options;
  options.strides = n.integers("strides", {});
  std::string padding = n.choice("pad_type", {"valid", "custom", "same", "same_lower"});
  n.ignore("pad");
  if (padding == "custom")
    options.pads = pads_from_pairs(to_shape(n.integers("pad", {})));
  else
    options.padding = padding == "same" ? "same_upper" : padding;
  return options;
}

template <typename Options>
Options convolution_options(Call &n) {
  auto options = window_options<Options>(n);
  options.dilations = n.integers("dilations", {});
  options.groups = n.integer("groups", 1);
  return options;
}

template <typename Options>
Options pool_options(Call &n) {
  auto options = window_options<Options>(n);
  options.ceil_mode = n.flag("ceil_mode");
  return options;
}

Results convolved(Call &n) {
  std::array operands{n.input(), n.input("weight"), n.optional_input("bias")};
  return conv(operands[0], operands[1], operands[2], convolution_options<ConvOptions>(n));
}

Results convolved_with_codes(Call &n) {
  n.ignore("nbits");
  bool is_table = n.choice("quantization_type", {"linear", "lut"}) == "lut";
  Tensor x = n.input(), scale = n.input("quant_scale"), shift = n.input("quant_bias");
  auto decoded = [&](const Tensor &quantized) {
    if (!quantized || is_float(quantized.dtype())) return quantized;
    if (is_table) return take(reshape(scale, {-1}), astype(quantized, DType::int32), 0);
    Tensor values = astype(quantized, x.dtype());
    values = values * along_axis(scale, quantized, 0);
    return values + along_axis(shift, quantized, 0);
  };
  Tensor weights = decoded(n.input("weight"));
  Tensor bias = decoded(n.optional_input("bias"));
  return conv(x, weights, bias, convolution_options<ConvOptions>(n));
}

/// Crops or extends a transposed convolution's result to `sizes`, since several output sizes
/// correspond to one input size.
void aim_at(const Ints &sizes, const Tensor &x, const Tensor &weights,
            ConvTransposeOptions &options) {
  expect_length("output_shape", sizes, x.rank());
  int64_t axes = x.rank() - 2;
  if (axes < 1) fail("x must have rank 3 or more, got ", x.type());
  Shape kernel = sublist(weights.shape(), std::min<int64_t>(2, weights.rank()), weights.rank());
  expect_length("the kernel", kernel, axes);
  Steps steps = Steps::of(options).completed(kernel);
  for (int64_t i = 0; i < axes; ++i) {
    Dim whole = (x.dim(i + 2) - 1) * steps.strides[i] + (kernel[i] - 1) * steps.dilations[i] + 1;
    Dim surplus = whole - sizes[i + 2];
    if (steps.keeps_size()) steps.share_pads(i, Dim::max(surplus, 0));
    steps.pads[axes + i] = Dim::max(surplus - steps.pads[i], 0);
    options.output_padding.push_back(Dim::max(steps.pads[i] - surplus, 0));
  }
  options.pads = steps.pads;
  options.padding = "explicit";
}

Results transposed_convolution(Call &n) {
  Tensor x = n.input(), weights = n.input("weight");
  auto options = convolution_options<ConvTransposeOptions>(n);
  if (n.has("output_shape")) aim_at(n.integers("output_shape"), x, weights, options);
  return conv_transpose(x, weights, n.optional_input("bias"), options);
}

Results averaged(Call &n) {
  auto options = pool_options<AveragePoolOptions>(n);
  options.count_include_pad = !n.flag("exclude_padding_from_average");
  return average_pool(n.input(), n.integers("kernel_sizes"), options);
}

Results max_pooled(Call &n) {
  return max_pool(n.input(), n.integers("kernel_sizes"), pool_options<MaxPoolOptions>(n));
}

Results l2_pooled(Call &n) {
  return lp_pool(n.input(), n.integers("kernel_sizes"), pool_options<LpPoolOptions>(n));
}

Results dense_layer(Call &n) {
  Tensor x = n.input(), weights = with_type(n.input("weight"), x.dtype());
  if (weights.rank() != 2) fail("the weight must have rank 2, got ", weights.type());
  Tensor y = matmul(x, transpose(weights));
  return n.has("bias") ? y + with_type(n.input("bias"), x.dtype()) : y;
}

Results product(Call &n) {
  auto operand = [&](Call::Name name, Call::Name flag) {
    Tensor matrices = with_type(n.input(name), working_type(n.result_type()));
    return n.flag(flag) && matrices.rank() > 1 ? transpose_matrices(matrices) : matrices;
  };
  Tensor x = operand("x", "transpose_x");
  return matmul(x, operand("y", "transpose_y"));
}

Results attended(Call &n) {
  std::array operands{n.input("query"), n.input("key"), n.input("value"),
                      n.optional_input("attn_mask")};
  return attention(operands[0], operands[1], operands[2], operands[3]);
}

} // namespace

std::vector<Rule> layer_rules() {
  return {
      {"avg_pool", 15, averaged},
      {"conv", 15, convolved},
      {"conv_quantized", 15, convolved_with_codes},
      {"conv_transpose", 15, transposed_convolution},
      {"einsum", 15,
       [](Call &n) -> Results { return einsum(n.text("equation"), n.inputs("values")); }},
      {"l2_pool", 15, l2_pooled},
      {"linear", 15, dense_layer},
      {"matmul", 15, product},
      {"max_pool", 15, max_pooled},
      {"scaled_dot_product_attention", 18, attended},
  };
}

} // namespace sartor::coreml
