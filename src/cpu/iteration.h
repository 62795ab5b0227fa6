// Positions in a shape, and the loads and stores at them.
#pragma once

#include "cpu/kernel.h"

namespace sartor::cpu {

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

/// Which elements a vector holds: `width` neighbours along `axis`, less those that `mask` turns
/// off.
struct Lanes {
  int64_t axis;
  int width;
  Value mask = {};

  Dim stride_in(const StridedView &view) const { return axis == no_axis ? 1 : view.strides[axis]; }
};

/// Gives a scalar where all lanes are the same element.
Value load_lanes(const Pointer &first, const Dim &stride, const Lanes &lanes);
Value load(const Access &access, const Position &position, const Lanes &lanes);
void store(const Access &access, const Position &position, const Lanes &lanes, const Value &value);

/// A part of an axis. It starts at a whole number of vectors, and ends at one or at the axis's end.
struct Span {
  MergedAxis axis;
  Value begin, end;

  static Span whole(Code &code, const MergedAxis &axis) {
    return {axis, code.size(0), code.size(axis.size)};
  }
  /// Part number `index`, where all but the last have `length` elements.
  static Span part(const MergedAxis &axis, const Value &index, int64_t length);
};

using VectorBody = std::function<Values(const Value &index, const Lanes &, const Values &carried)>;
/// Whole vectors in a loop, and then a masked one if any is left.
Values for_each_vector(const Span &span, int width, const Values &initial, const VectorBody &body);
void for_each_vector(const Span &span, int width,
                     const std::function<void(const Value &index, const Lanes &)> &body);

} // namespace sartor::cpu
