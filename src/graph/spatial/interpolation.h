// Reading between pixels, as a weighted sum of those nearby.
#pragma once

#include "graph/rules.h"

namespace sartor {

/// The pixels that make up each point. Both tensors are [taps, points...].
struct Taps {
  /// One tap at each position, with a weight of 1.
  static Taps single(const Tensor &positions, DType dtype);
  /// Gives the taps outside an axis of `size` pixels no weight, and moves them inside.
  Taps without_outside(const Dim &size) const;
  /// Moves the taps outside an axis of `size` pixels to its edges.
  Taps clamped(const Dim &size) const;
  /// Mirrors them into the axis, about its outer pixels or, if it `repeats_edge`, just beyond them.
  Taps reflected(const Dim &size, bool repeats_edge) const;
  /// Keeps the weights of the points where `condition` holds.
  Taps only_where(const Tensor &condition) const;
  /// Each of these taps with each of those along a later axis of `size` pixels. Points broadcast.
  Taps crossed(const Taps &inner, const Dim &size) const;

  Tensor positions, weights;
};

struct Filter {
  /// The pixels on either side of a point that weigh something, unless the filter is stretched.
  int64_t radius() const { return mode == "cubic" ? 2 : 1; }
  /// One tap for "nearest", which rounds a half to the even pixel.
  Taps taps(const Tensor &coordinates) const;
  /// With each distance multiplied by `squeeze`, and `reach` taps on either side.
  Taps taps(const Tensor &coordinates, const Dim &reach, const Operand &squeeze) const;

  /// "nearest", "linear" or "cubic".
  std::string mode;
  double cubic_coefficient = -0.75;
};

/// Coordinates for `count` points from `start` to `end`, which run from 0 at the first of `size`
/// pixels to 1 at the last. A lone point lies halfway.
Tensor spaced_points(const Tensor &index, const Dim &count, const Tensor &start, const Tensor &end,
                     const Dim &size);

/// From [batch, channels, spatial...] to [batch * pixels, channels].
Tensor pixel_rows(const Tensor &x);

void expect_blendable(const Tensor &x);
/// The float type in which elements of `x` are weighted.
DType blending_type(const Tensor &x);
/// Rounds to the nearest where `dtype` holds integers.
Tensor rounded_to(const Tensor &x, DType dtype);

/// Replaces an axis of `x` by the points: each is the "sum" or the "max" of its weighted taps.
Tensor blend(const Tensor &x, int64_t axis, const Taps &taps, const std::string &kind = "sum");

/// Takes along each axis that `picks` lists, with indices that are within it and not negative.
/// Neighbouring axes are taken at once, which saves a pass over the result.
Tensor take_each(const Tensor &x, const std::map<int64_t, Tensor> &picks);

/// Entry `index` of an axis, without that axis.
Tensor entry_along(const Tensor &x, int64_t axis, int64_t index);
/// 0, 1, ..., count - 1, followed by axes of size 1 up to `rank`.
Tensor counting(const Graph &graph, const Dim &count, DType dtype, int64_t rank = 1);

} // namespace sartor
