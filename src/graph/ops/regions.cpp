#include "graph/spatial/geometry.h"
#include "graph/spatial/interpolation.h"

namespace sartor::ops {
namespace {

template <typename Op>
TensorType cropped_type(const Op &op) {
  if (op.x.rank() != 4) fail("x must have rank 4, got ", op.x.type());
  if (op.batch_indices.rank() != 1)
    fail("batch_indices must have rank 1, got ", op.batch_indices.type());
  expect_shape("boxes", op.boxes, {op.batch_indices.dim(0), 4});
  expect_length("sizes", op.sizes, 2);
  for (const Dim &size : op.sizes)
    require({Relation::at_most, 1, size, "the result's size must be {} or more, got {}"});
  return {op.x.dtype(), joined(Shape{op.batch_indices.dim(0), op.x.dim(1)}, op.sizes)};
}

/// Some boxes, and the images that they lie in. Its tensors broadcast to [boxes, rows, columns].
class Boxes {
public:
  template <typename Op>
  explicit Boxes(const Op &op)
      : image_(ImageShape::of(op.x)), rows_(pixel_rows(op.x)), sizes_(op.sizes),
        corners_(reshape(op.boxes, {op.batch_indices.dim(0), 1, 1, 4})) {
    images_ = expand_dims(take(iota(graph_of(op.x), image_.batch), op.batch_indices, 0), {1, 2});
  }

  Tensor corner(int64_t number) const { return entry_along(corners_, 3, number); }
  /// The index of each of the result's rows, or columns.
  Tensor bins(int64_t axis) const {
    return counting(graph_of(rows_), sizes_[axis], rows_.dtype(), 2 - axis);
  }

  /// [boxes, rows, columns, channels].
  Tensor blended(const std::array<Taps, 2> &along, ReduceKind kind) const {
    Taps taps = Taps::single(images_, rows_.dtype());
    for (int64_t i : {0, 1}) taps = taps.crossed(along[i], image_.spatial[i]);
    return blend(rows_, 0, taps, kind);
  }

  /// Handles one box at a time, so that a small one does not take as many taps as the largest.
  Tensor each(const std::function<Tensor(const Boxes &)> &pool_box) const {
    Shape shape = joined(sizes_, Shape{image_.channels});
    if (images_.dim(0) == 0) return broadcast_to(scalar_like(rows_, 0), joined(Shape{0}, shape));
    auto step = [&](const Tensor &number, const std::vector<Tensor> &) {
      Boxes box = *this;
      box.corners_ = expand_dims(take(corners_, number, 0), 0);
      box.images_ = expand_dims(take(images_, number, 0), 0);
      return std::vector{reshape(pool_box(box), shape)};
    };
    return scan_steps(graph_of(rows_), images_.dim(0), {}, step)[0];
  }

private:
  ImageShape image_;
  Tensor rows_;
  Shape sizes_;
  Tensor corners_, images_;
};

/// The largest of some integer-valued floats, and at least 1.
Dim largest_count(const Tensor &counts) {
  return bind_sizes(reshape(maximum(astype(max(counts), DType::int64), 1), {1}))[0];
}

/// The taps of all of a bin's samples along one axis.
Taps aligned_taps(const RoiAlign &op, const Boxes &boxes, int64_t axis) {
  const Dim &size = op.x.dim(axis + 2);
  double shift = op.half_pixel ? 0.5 : 0;
  Tensor start = boxes.corner(1 - axis) * op.scale - shift;
  Tensor length = boxes.corner(3 - axis) * op.scale - shift - start;
  Tensor bin = (op.half_pixel ? length : maximum(length, 1)) / op.sizes[axis];
  Dim samples = op.samples > 0 ? op.samples : largest_count(ceil(bin));
  Tensor bin_start = start + boxes.bins(axis) * bin;
  Tensor points =
      bin_start + (counting(graph_of(op.x), samples, op.x.dtype(), 4) + 0.5) * bin / samples;

  // A sample within a pixel of the image counts as on its edge.
  Taps taps = Filter{"linear"}.taps(clip(points, 0, size - 1)).clamped(size);
  taps = taps.only_where(equal(points, clip(points, -1, size)));
  if (op.samples == 0) taps = taps.only_where(greater(bin, 0));
  if (op.mode == "average") taps.weights = taps.weights / samples;
  Shape shape = joined(Shape{samples * 2}, sublist(points.shape(), 1, 4));
  return {reshape(taps.positions, shape), reshape(taps.weights, shape)};
}

/// The pixels of each bin along one axis, of which the last repeats where the bin is short.
Taps binned_taps(const RoiPool &op, const Boxes &boxes, int64_t axis) {
  const Dim &size = op.x.dim(axis + 2);
  auto pixel = [&](int64_t corner) {
    Tensor exact = boxes.corner(corner) * op.scale;
    return trunc(exact + sign(exact) * 0.5);
  };
  Tensor first = pixel(1 - axis);
  Tensor bin = maximum(pixel(3 - axis) - first + 1, 1) / op.sizes[axis];
  Tensor index = boxes.bins(axis);
  Tensor start = clip(floor(index * bin) + first, 0, size);
  Tensor end = clip(ceil((index + 1) * bin) + first, 0, size);
  Dim count = largest_count(end - start);
  Tensor pixels = start + counting(graph_of(op.x), count, op.x.dtype(), 4);
  Tensor positions = astype(minimum(pixels, end - 1), DType::int64);
  Tensor weights = broadcast_to(astype(less(start, end), op.x.dtype()), positions.shape());
  return Taps{positions, weights}.clamped(size);
}

} // namespace

TensorType CropAndResize::infer() const {
  expect_choice("mode", mode, {"nearest", "linear"});
  return cropped_type(*this);
}

Tensor CropAndResize::decompose() const {
  Boxes all(*this);
  std::array<Taps, 2> along;
  Tensor is_inside;
  for (int64_t i : {0, 1}) {
    const Dim &size = x.dim(i + 2);
    std::array ends{all.corner(i), all.corner(i + 2)};
    Tensor points = spaced_points(all.bins(i), sizes[i], ends[0], ends[1], size);
    Tensor inside = clip(points, 0, size - 1);
    along[i] = Filter{mode}.taps(mode == "nearest" ? floor(inside + 0.5) : inside).clamped(size);
    is_inside = is_inside ? logical_and(is_inside, equal(points, inside)) : equal(points, inside);
  }
  Tensor y = all.blended(along, ReduceKind::sum);
  return from_channels_last(where(expand_dims(is_inside, -1), y, fill));
}

TensorType RoiAlign::infer() const {
  expect_choice("mode", mode, {"average", "max"});
  constexpr int64_t max_samples = 1 << 10;
  if (samples < 0 || samples > max_samples)
    fail("samples must be from 0 to ", max_samples, ", got ", samples);
  return cropped_type(*this);
}

Tensor RoiAlign::decompose() const {
  auto pool_boxes = [&](const Boxes &some) {
    return some.blended({aligned_taps(*this, some, 0), aligned_taps(*this, some, 1)},
                        mode == "max" ? ReduceKind::max : ReduceKind::sum);
  };
  Boxes all(*this);
  return from_channels_last(samples > 0 ? pool_boxes(all) : all.each(pool_boxes));
}

TensorType RoiPool::infer() const { return cropped_type(*this); }

Tensor RoiPool::decompose() const {
  return from_channels_last(Boxes(*this).each([&](const Boxes &box) {
    return box.blended({binned_taps(*this, box, 0), binned_taps(*this, box, 1)}, ReduceKind::max);
  }));
}

} // namespace sartor::ops
