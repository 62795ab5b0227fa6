// Convolutions and transposed convolutions.
#include "import/torch/rules.h"

namespace sartor::torch {
namespace {

/// The input may lack its batch axis.
Results convolved(Call &n, bool is_transposed) {
  n.ignore({"benchmark", "deterministic", "cudnn_enabled", "allow_tf32"});
  DType dtype = is_transposed && is_integer(n.result_type()) ? DType::float64 : n.result_type();
  Tensor x = n.converted("input", dtype), weight = n.converted("weight", dtype),
         bias = n.converted("bias", dtype);
  int64_t spatial = weight.rank() - 2, groups = n.integer("groups", 1);
  bool is_batched = x.rank() == weight.rank();
  if (!is_batched) x = expand_dims(x, 0);
  Ints strides = n.per_axis("stride", spatial, 1), dilations = n.per_axis("dilation", spatial, 1);
  bool is_named = n.has("padding") && n.value("padding").kind == Value::Kind::text;
  Shape side = is_named ? Shape() : n.sizes("padding");
  if (side.size() == 1) side.resize(spatial, Dim(side[0]));
  Shape pads = joined(side, side);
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

/// The data is [time, batch, channels], and the weights are [kernel, in, out].
Results import_conv_tbc(Call &n) {
  Tensor x = transpose(n.input(), {1, 0, 2});
  Tensor y = conv(x, n.input("weight"), n.input("bias"),
                  {.pads = Shape(2, n.size("pad", 0)), .layout = "NHWC", .weight_layout = "HWIO"});
  return transpose(y, {1, 0, 2});
}

Results import_deform_conv(Call &n) {
  Tensor mask = n.input("mask");
  Shape side{n.size("pad_h"), n.size("pad_w")};
  return deform_conv(n.input("input"), n.input("weight"), n.input("offset"), n.input("bias"),
                     n.flag("use_mask") ? mask : Tensor(),
                     {{n.integer("stride_h"), n.integer("stride_w")},
                      joined(side, side),
                      {n.integer("dilation_h"), n.integer("dilation_w")},
                      n.integer("groups"),
                      n.integer("offset_groups")});
}

} // namespace

std::vector<Rule> convolution_rules() {
  return {
      {"aten._convolution", import_conv},
      {"aten._convolution_mode", import_conv},
      {"aten.conv1d", import_conv},
      {"aten.conv2d", import_conv},
      {"aten.conv3d", import_conv},
      {"aten.conv_tbc", import_conv_tbc},
      {"aten.conv_transpose1d", import_conv_transpose},
      {"aten.conv_transpose2d", import_conv_transpose},
      {"aten.conv_transpose3d", import_conv_transpose},
      {"aten.convolution", import_conv},
      {"torchvision.deform_conv2d", import_deform_conv},
  };
}

} // namespace sartor::torch
