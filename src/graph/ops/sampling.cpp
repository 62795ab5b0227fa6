#include "graph/spatial/geometry.h"
#include "graph/spatial/interpolation.h"

namespace sartor::ops {
namespace {

// Limited because the taps per point grow exponentially with the number of axes.
constexpr int64_t max_sampled_axes = 8;
// For a point this far outside the image, every tap of every filter is outside too.
constexpr int64_t filter_margin = 3;

Taps taps_along(const GridSample &op, const Tensor &normalized, const Dim &size) {
  Tensor points =
      op.align_corners ? (normalized + 1) / 2 * (size - 1) : ((normalized + 1) * size - 1) / 2;
  Filter filter{op.mode};
  if (op.padding == "reflection") return filter.taps(points).reflected(size, !op.align_corners);
  Taps taps = filter.taps(clip(points, -filter_margin, size + filter_margin));
  return op.padding == "zeros" ? taps.without_outside(size) : taps.clamped(size);
}

} // namespace

TensorType GridSample::infer() const {
  expect_choice("mode", mode, {"nearest", "linear", "cubic"});
  expect_choice("padding", padding, {"zeros", "border", "reflection"});
  if (mode != "nearest") expect_blendable(x);
  int64_t axes = std::ssize(ImageShape::of(x).spatial);
  if (axes > max_sampled_axes)
    fail("the image may have ", max_sampled_axes, " spatial axes at most, got ", x.type());
  if (!is_float(grid.dtype()) || grid.rank() != x.rank())
    fail("the grid must hold floats and have rank ", x.rank(), ", got ", grid.type());
  Shape points = sublist(grid.shape(), 1, axes + 1);
  expect_shape("the grid", grid, joined(Shape{x.dim(0)}, points, Shape{axes}));
  return {x.dtype(), joined(Shape{x.dim(0), x.dim(1)}, points)};
}

Tensor GridSample::decompose() const {
  ImageShape image = ImageShape::of(x);
  int64_t axes = std::ssize(image.spatial);
  Shape result =
      ImageShape{image.batch, image.channels, sublist(grid.shape(), 1, axes + 1)}.in_layout("NHWC");
  Tensor points = reshape(grid, {image.batch, element_count(sublist(result, 1, axes + 1)), axes});
  Taps taps = Taps::single(counting(graph_of(x), image.batch, DType::int64, 2), grid.dtype());
  for (int64_t i = 0; i < axes; ++i)
    taps = taps.crossed(taps_along(*this, entry_along(points, 2, axes - 1 - i), image.spatial[i]),
                        image.spatial[i]);
  Tensor rows = pixel_rows(x);
  if (mode != "nearest")
    return from_channels_last(
        reshape(astype(blend(astype(rows, blending_type(x)), 0, taps), x.dtype()), result));
  Tensor is_inside = expand_dims(not_equal(taps.weights, 0), -1);
  return from_channels_last(reshape(where(is_inside, take(rows, taps.positions, 0), 0), result));
}

TensorType AffineGrid::infer() const {
  int64_t axes = std::ssize(sizes);
  if (axes < 1 || theta.rank() != 3)
    fail("expected matrices of rank 3 and some sizes, got ", theta.type(), " and ", sizes);
  expect_shape("theta", theta, {theta.dim(0), axes, axes + 1});
  for (const Dim &size : sizes) require_size(size);
  return {theta.dtype(), joined(Shape{theta.dim(0)}, sizes, Shape{axes})};
}

Tensor AffineGrid::decompose() const {
  int64_t axes = std::ssize(sizes);
  Tensor matrices =
      reshape(theta, joined(Shape{theta.dim(0)}, Shape(axes, 1), Shape{axes, axes + 1}));
  Tensor grid = entry_along(matrices, axes + 2, axes);
  for (int64_t i = 0; i < axes; ++i) {
    Tensor index = counting(graph_of(theta), sizes[i], theta.dtype(), axes - i + 1);
    Tensor normalized =
        (index * 2 - (sizes[i] - 1)) / (align_corners ? Dim::max(sizes[i] - 1, 1) : sizes[i]);
    grid = grid + normalized * entry_along(matrices, axes + 2, axes - 1 - i);
  }
  return grid;
}

} // namespace sartor::ops
