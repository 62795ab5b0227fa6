#include "graph/gradients.h"
#include "graph/spatial/geometry.h"

#include <cmath>

namespace sartor::ops {
namespace {

template <typename Op>
WindowGeometry geometry_of(const Op &op) {
  return {ImageShape::of(op.x, op.layout).spatial, to_shape(op.kernel), Steps::of(op),
          op.ceil_mode};
}

template <typename Op>
TensorType pooled_type(const Op &op) {
  ImageShape image = ImageShape::of(op.x, op.layout);
  image.spatial = geometry_of(op).output;
  return {op.x.dtype(), image.in_layout(op.layout)};
}

Tensor pooled(const Tensor &x, ReduceKind kind, const WindowGeometry &g) {
  return pool(x, kind, evaluate(g.kernel, {}), g.strides, g.dilations, g.before, g.output);
}

/// [batch, windows, channels]: the first pixel of each window that holds `largest`, or else the
/// number of pixels. Both operands have their channels last.
Tensor first_pixels(const Tensor &x, const Tensor &largest, const WindowGeometry &g) {
  Graph graph = graph_of(x);
  Dim pixels = element_count(g.input);
  Tensor numbers = g.padded_plane(reshape(iota(graph, pixels), g.input), 0, pixels);
  Tensor tapped = take(numbers, g.tap_positions(graph), 0);
  Tensor plane = reshape(x, {x.dim(0), pixels, x.dim(-1)});
  Tensor values = take(plane, minimum(tapped, pixels - 1), 1);
  Tensor is_found = equal(values, reshape(largest, {x.dim(0), 1, g.windows(), x.dim(-1)}));
  if (is_float(x.dtype())) is_found = logical_or(is_found, isnan(values));
  return min(where(is_found, expand_dims(tapped, -1), pixels), 1);
}

} // namespace

TensorType Pool::infer() const {
  expect_reduce_kind(kind, {ReduceKind::sum, ReduceKind::max});
  expect_window(x, to_shape(kernel), strides, dilations);
  expect_length("before", before, std::ssize(kernel));
  expect_length("output", output, std::ssize(kernel));
  return {x.dtype(), ImageShape{x.dim(0), x.dim(-1), output}.in_layout("NHWC")};
}

TensorType MaxPool::infer() const { return pooled_type(*this); }

Tensor MaxPool::decompose() const {
  return from_channels_last(
      pooled(to_channels_last(x, layout), ReduceKind::max, geometry_of(*this)), layout);
}

TensorType AveragePool::infer() const { return pooled_type(*this); }

Tensor AveragePool::decompose() const {
  WindowGeometry g = geometry_of(*this);
  Tensor total = pooled(to_channels_last(x, layout), ReduceKind::sum, g);
  Shape no_pads(kernel.size(), 0);
  if (!ceil_mode && (count_include_pad || (g.before == no_pads && g.after == no_pads)))
    return from_channels_last(total / g.taps(), layout);

  // Windows at the edges hold fewer elements. Count them by pooling a tensor of ones.
  Shape counted(x.rank(), 1);
  for (int64_t i = 0; i < g.axes(); ++i)
    counted[i + 1] = g.input[i] + (count_include_pad ? g.before[i] + g.after[i] : 0);
  if (count_include_pad) g.before = no_pads;
  return from_channels_last(
      total / pooled(broadcast_to(scalar_like(x, 1), counted), ReduceKind::sum, g), layout);
}

TensorType LpPool::infer() const {
  if (!std::isfinite(p) || p <= 0) fail("p must be finite and above 0, got ", p);
  return pooled_type(*this);
}

Tensor LpPool::decompose() const {
  Tensor total =
      pooled(power(abs(to_channels_last(x, layout)), p), ReduceKind::sum, geometry_of(*this));
  return from_channels_last(norm_from(total, p), layout);
}

std::vector<TensorType> MaxPoolWithIndices::infer() const {
  TensorType type = pooled_type(*this);
  return {type, {DType::int64, type.shape}};
}

std::vector<Tensor> MaxPoolWithIndices::decompose() const {
  WindowGeometry g = geometry_of(*this);
  Tensor data = to_channels_last(x, layout);
  Tensor largest = pooled(data, ReduceKind::max, g);
  Tensor pixel = first_pixels(data, largest, g);
  Dim pixels = element_count(g.input);
  bool is_interleaved = layout == "NHWC";
  Tensor index = pixel * (is_interleaved ? data.dim(-1) : 1);
  index = index + positions_along(pixel, 2) * (is_interleaved ? 1 : pixels);
  index = index + positions_along(pixel, 0) * (pixels * data.dim(-1));
  index = where(less(pixel, pixels), index, -1);
  return {from_channels_last(largest, layout),
          from_channels_last(reshape(index, largest.shape()), layout)};
}

TensorType MaxUnpool::infer() const {
  expect_shape("indices", indices, x.shape());
  for (const Dim &size : shape) require_size(size);
  return {x.dtype(), shape};
}

Tensor MaxUnpool::decompose() const {
  Tensor zeros = broadcast_to(scalar_like(x, 0), {element_count(shape)});
  Tensor places = reshape(indices, {element_count(x.shape())});
  return reshape(scatter(zeros, places, reshape(x, places.shape()), 0), shape);
}

Pool::Gradients Pool::gradient(const Tensor &y, const Tensor &dy) const {
  auto g = WindowGeometry::of(*this, kernel);
  Ints taps = axis_range(g.axes() + 1, 2 * g.axes() + 1);
  Tensor windows = windows_of(x, g, -std::numeric_limits<double>::infinity());
  Tensor shares = expand_dims(dy, taps);
  if (kind == ReduceKind::max) {
    // The whole gradient goes to the first maximum. Taps are numbered in the data's float type, so
    // that both have the same vector width.
    Tensor number =
        reshape(astype(iota(graph_of(x), g.taps()), x.dtype()), joined(g.kernel, Shape{1}));
    Tensor is_smaller = less(windows, expand_dims(y, taps));
    Tensor first = min(where(is_smaller, g.taps(), number), taps, true);
    shares = where(equal(first, number), shares, 0);
  }
  return {add_windows(broadcast_to(shares, windows.shape()), g)};
}

} // namespace sartor::ops
