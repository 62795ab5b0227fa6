// Index arithmetic for kernels: collapses axes into loops, and turns indices into element offsets.
#pragma once

#include "backend/common/code.h"
#include "passes/fusion/views.h"

namespace sartor::codegen {

/// Stands for an axis of size 1 that the shape does not have.
constexpr int64_t no_axis = -1;

/// Adjacent axes that every access can traverse with one stride: that of `axis`, the innermost.
/// `size` is the product of their sizes.
struct MergedAxis {
  Dim size;
  int64_t axis;
};
using MergedAxes = std::vector<MergedAxis>;

/// Drops the `axes` of size 1, and merges neighbours wherever the strides of all `views` allow.
/// `axes` and the result are outermost first, and each view has a stride for every axis of `shape`.
MergedAxes merge_axes(const Shape &shape, const Ints &axes, const std::vector<StridedView> &views);
/// Removes and returns the innermost axis, or {1, no_axis} if there is none.
MergedAxis pop_innermost(MergedAxes &axes);
/// The axes before the last two, unmerged and without those of size 1.
MergedAxes batch_axes_of(const Shape &shape);
Dim total_size(const MergedAxes &axes);

/// The quotient and remainder of a non-negative `index` divided by `size`.
std::pair<Value, Value> split_index(const Value &index, const Dim &size);

/// A multi-dimensional index, as (axis, index) pairs. An axis that is not listed has index 0, and
/// the indices of an axis that is listed several times add up.
struct Position {
  /// Delinearises `linear` over `axes`, in row-major order.
  static Position of(const Value &linear, const MergedAxes &axes);

  /// A copy with `index` added along `axis`. `no_axis` adds nothing.
  Position at(int64_t axis, const Value &index) const;
  Position operator+(const Position &other) const { return {joined(indices, other.indices)}; }
  /// In elements, and including the view's own offset.
  Value offset_in(Code &code, const StridedView &view) const;

  std::vector<std::pair<int64_t, Value>> indices;
};

} // namespace sartor::codegen
