// The loads and stores of vectors at positions in a shape.
#pragma once

#include "backend/common/position.h"
#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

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

} // namespace sartor::codegen::cpu
