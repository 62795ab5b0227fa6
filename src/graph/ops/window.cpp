#include "graph/gradients.h"
#include "graph/spatial/convolution.h"
#include "graph/spatial/geometry.h"
#include "graph/spatial/interpolation.h"
#include "support/shape/polynomial.h"

namespace sartor::ops {
namespace {

// With fewer, summing a weight gradient for each image would cost more than it saves.
constexpr int64_t min_windows_per_filter = 4;

/// `weights` is [out, in / groups, kernel...].
template <typename Op>
WindowGeometry conv_geometry(const Op &op, const Shape &weights, const std::string &layout) {
  ImageShape image = ImageShape::of(op.x, layout);
  WindowGeometry geometry(image.spatial, kernel_in(weights), Steps::of(op));
  expect_groups(image.channels, weights, op.groups);
  return geometry;
}

Conv without_addend(const ConvAdd &op) {
  return {op.x,         op.weights, op.bias,    op.strides, op.pads,
          op.dilations, op.groups,  op.padding, op.layout,  op.weight_layout};
}

/// As [out, in / groups, kernel...].
Shape gradient_shape(const ConvBackwardWeights &op) {
  if (op.groups < 1) fail("groups must be 1 or more, got ", op.groups);
  Dim depth = ImageShape::of(op.x, op.layout).channels / op.groups;
  return joined(Shape{ImageShape::of(op.dy, op.layout).channels, depth}, op.kernel);
}

/// For channels-last x and dy, in the shape of `filters`, which is [out, in / groups, kernel...].
Tensor weight_gradient(const Tensor &x, const Tensor &dy, const WindowGeometry &g,
                       const Shape &filters, int64_t groups) {
  if (groups > 1 && filters[0] == groups && filters[1] == 1 && to_static(g.kernel)) {
    // Depthwise: vectorises over channels, without copying the windows. Rows are summed first, so
    // that they can be divided among threads.
    Tensor windows = windows_of(x, g);
    Tensor terms = windows * expand_dims(dy, axis_range(g.axes() + 1, 2 * g.axes() + 1));
    Tensor totals = sum(sum(terms, g.axes()), axis_range(0, g.axes()));
    return reshape(transpose(reshape(totals, {g.taps(), groups})), filters);
  }
  Tensor rows = patches_by_group(patches_of(x, g), groups);
  // On large maps the result is small and K is long, so each image is a matmul of its own. Its
  // panels then stay in the cache, and there is work for all threads.
  bool is_by_image = provably_at_most(filters[0] / groups * min_windows_per_filter, g.windows());
  Shape terms = is_by_image ? Shape{x.dim(0), g.windows()} : Shape{1, rows.dim(1)};
  Tensor errors = reshape(dy, joined(terms, Shape{groups, filters[0] / groups}));
  rows = reshape(rows, joined(Shape{groups}, terms, Shape{rows.dim(2)}));
  Tensor products = batch_matmul(transpose(errors, {2, 0, 3, 1}), rows);
  if (is_by_image) products = sum(products, 1);
  Tensor by_tap = reshape(products, {filters[0], g.taps(), filters[1]});
  return reshape(transpose(by_tap, {0, 2, 1}), filters);
}

/// The taps of each [batch, window, tap, offset group], among [batch, offset group, spatial...].
Taps displaced_taps(const DeformConv &op, const WindowGeometry &g) {
  Graph graph = graph_of(op.x);
  Shape points{op.x.dim(0), op.offset_groups, g.taps(), g.windows()};
  Ints order{0, 3, 2, 1};
  Tensor offsets = reshape(op.offsets, {points[0], points[1], g.taps(), g.axes(), g.windows()});
  Tensor planes = reshape(iota(graph, points[0] * points[1]), {points[0], 1, 1, points[1]});
  Taps taps = Taps::single(planes, op.x.dtype());
  if (op.mask) taps.weights = expand_dims(transpose(reshape(op.mask, points), order), 0);
  for (int64_t i = 0; i < g.axes(); ++i) {
    Tensor regular = astype(g.tap_coordinates(graph, i) - g.before[i], op.x.dtype());
    Tensor coordinates = transpose(entry_along(offsets, 3, i) + regular, order);
    taps = taps.crossed(Filter{"linear"}.taps(coordinates).without_outside(g.input[i]), g.input[i]);
  }
  return taps;
}

} // namespace

TensorType Convolve::infer() const {
  Shape kernel = to_shape(kernel_of(weights));
  expect_window(x, kernel, strides, dilations);
  expect_groups(x.dim(-1), weights.shape(), groups);
  expect_length("before", before, std::ssize(kernel));
  expect_length("output", output, std::ssize(kernel));
  return {x.dtype(), ImageShape{x.dim(0), weights.dim(0), output}.in_layout("NHWC")};
}

TensorType Conv::infer() const {
  Shape filters = weight_shape(weights, weight_layout);
  WindowGeometry g = conv_geometry(*this, filters, layout);
  expect_bias(bias, filters[0]);
  return {x.dtype(), ImageShape{x.dim(0), filters[0], g.output}.in_layout(layout)};
}

Tensor Conv::decompose() const {
  Tensor filters = as_oihw(weights, weight_layout);
  WindowGeometry g = conv_geometry(*this, filters.shape(), layout);
  Tensor data = to_channels_last(x, layout);
  Tensor y =
      to_static(filters.shape())
          ? build_convolution({data, filters, groups, g.strides, g.dilations, g.before, g.output})
          : convolve_patches(patches_of(data, g), filters, groups, g.output);
  return from_channels_last(bias ? y + bias : y, layout);
}

TensorType ConvAdd::infer() const {
  TensorType type = without_addend(*this).infer();
  require_broadcasts_to(addend.shape(), type.shape);
  return type;
}

Tensor ConvAdd::decompose() const { return without_addend(*this).decompose() + addend; }

std::vector<TensorType> ConvBackwardWeights::infer() const {
  Shape filters = gradient_shape(*this);
  WindowGeometry g = conv_geometry(*this, filters, layout);
  expect_shape("dy", dy, ImageShape{x.dim(0), filters[0], g.output}.in_layout(layout));
  return {{x.dtype(), permute(filters, inverse_permutation(weight_order(x.rank(), weight_layout)))},
          {x.dtype(), {filters[0]}}};
}

std::vector<Tensor> ConvBackwardWeights::decompose() const {
  Shape filters = gradient_shape(*this);
  WindowGeometry g = conv_geometry(*this, filters, layout);
  Tensor errors = to_channels_last(dy, layout);
  return {transpose(weight_gradient(to_channels_last(x, layout), errors, g, filters, groups),
                    inverse_permutation(weight_order(x.rank(), weight_layout))),
          reshape(sum(errors, axis_range(0, x.rank() - 1)), {filters[0]})};
}

TensorType DeformConv::infer() const {
  WindowGeometry g = conv_geometry(*this, weight_shape(weights, "OIHW"), "NCHW");
  expect_bias(bias, weights.dim(0));
  if (offset_groups < 1) fail("offset_groups must be 1 or more, got ", offset_groups);
  require_equal(x.dim(1), x.dim(1) / offset_groups * offset_groups,
                "the channels ({}) must be a multiple of offset_groups, such as {}");
  auto maps = [&](const Dim &channels) { return joined(Shape{x.dim(0), channels}, g.output); };
  expect_shape("offsets", offsets, maps(g.taps() * offset_groups * g.axes()));
  if (mask) expect_shape("mask", mask, maps(g.taps() * offset_groups));
  return {x.dtype(), maps(weights.dim(0))};
}

Tensor DeformConv::decompose() const {
  WindowGeometry g = conv_geometry(*this, weights.shape(), "NCHW");
  Tensor rows = pixel_rows(
      reshape(x, {x.dim(0) * offset_groups, x.dim(1) / offset_groups, element_count(g.input)}));
  Tensor patches = reshape(blend(rows, 0, displaced_taps(*this, g)),
                           {x.dim(0), g.windows(), g.taps(), x.dim(1)});
  Tensor y = convolve_patches(patches, weights, groups, g.output);
  return from_channels_last(bias ? y + bias : y);
}

Convolve::Gradients Convolve::gradient(const Tensor &, const Tensor &dy) const {
  auto g = WindowGeometry::of(*this, kernel_of(weights));
  Shape unreached;
  for (int64_t i = 0; i < g.axes(); ++i)
    unreached.push_back(g.padded()[i] - (output[i] - 1) * strides[i] - g.span(i));
  return {conv_transpose(dy, weights, {},
                         {strides, joined(g.before, g.after), dilations, groups, unreached,
                          "explicit", "NHWC"}),
          weight_gradient(x, dy, g, weights.shape(), groups)};
}

} // namespace sartor::ops
