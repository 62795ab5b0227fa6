// Positions in a shape.
#pragma once

#include "backend/common/code.h"
#include "passes/fusion/views.h"

namespace sartor::codegen {

/// Stands for an axis of size 1 that the shape does not have.
constexpr int64_t no_axis = -1;

/// Axes that every access steps through as one. `axis` is the innermost, whose stride they share.
struct MergedAxis {
  Dim size;
  int64_t axis;
};
using MergedAxes = std::vector<MergedAxis>;

/// Drops the axes of size 1, and merges what it can of the rest.
MergedAxes merge_axes(const Shape &shape, const Ints &axes, const std::vector<StridedView> &views);
/// Takes off the innermost.
MergedAxis pop_innermost(MergedAxes &axes);
/// All but the last two, unmerged.
MergedAxes batch_axes_of(const Shape &shape);
Dim total_size(const MergedAxes &axes);

/// The quotient and the remainder of an index that is not negative.
std::pair<Value, Value> split_index(const Value &index, const Dim &size);

/// Indices along some axes; the others are 0.
struct Position {
  /// The position that is `linear` steps into `axes`, in row-major order.
  static Position of(const Value &linear, const MergedAxes &axes);

  Position at(int64_t axis, const Value &index) const;
  Position operator+(const Position &other) const { return {joined(indices, other.indices)}; }
  Value offset_in(Code &code, const StridedView &view) const;

  std::vector<std::pair<int64_t, Value>> indices;
};

} // namespace sartor::codegen
