// Vector loads and stores at positions in a shape, and vectorised loops with a masked tail.
#pragma once

#include "backend/common/position.h"
#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

/// The elements that a vector holds: `width` consecutive ones along `axis`, except those that
/// `mask` turns off.
struct Lanes {
  /// With `no_axis`, a load gives the one element at the position.
  int64_t axis;
  int width;
  /// Null if all lanes are on.
  Value mask = {};

  Dim stride_in(const StridedView &view) const { return axis == no_axis ? 1 : view.strides[axis]; }
};

/// Loads one element for each lane, `stride` elements apart. Returns a scalar if all lanes are
/// known to be one element, and then ignores the mask.
Value load_lanes(const Pointer &first, const Dim &stride, const Lanes &lanes);
Value load(const Access &access, const Position &position, const Lanes &lanes);
/// A scalar `value` is stored in every lane.
void store(const Access &access, const Position &position, const Lanes &lanes, const Value &value);

/// The range [begin, end) of an axis, in elements. It starts at a multiple of the vector width, and
/// ends at such a multiple or at the end of the axis.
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
/// Emits a loop over the whole vectors of `span`, and then one masked vector for any remainder.
/// `index` is the vector's first element along the axis. Values are carried as in `Code::loop`.
Values for_each_vector(const Span &span, int width, const Values &initial, const VectorBody &body);
void for_each_vector(const Span &span, int width,
                     const std::function<void(const Value &index, const Lanes &)> &body);

} // namespace sartor::codegen::cpu
