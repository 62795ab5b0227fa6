// Convolutions and transposed convolutions.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

/// The input may lack its batch axis.
Results convolved(Call &n, bool is_transposed) {
  DType dtype = n.result_type();
  Tensor x = n.converted("input", dtype), weight = n.converted("weight", dtype),
         bias = n.converted("bias", dtype);
  int64_t spatial = weight.rank() - 2, groups = n.integer("groups", 1);
  bool is_batched = x.rank() == weight.rank();
  if (!is_batched) x = expand_dims(x, 0);
  Ints strides = n.per_axis("stride", spatial, 1), dilations = n.per_axis("dilation", spatial, 1);
  bool is_named = n.has("padding") && n.value("padding").kind == Value::Kind::text;
  Shape side = to_shape(is_named ? Ints() : n.per_axis("padding", spatial, 0)),
        pads = joined(side, side);
  std::string padding = !is_named                     ? "explicit"
                        : n.text("padding") == "same" ? "same_upper"
                                                      : "valid";
  Shape extra = to_shape(n.per_axis("output_padding", spatial, 0));
  Tensor y = is_transposed
                 ? conv_transpose(x, weight, bias, {strides, pads, dilations, groups, extra})
                 : conv(x, weight, bias, {strides, pads, dilations, groups, padding});
  return is_batched ? y : squeeze(y, 0);
}

Results import_conv(Call &n) { return convolved(n, n.flag("transposed")); }
Results import_conv_transpose(Call &n) { return convolved(n, true); }

} // namespace

std::vector<Rule> convolution_rules() {
  return {
      {"aten.conv1d", import_conv},
      {"aten.conv2d", import_conv},
      {"aten.conv3d", import_conv},
      {"aten.conv_transpose1d", import_conv_transpose},
      {"aten.conv_transpose2d", import_conv_transpose},
      {"aten.conv_transpose3d", import_conv_transpose},
      {"aten.convolution", import_conv},
  };
}

} // namespace sartor::torch
