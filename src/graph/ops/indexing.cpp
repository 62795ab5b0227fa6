#include "graph/rules.h"

#include "base/integer.h"
#include "base/polynomial.h"

namespace sartor::ops {
namespace {

// Models write "to the end" as a huge bound, which no size reaches.
constexpr int64_t unbounded = int64_t{1} << 62;

/// A bound counted from the start, and limited to the range from `lowest` to `lowest + size`.
Dim clamp_bound(const Dim &bound, const Dim &size, int64_t lowest) {
  if (provably_at_most(unbounded, bound)) return size + lowest;
  if (provably_at_most(bound, -unbounded)) return lowest;
  Dim is_negative = Dim::min(Dim::max(0 - bound, 0), 1);
  return Dim::min(Dim::max(bound + is_negative * size, lowest), size + lowest);
}

Extract as_extract(const Slice &slice) {
  const Tensor &x = slice.x;
  int64_t count = std::ssize(slice.starts);
  Ints axes = slice.axes.empty() ? axis_range(0, count) : slice.axes;
  Ints steps = slice.steps.empty() ? Ints(count, 1) : slice.steps;
  expect_length("ends", slice.ends, count);
  expect_length("axes", axes, count);
  expect_length("steps", steps, count);
  resolve_axes(axes, x.rank());

  Extract extract{x, Shape(x.rank(), 0), x.shape(), Ints(x.rank(), 1)};
  for (int64_t i = 0; i < count; ++i) {
    if (steps[i] == 0) fail("steps must not be 0, got ", steps);
    int64_t axis = normalize_axis(axes[i], x.rank());
    int64_t step = std::clamp(steps[i], -unbounded, unbounded);
    int64_t lowest = step > 0 ? 0 : -1;
    Dim start = clamp_bound(slice.starts[i], x.dim(axis), lowest);
    Dim end = clamp_bound(slice.ends[i], x.dim(axis), lowest);
    extract.starts[axis] = start;
    extract.sizes[axis] =
        Dim::max(ceil_divide(step > 0 ? end - start : start - end, std::abs(step)), 0);
    extract.steps[axis] = provably_at_most(extract.sizes[axis], 1) ? 1 : step;
  }
  return extract;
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

TensorType Extract::infer() const {
  expect_length("starts", starts, x.rank());
  expect_length("sizes", sizes, x.rank());
  expect_length("steps", steps, x.rank());
  return {x.dtype(), sizes};
}

TensorType Slice::infer() const { return as_extract(*this).infer(); }

Tensor Slice::decompose() const {
  Extract window = as_extract(*this);
  return extract(x, window.starts, window.sizes, window.steps);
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
    parts.push_back(extract(x, starts, type.shape, Ints(x.rank(), 1)));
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

} // namespace sartor::ops
