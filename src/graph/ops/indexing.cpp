#include "graph/gradients.h"

#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

/// The indices with negative ones wrapped. An index out of range is a run-time error.
Tensor checked_indices(const Tensor &indices, const Dim &size) {
  return take(iota(graph_of(indices), size), indices, 0);
}

} // namespace

std::pair<Tensor, Tensor> indexed_rows(const ops::GatherNd &gather) {
  const auto &[x, indices, batch_dims] = gather;
  int64_t indexed = batch_dims + indices.dim(-1).value();
  if (indexed == 1) return {x, squeeze(indices, -1)};
  Tensor row;
  for (int64_t i = 0; i < indexed; ++i) {
    Tensor index = i < batch_dims ? squeeze(positions_along(indices, i), -1)
                                  : checked_indices(take(indices, i - batch_dims, -1), x.dim(i));
    row = row ? row * x.dim(i) + index : index;
  }
  Shape rows = joined(Shape{element_count(sublist(x.shape(), 0, indexed))},
                      sublist(x.shape(), indexed, x.rank()));
  return {reshape(x, rows), row};
}

} // namespace sartor

namespace sartor::ops {
namespace {

/// A bound counted from the start, and limited to the range from `lowest` to `lowest + size`.
Dim clamp_bound(const Dim &bound, const Dim &size, int64_t lowest) {
  if (provably_at_most(unbounded_size, bound)) return size + lowest;
  if (provably_at_most(bound, -unbounded_size)) return lowest;
  Dim is_negative = Dim::min(Dim::max(0 - bound, 0), 1);
  return Dim::min(Dim::max(bound + is_negative * size, lowest), size + lowest);
}

SliceView as_slice_view(const Slice &slice) {
  const Tensor &x = slice.x;
  int64_t count = std::ssize(slice.starts);
  Ints axes = slice.axes.empty() ? axis_range(0, count) : slice.axes;
  Ints steps = slice.steps.empty() ? Ints(count, 1) : slice.steps;
  expect_length("ends", slice.ends, count);
  expect_length("axes", axes, count);
  expect_length("steps", steps, count);
  resolve_axes(axes, x.rank());

  SliceView slice_view{x, Shape(x.rank(), 0), x.shape(), Ints(x.rank(), 1)};
  for (int64_t i = 0; i < count; ++i) {
    if (steps[i] == 0) fail("steps must not be 0, got ", steps);
    int64_t axis = normalize_axis(axes[i], x.rank());
    int64_t step = std::clamp(steps[i], -unbounded_size, unbounded_size);
    int64_t lowest = step > 0 ? 0 : -1;
    Dim start = clamp_bound(slice.starts[i], x.dim(axis), lowest);
    Dim end = clamp_bound(slice.ends[i], x.dim(axis), lowest);
    slice_view.starts[axis] = start;
    slice_view.sizes[axis] =
        Dim::max(ceil_divide(step > 0 ? end - start : start - end, std::abs(step)), 0);
    slice_view.steps[axis] = provably_at_most(slice_view.sizes[axis], 1) ? 1 : step;
  }
  return slice_view;
}

Shape part_sizes(const Split &split) {
  constexpr int64_t max_sections = 1 << 16;
  const Dim &whole = split.x.dim(split.axis);
  if ((split.sections == 0) == split.sizes.empty() || split.sections < 0 ||
      split.sections > max_sections)
    fail("expected either 1 to ", max_sections, " sections or some sizes, got ", split.sections,
         " and ", split.sizes);
  Shape sizes = split.sections ? Shape(split.sections, whole / split.sections) : split.sizes;
  Dim total = 0;
  for (const Dim &size : sizes) {
    require_size(size);
    total = total + size;
  }
  require_equal(total, whole, "the parts together ({}) must equal the axis ({})");
  return sizes;
}

} // namespace

TensorType SliceView::infer() const {
  expect_length("starts", starts, x.rank());
  expect_length("sizes", sizes, x.rank());
  expect_length("steps", steps, x.rank());
  return {x.dtype(), sizes};
}

TensorType Slice::infer() const { return as_slice_view(*this).infer(); }

Tensor Slice::decompose() const {
  SliceView window = as_slice_view(*this);
  return slice_view(x, window.starts, window.sizes, window.steps);
}

std::vector<TensorType> Split::infer() const {
  std::vector<TensorType> types;
  for (const Dim &size : part_sizes(*this))
    types.emplace_back(x.type()).shape[normalize_axis(axis, x.rank())] = size;
  return types;
}

std::vector<Tensor> Split::decompose() const {
  int64_t along = normalize_axis(axis, x.rank());
  Shape starts(x.rank(), 0);
  std::vector<Tensor> parts;
  for (const TensorType &type : infer()) {
    parts.push_back(slice_view(x, starts, type.shape, Ints(x.rank(), 1)));
    starts[along] = starts[along] + type.shape[along];
  }
  return parts;
}

TensorType Take::infer() const {
  int64_t along = normalize_axis(axis, x.rank());
  require({Relation::at_most, Dim::min(element_count(indices.shape()), 1), x.dim(along),
           "picking an entry needs an axis of size {} or more, got {}"});
  return {x.dtype(), joined(sublist(x.shape(), 0, along), indices.shape(),
                            sublist(x.shape(), along + 1, x.rank()))};
}

TensorType TakeAlongAxis::infer() const {
  if (indices.rank() != x.rank())
    fail("indices must have rank ", x.rank(), ", got ", indices.type());
  Shape others = x.shape();
  others[normalize_axis(axis, x.rank())] = 1;
  return {x.dtype(), broadcast_shapes(others, indices.shape())};
}

Tensor TakeAlongAxis::decompose() const {
  int64_t along = normalize_axis(axis, x.rank());
  Shape strides = row_major_strides(x.shape());
  Tensor offsets = checked_indices(indices, x.dim(along)) * strides[along];
  for (int64_t i = 0; i < x.rank(); ++i)
    if (i != along) offsets = offsets + positions_along(x, i) * strides[i];
  return take(reshape(x, {-1}), offsets, 0);
}

TensorType GatherNd::infer() const {
  if (batch_dims < 0 || batch_dims >= std::min(x.rank(), indices.rank()))
    fail("batch_dims must be below the ranks of ", x.type(), " and ", indices.type(), ", got ",
         batch_dims);
  const Dim &depth = indices.dim(-1);
  if (!depth.is_constant() || depth.value() < 1 || depth.value() > x.rank() - batch_dims)
    fail("a row of indices must have a fixed 1 to ", x.rank() - batch_dims, " entries, got ",
         depth);
  for (int64_t i = 0; i < batch_dims; ++i)
    require_equal(indices.dim(i), x.dim(i), "the indices' batch ({}) must equal the data's ({})");
  return {x.dtype(), joined(sublist(indices.shape(), 0, indices.rank() - 1),
                            sublist(x.shape(), batch_dims + depth.value(), x.rank()))};
}

Tensor GatherNd::decompose() const {
  auto [rows, row_numbers] = indexed_rows(*this);
  return take(rows, row_numbers, 0);
}

TensorType OneHot::infer() const {
  require_size(depth);
  Shape shape = indices.shape();
  shape.insert(shape.begin() + normalize_axis(axis, indices.rank() + 1), depth);
  return {dtype, shape};
}

Tensor OneHot::decompose() const {
  Shape along(indices.rank() + 1, 1);
  along[normalize_axis(axis, indices.rank() + 1)] = depth;
  Tensor given = expand_dims(astype(indices, DType::int64), axis);
  Tensor from_end = given + depth;
  Tensor index = where(less(given, 0), from_end, given);
  return astype(equal(index, reshape(iota(graph_of(indices), depth), along)), dtype);
}

TensorType BandPart::infer() const {
  for (const Dim &count : {lower, upper})
    if (count != -1)
      require({Relation::at_most, 0, count, "diagonals must number -1, or {} or more, got {}"});
  return Tril{x, upper}.infer();
}

Tensor BandPart::decompose() const {
  Tensor below_upper = upper == -1 ? x : tril(x, upper);
  return lower == -1 ? below_upper : triu(below_upper, 0 - lower);
}

SliceView::Gradients SliceView::gradient(const Tensor &, const Tensor &dy) const {
  return {placed_among_zeros(dy, *this)};
}

Take::Gradients Take::gradient(const Tensor &, const Tensor &dy) const {
  return {scatter(zeros_like(x), indices, dy, axis, "add")};
}

Split::Gradients Split::gradient(const std::vector<Tensor> &, const std::vector<Tensor> &dy) const {
  return {concatenate(dy, axis)};
}

} // namespace sartor::ops
