#include "import/onnx/rules.h"

#include "graph/spatial/geometry.h"
#include "support/integer.h"

namespace sartor::onnx {
namespace {

std::string padding_of(Node &n) {
  std::string mode = n.text("auto_pad", "NOTSET");
  if (mode.empty()) return "explicit";
  expect_choice("auto_pad", mode, {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  std::ranges::transform(mode, mode.begin(), [](char letter) { return std::tolower(letter); });
  return mode == "notset" ? "explicit" : mode;
}

template <typename Options>
Options explicit_options(Node &n) {
  return {n.list("strides"), to_shape(n.list("pads")), n.list("dilations")};
}

/// `auto_pad` overrides `pads`.
template <typename Options>
void set_padding(Node &n, Options &options) {
  options.padding = padding_of(n);
  if (options.padding != "explicit") options.pads.clear();
}

template <typename Options>
Options conv_options(Node &n) {
  auto options = explicit_options<Options>(n);
  set_padding(n, options);
  options.groups = n.integer("group", 1);
  return options;
}

template <typename Options>
Options pool_options(Node &n) {
  auto options = explicit_options<Options>(n);
  set_padding(n, options);
  // With auto_pad, the result has the same size in either mode.
  options.ceil_mode = n.flag("ceil_mode") && options.padding == "explicit";
  return options;
}

/// Lets a pool take a padded input that is shorter than its window. As in ONNX Runtime, such an
/// axis has one window if it is short by less than a stride, and otherwise none.
class ShortAxes {
public:
  /// Pads the end of each such axis, so that one window fits.
  template <typename Options>
  ShortAxes(Node &n, const Tensor &x, const Ints &kernel, Options &options) {
    int64_t axes = std::ssize(kernel);
    if (x.rank() != axes + 2 || options.padding.starts_with("same")) return;
    Steps steps = Steps::of(options).completed(to_shape(kernel));
    for (int64_t i = 0; i < axes; ++i) {
      Dim span = Dim(kernel[i] - 1) * steps.dilations[i] + 1;
      Dim room = steps.pads[i] + x.dim(i + 2) + steps.pads[axes + i];
      Dim slack = options.ceil_mode ? steps.strides[i] - 1 : 0;
      if (!n.must_tolerate({Relation::at_most, span, room + slack, ""})) continue;
      Dim missing = Dim::max(span - room - slack, 0);
      steps.pads[axes + i] = steps.pads[axes + i] + missing;
      options.pads = steps.pads;
      options.padding = "explicit";
      Dim surplus = Dim::min((missing + slack) / steps.strides[i], 1);
      Dim taps = Dim::max(kernel[i] - ceil_divide(missing, steps.dilations[i]), 1);
      axes_.push_back({i + 2, surplus, kernel[i], taps});
    }
  }

  /// Drops the windows that do not count.
  Tensor trimmed(const Tensor &pooled) const {
    if (axes_.empty()) return pooled;
    Shape none(pooled.rank(), 0);
    Shape after = none;
    for (const Axis &axis : axes_) after[axis.number] = axis.surplus;
    return crop(pooled, none, after);
  }

  /// Turns a mean that counts the added padding into one that does not.
  Tensor without_overhang(Tensor mean) const {
    for (const Axis &axis : axes_) mean = mean * axis.kernel / axis.taps_inside;
    return mean;
  }

private:
  struct Axis {
    int64_t number;
    Dim surplus, kernel, taps_inside;
  };
  std::vector<Axis> axes_;
};

Shape checked_kernel(Node &n, size_t weights = 1) {
  Shape kernel = sublist(weight_shape(n.input(weights), "OIHW"), 2, n.input(weights).rank());
  if (!n.has("kernel_shape")) return kernel;
  Ints declared = n.list("kernel_shape");
  expect_length("kernel_shape", declared, std::ssize(kernel));
  for (size_t i = 0; i < kernel.size(); ++i)
    n.require({Relation::equal, declared[i], kernel[i],
               "kernel_shape ({}) must equal the weights' size ({})"});
  return kernel;
}

Results convolution(Node &n) {
  checked_kernel(n);
  return conv(n.input(0), n.input(1), n.optional_input(2), conv_options<ConvOptions>(n));
}

Results deformable_convolution(Node &n) {
  checked_kernel(n);
  auto options = explicit_options<DeformConvOptions>(n);
  options.groups = n.integer("group", 1);
  options.offset_groups = n.integer("offset_group", 1);
  return deform_conv(n.input(0), n.input(1), n.input(2), n.optional_input(3), n.optional_input(4),
                     options);
}

/// Replaces the padding by the one that gives a result of the `wanted` sizes.
void pad_to_sizes(ConvTransposeOptions &options, const Shape &input, const Shape &kernel,
                  const Ints &wanted) {
  int64_t axes = std::ssize(input);
  expect_length("the kernel", kernel, axes);
  expect_length("output_shape", wanted, axes);
  Shape &extra = options.output_padding;
  if (extra.empty()) extra.assign(axes, 0);
  expect_length("output_padding", extra, axes);
  Steps steps = Steps::of(options).completed(kernel);
  for (int64_t i = 0; i < axes; ++i) {
    Dim excess = (input[i] - 1) * steps.strides[i] + (kernel[i] - 1) * steps.dilations[i] + 1 +
                 extra[i] - wanted[i];
    steps.share_pads(i, Dim::max(excess, 0));
    extra[i] = extra[i] + Dim::max(0 - excess, 0);
  }
  options.pads = steps.pads;
  options.padding = "explicit";
}

Results transposed_convolution(Node &n) {
  ConvTransposeOptions options = conv_transpose_options(n);
  if (Ints wanted = n.list("output_shape"); !wanted.empty())
    pad_to_sizes(options, ImageShape::of(n.input(0)).spatial, kernel_in(n.input(1).shape()),
                 wanted);
  return conv_transpose(n.input(0), n.input(1), n.optional_input(2), options);
}

Results causal_convolution(Node &n) {
  return causal_conv_of(n, n.input(0), n.optional_input(3), n.optional_input(2));
}

/// The indices into `x`, counted with the first spatial axis varying fastest.
Tensor column_major(const Tensor &indices, const Tensor &x) {
  Tensor rest = indices;
  Tensor in_plane = scalar_like(indices, 0);
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    Tensor line = truncate_divide(rest, Dim::max(x.dim(axis), 1));
    Tensor position = rest - line * x.dim(axis);
    in_plane = in_plane * x.dim(axis) + position;
    rest = line;
  }
  Tensor reordered = rest * element_count(sublist(x.shape(), 2, x.rank())) + in_plane;
  return where(less(indices, 0), indices, reordered);
}

Results pool_by_max(Node &n) {
  Tensor x = n.input(0);
  auto kernel = n.attribute<Ints>("kernel_shape");
  int64_t order = n.integer("storage_order", 0);
  expect_choice("storage_order", to_text(order), {"0", "1"});
  if (n.output_count() < 2) {
    auto options = pool_options<MaxPoolOptions>(n);
    ShortAxes short_axes(n, x, kernel, options);
    return short_axes.trimmed(max_pool(x, kernel, options));
  }
  auto options = pool_options<MaxPoolWithIndicesOptions>(n);
  ShortAxes short_axes(n, x, kernel, options);
  std::vector<Tensor> results = max_pool_with_indices(x, kernel, options);
  for (Tensor &result : results) result = short_axes.trimmed(result);
  if (order == 1) results[1] = column_major(results[1], x);
  return results;
}

/// Until opset 19, ONNX Runtime counts the part of a window that overhangs a short input as
/// padding.
Tensor pooled_mean(Node &n, const Tensor &x, bool counts_overhang) {
  auto kernel = n.attribute<Ints>("kernel_shape");
  auto options = pool_options<AveragePoolOptions>(n);
  options.count_include_pad = n.flag("count_include_pad");
  ShortAxes short_axes(n, x, kernel, options);
  Tensor y = short_axes.trimmed(average_pool(x, kernel, options));
  return options.count_include_pad && !counts_overhang ? short_axes.without_overhang(y) : y;
}

template <bool counts_overhang>
Results pool_by_average(Node &n) {
  return pooled_mean(n, n.input(0), counts_overhang);
}

Results pool_by_norm(Node &n) {
  auto options = pool_options<LpPoolOptions>(n);
  options.p = static_cast<double>(n.integer("p", 2));
  auto kernel = n.attribute<Ints>("kernel_shape");
  ShortAxes short_axes(n, n.input(0), kernel, options);
  return short_axes.trimmed(lp_pool(n.input(0), kernel, options));
}

Results global_pool_by_norm(Node &n) {
  Tensor x = n.input(0);
  int64_t p = n.integer("p", 2);
  if (p < 1) fail("p must be 1 or more, got ", p);
  Ints axes = axis_range(2, 2 + std::ssize(ImageShape::of(x).spatial));
  // The powers would overflow a narrow float.
  Tensor wide = dtype_size(x.dtype()) < 4 && is_float(x.dtype()) ? astype(x, DType::float32) : x;
  Tensor total = sum(power(abs(wide), p), axes, true);
  return astype(power(total, 1 / static_cast<double>(p)), x.dtype());
}

Results unpool(Node &n) {
  ImageShape image = ImageShape::of(n.input(0));
  int64_t axes = std::ssize(image.spatial);
  Shape kernel = to_shape(n.attribute<Ints>("kernel_shape"));
  expect_length("kernel_shape", kernel, axes);
  Steps steps =
      Steps{n.list("strides"), to_shape(n.list("pads")), {}, "explicit"}.completed(kernel);
  for (int64_t i = 0; i < axes; ++i)
    image.spatial[i] = (image.spatial[i] - 1) * steps.strides[i] + kernel[i] - steps.pads[i] -
                       steps.pads[axes + i];
  Shape shape = n.optional_input(2) ? n.sizes(2) : image.in_layout("NCHW");
  expect_length("output_shape", shape, axes + 2);
  return max_unpool(n.input(0), n.input(1), shape);
}

Results columns_to_image(Node &n) {
  Shape image = n.sizes(1);
  return col2im(n.input(0), image, n.sizes(2), explicit_options<Col2imOptions>(n));
}

} // namespace

MaxPoolOptions max_pool_options(Node &n) { return pool_options<MaxPoolOptions>(n); }

ConvTransposeOptions conv_transpose_options(Node &n) {
  checked_kernel(n);
  auto options = conv_options<ConvTransposeOptions>(n);
  options.output_padding = to_shape(n.list("output_padding"));
  return options;
}

std::vector<Tensor> causal_conv_of(Node &n, const Tensor &x, Tensor past, const Tensor &bias) {
  Tensor weights = n.input(1);
  if (x.rank() != 3 || weights.rank() != 3 || !weights.dim(0).is_constant())
    fail("expected data and weights of rank 3, with fixed channels in the weights, got ", x.type(),
         " and ", weights.type());
  std::string activation = n.text("activation", "none");
  expect_choice("activation", activation, {"none", "silu", "swish"});
  int64_t dilation = n.integer("dilation", 1);
  expect_window(x, {weights.dim(2)}, {1}, {dilation});
  Dim history = (weights.dim(2) - 1) * dilation;
  if (!past) past = broadcast_to(scalar_like(x, 0), {x.dim(0), x.dim(1), history});
  Tensor samples = concatenate({past, x}, 2);
  n.require({Relation::equal, past.dim(2), history, "the state's length ({}) must be {}"});

  // An empty chunk has no window, which a convolution must have.
  const Dim &length = x.dim(2);
  Tensor y = conv(samples, weights, bias,
                  {.pads = {0, Dim::max(1 - length, 0)},
                   .dilations = {dilation},
                   .groups = weights.dim(0).value()});
  if (activation != "none") y = silu(y);
  return std::vector{crop(y, {0, 0, 0}, {0, 0, y.dim(2) - length}),
                     crop(samples, {0, 0, length}, {0, 0, samples.dim(2) - length - history})};
}

IntegerConvOptions integer_conv_options(Node &n, size_t weights) {
  checked_kernel(n, weights);
  return conv_options<IntegerConvOptions>(n);
}

Tensor average_pool_of(Node &n, const Tensor &x) { return pooled_mean(n, x, true); }

std::vector<Rule> window_rules() {
  return {
      {"AveragePool", 7, pool_by_average<true>},
      {"AveragePool", 19, pool_by_average<false>},
      {"CausalConvWithState", 27, causal_convolution},
      {"Col2Im", 18, columns_to_image},
      {"Conv", 1, convolution},
      {"ConvTranspose", 1, transposed_convolution},
      {"DeformConv", 19, deformable_convolution},
      {"GlobalLpPool", 2, global_pool_by_norm},
      {"LpPool", 2, pool_by_norm},
      {"MaxPool", 1, pool_by_max},
      {"MaxUnpool", 9, unpool},
  };
}

} // namespace sartor::onnx
