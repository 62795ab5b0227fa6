// ONNX Runtime's ops that stand for a float op between a DequantizeLinear and a QuantizeLinear. Its
// integer matmuls and convolutions are in ../ops/quantize.cpp.
#include "import/onnx/microsoft/rules.h"

#include "graph/spatial/geometry.h"

namespace sartor::onnx::microsoft {
namespace {

/// Dequantises input `first` by the scale and the zero point that follow it.
Tensor dequantized_input(Node &n, size_t first) {
  return dequantize(n.input(first), n.input(first + 1), n.optional_input(first + 2));
}

/// Quantises `y` to the type of `like`, by the scale at input `first` and the zero point after it.
Tensor codes_of(Node &n, const Tensor &y, size_t first, const Tensor &like) {
  Tensor zero_point = n.optional_input(first + 1);
  return quantize(y, n.input(first), zero_point ? Operand(zero_point) : Operand(0), like.dtype());
}

template <Tensor (*op)(Node &, const Tensor &)>
Results on_one(Node &n) {
  return codes_of(n, op(n, dequantized_input(n, 0)), 3, n.input(0));
}

template <Tensor (*op)(const Operand &, const Operand &)>
Results on_two(Node &n) {
  Tensor a = dequantized_input(n, 0);
  return codes_of(n, op(a, dequantized_input(n, 3)), 6, n.input(0));
}

Tensor logistic(Node &, const Tensor &x) { return sigmoid(x); }
Tensor leaky(Node &n, const Tensor &x) { return leaky_relu(x, n.real("alpha", 0.01F)); }
Tensor averaged(Node &n, const Tensor &x) {
  return mean(x, n.attribute<Ints>("axes"), n.flag("keepdims", true));
}

/// Unlike in AveragePool, `ceil_mode` rounds the size up for VALID too, and `count_include_pad`
/// counts what the last window overhangs.
Tensor channels_first_pool(Node &n, const Tensor &x) {
  MaxPoolOptions given = max_pool_options(n);
  if (!n.flag("ceil_mode") || Steps::of(given).keeps_size()) return average_pool_of(n, x);
  auto kernel = n.attribute<Ints>("kernel_shape");
  AveragePoolOptions options{given.strides, given.pads, given.dilations, true};
  if (n.flag("count_include_pad")) {
    WindowGeometry windows(ImageShape::of(x).spatial, to_shape(kernel), Steps::of(options), true);
    options.pads = joined(windows.before, windows.reached_after());
    options.ceil_mode = false;
    options.count_include_pad = true;
  }
  return average_pool(x, kernel, options);
}

Tensor pooled(Node &n, const Tensor &x) {
  if (!n.flag("channels_last")) return channels_first_pool(n, x);
  return to_channels_last(channels_first_pool(n, from_channels_last(x)));
}

Tensor pooled_whole(Node &n, const Tensor &x) {
  int64_t first = n.flag("channels_last") ? 1 : 2;
  return mean(x, axis_range(first, first + std::ssize(ImageShape::of(x).spatial)), true);
}

Tensor shares(Node &n, const Tensor &x) {
  int64_t axis = normalize_axis(n.integer("axis", -1), x.rank());
  if (n.attribute<int64_t>("opset") >= 13) return softmax(x, axis);
  return reshape(softmax(flatten_from(x, axis), -1), x.shape());
}

Results concatenated_codes(Node &n) {
  std::vector<Tensor> parts;
  for (size_t i = 2; i < std::max<size_t>(n.input_count(), 3); i += 3)
    parts.push_back(dequantized_input(n, i));
  return codes_of(n, concatenate(parts, n.attribute<int64_t>("axis")), 0, n.input(2));
}

Results chosen(Node &n) {
  Tensor a = dequantized_input(n, 1);
  return codes_of(n, where(n.input(0), a, dequantized_input(n, 4)), 7, n.input(1));
}

} // namespace

std::vector<Rule> qlinear_rules() {
  return {
      {"com.microsoft.QLinearAdd", 1, on_two<add>},
      {"com.microsoft.QLinearAveragePool", 1, on_one<pooled>},
      {"com.microsoft.QLinearConcat", 1, concatenated_codes},
      {"com.microsoft.QLinearGlobalAveragePool", 1, on_one<pooled_whole>},
      {"com.microsoft.QLinearLeakyRelu", 1, on_one<leaky>},
      {"com.microsoft.QLinearMul", 1, on_two<multiply>},
      {"com.microsoft.QLinearReduceMean", 1, on_one<averaged>},
      {"com.microsoft.QLinearSigmoid", 1, on_one<logistic>},
      {"com.microsoft.QLinearSoftmax", 1, on_one<shares>},
      {"com.microsoft.QLinearWhere", 1, chosen},
  };
}

} // namespace sartor::onnx::microsoft
