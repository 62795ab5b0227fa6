#include "import/onnx/rules.h"

#include "base/integer.h"

namespace sartor::onnx {
namespace {

/// Fills in what the three ops' options share.
template <typename Options>
Options geometry(Node &n, const Ints &kernel) {
  Options options{n.list("strides"), to_shape(n.list("pads")), n.list("dilations")};
  std::string mode = n.text("auto_pad", "NOTSET");
  expect_choice("auto_pad", mode, {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (mode == "NOTSET") return options;
  if (options.pads != Shape(options.pads.size(), 0))
    fail("expected no pads beside auto_pad, got ", options.pads);
  if (mode == "VALID") return options;

  Tensor x = n.input(0);
  int64_t axes = std::ssize(kernel);
  auto entry = [&](const Ints &values, int64_t i) {
    return i < std::ssize(values) ? values[i] : 1;
  };
  options.pads = Shape(2 * axes, 0);
  for (int64_t i = 0; i < axes; ++i) {
    int64_t stride = entry(options.strides, i);
    Dim span = (Dim(kernel[i]) - 1) * entry(options.dilations, i) + 1;
    const Dim &size = x.dim(i + 2);
    Dim total = Dim::max((ceil_divide(size, stride) - 1) * stride + span - size, 0);
    options.pads[i] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    options.pads[axes + i] = total - options.pads[i];
  }
  return options;
}

/// With auto_pad, the result has the same size in either mode.
bool ceil_mode(Node &n) { return n.flag("ceil_mode") && n.text("auto_pad", "NOTSET") == "NOTSET"; }

Results convolution(Node &n) {
  Ints kernel = kernel_of(n.input(1));
  if (n.has("kernel_shape") && n.list("kernel_shape") != kernel)
    fail("kernel_shape must be the weights' ", kernel, ", got ", n.list("kernel_shape"));
  auto options = geometry<ConvOptions>(n, kernel);
  options.groups = n.integer("group", 1);
  return conv(n.input(0), n.input(1), n.optional_input(2), options);
}

Results pool_by_max(Node &n) {
  n.ignore("storage_order"); // It orders the indices, an output that is refused.
  auto kernel = n.attribute<Ints>("kernel_shape");
  auto options = geometry<MaxPoolOptions>(n, kernel);
  options.ceil_mode = ceil_mode(n);
  return max_pool(n.input(0), kernel, options);
}

Results pool_by_average(Node &n) {
  auto kernel = n.attribute<Ints>("kernel_shape");
  auto options = geometry<AveragePoolOptions>(n, kernel);
  options.ceil_mode = ceil_mode(n);
  options.count_include_pad = n.flag("count_include_pad");
  // ONNX's reference and ONNX Runtime divide the last window of such a pool by different counts.
  if (options.ceil_mode && options.count_include_pad &&
      options.dilations != Ints(options.dilations.size(), 1))
    fail("expected no dilations beside ceil_mode and count_include_pad, got ", options.dilations);
  return average_pool(n.input(0), kernel, options);
}

} // namespace

std::vector<Rule> window_rules() {
  return {
      {"AveragePool", 7, pool_by_average}, {"Conv", 1, convolution}, {"MaxPool", 1, pool_by_max}};
}

} // namespace sartor::onnx
