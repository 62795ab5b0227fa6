// The ops of models that PyTorch's export-based quantisation (PT2E) converted, and fake
// quantisation.
#include "import/torch/rules.h"

#include "support/dtype/element.h"

namespace sartor::torch {
namespace {

/// A scale or a zero point, as a scalar or as a vector for each channel. A stored one stays a
/// constant, so that the integer kernels can take the layer.
Tensor quantization_parameter(Call &n, const std::string &name, DType dtype) {
  std::string given = n.has(name) ? name : name + "s";
  if (!n.has(given)) return {};
  Tensor x = n.value(given).tensor;
  auto stored = x ? match<ops::Constant>(x) : std::nullopt;
  x = stored ? constant(n.graph, converted(stored->value, dtype)) : n.converted(given, dtype);
  return n.has("axis") || x.rank() == 0 ? x : reshape(x, {});
}

Tensor quantized_to(Call &n, const Tensor &x, DType dtype) {
  Tensor scale = quantization_parameter(n, "scale", DType::float32);
  Tensor zero_point = quantization_parameter(n, "zero_point", dtype);
  Tensor q =
      quantize(with_dtype(x, DType::float32), scale, zero_point, dtype, n.integer("axis", -1));
  Tensor low = n.converted("quant_min", dtype), high = n.converted("quant_max", dtype);
  auto is_bound = [&](const char *name, double bound) {
    return !n.value(name).tensor && n.real(name) == bound;
  };
  ValueRange range = value_range(dtype);
  return is_bound("quant_min", range.lowest) && is_bound("quant_max", range.highest)
             ? q
             : clip(q, low, high);
}

Tensor dequantized_from(Call &n, const Tensor &q) {
  n.ignore({"quant_min", "quant_max", "out_dtype"});
  Tensor scale = quantization_parameter(n, "scale", DType::float32);
  return dequantize(q, scale, quantization_parameter(n, "zero_point", q.dtype()),
                    n.integer("axis", -1));
}

Results import_quantize(Call &n) { return quantized_to(n, n.input("input"), n.result_type()); }
Results import_dequantize(Call &n) { return dequantized_from(n, n.input("input")); }

/// The scale and the zero point that cover the input's range and 0.
Results import_choose_qparams(Call &n) {
  Tensor x = n.converted("input", DType::float32);
  Tensor low = minimum(min(x), 0), high = maximum(max(x), 0);
  double first = n.real("quant_min"), last = n.real("quant_max");
  Tensor scale = maximum((high - low) / (last - first), n.real("eps"));
  Tensor zero_point = clip(first - rint(low / scale), first, last);
  return Tensors{reshape(scale, {1}), reshape(zero_point, {1})};
}

Results import_fake_quantize(Call &n) {
  return dequantized_from(n, quantized_to(n, n.input(), DType::int32));
}

} // namespace

std::vector<Rule> quantize_rules() {
  return {
      {"aten.fake_quantize_per_channel_affine", import_fake_quantize},
      {"aten.fake_quantize_per_tensor_affine", import_fake_quantize},
      {"quantized_decomposed.choose_qparams", import_choose_qparams},
      {"quantized_decomposed.dequantize_per_channel", import_dequantize},
      {"quantized_decomposed.dequantize_per_tensor", import_dequantize},
      {"quantized_decomposed.quantize_per_channel", import_quantize},
      {"quantized_decomposed.quantize_per_tensor", import_quantize},
  };
}

} // namespace sartor::torch
