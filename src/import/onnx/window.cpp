#include "import/onnx/rules.h"

#include "base/integer.h"

namespace sartor::onnx {
namespace {

int64_t entry_or_one(const Ints &values, int64_t i) {
  return i < std::ssize(values) ? values[i] : 1;
}

/// What the ops' options share, as the attributes give it.
template <typename Options>
struct Geometry {
  Geometry(Node &n, Ints kernel_sizes)
      : options{n.list("strides"), to_shape(n.list("pads")), n.list("dilations")},
        kernel(std::move(kernel_sizes)), mode(n.text("auto_pad", "NOTSET")) {
    expect_choice("auto_pad", mode, {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
    if (mode != "NOTSET" && options.pads != Shape(options.pads.size(), 0))
      fail("expected no pads beside auto_pad, got ", options.pads);
  }

  int64_t axes() const { return std::ssize(kernel); }
  int64_t stride(int64_t i) const { return entry_or_one(options.strides, i); }
  Dim span(int64_t i) const {
    return (Dim(kernel[i]) - 1) * entry_or_one(options.dilations, i) + 1;
  }

  /// Shares `total` between the two ends of an axis.
  void set_pads(int64_t i, const Dim &total) {
    options.pads.resize(2 * axes());
    options.pads[i] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    options.pads[axes() + i] = total - options.pads[i];
  }

  Options options;
  Ints kernel;
  std::string mode;
};

template <typename Options>
Options geometry(Node &n, const Ints &kernel) {
  Geometry<Options> g(n, kernel);
  for (int64_t i = 0; g.mode.starts_with("SAME") && i < g.axes(); ++i) {
    const Dim &size = n.input(0).dim(i + 2);
    g.set_pads(i,
               Dim::max((ceil_divide(size, g.stride(i)) - 1) * g.stride(i) + g.span(i) - size, 0));
  }
  return g.options;
}

Ints checked_kernel(Node &n) {
  Ints kernel = kernel_of(n.input(1));
  if (n.has("kernel_shape") && n.list("kernel_shape") != kernel)
    fail("kernel_shape must be the weights' ", kernel, ", got ", n.list("kernel_shape"));
  return kernel;
}

/// With auto_pad, the result has the same size in either mode.
bool ceil_mode(Node &n) { return n.flag("ceil_mode") && n.text("auto_pad", "NOTSET") == "NOTSET"; }

Results convolution(Node &n) {
  auto options = geometry<ConvOptions>(n, checked_kernel(n));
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

Results transposed_convolution(Node &n) {
  Geometry<ConvTransposeOptions> g(n, checked_kernel(n));
  g.options.groups = n.integer("group", 1);
  Shape &extra = g.options.output_padding;
  extra = n.has("output_padding") ? to_shape(n.list("output_padding")) : Shape(g.axes(), 0);
  expect_length("output_padding", extra, g.axes());
  Ints wanted = n.list("output_shape");
  if (!wanted.empty()) expect_length("output_shape", wanted, g.axes());
  for (int64_t i = 0; (!wanted.empty() || g.mode.starts_with("SAME")) && i < g.axes(); ++i) {
    const Dim &size = n.input(0).dim(i + 2);
    Dim excess = (size - 1) * g.stride(i) + g.span(i) + extra[i] -
                 (wanted.empty() ? size * g.stride(i) : wanted[i]);
    g.set_pads(i, Dim::max(excess, 0));
    extra[i] = extra[i] + Dim::max(0 - excess, 0);
  }
  return conv_transpose(n.input(0), n.input(1), n.optional_input(2), g.options);
}

} // namespace

std::vector<Rule> window_rules() {
  return {
      {"AveragePool", 7, pool_by_average},
      {"Conv", 1, convolution},
      {"ConvTranspose", 1, transposed_convolution},
      {"MaxPool", 1, pool_by_max},
  };
}

} // namespace sartor::onnx
