// Interpolation: sampling between pixels, as a weighted sum of nearby pixels ("taps").
#pragma once

#include "graph/rules.h"

namespace sartor {

/// The position (a pixel index) and weight (its coefficient in the sum) of each tap of each sample
/// point. Both tensors are [taps, points...].
struct Taps {
  /// One tap at each position, with a weight of 1.
  static Taps single(const Tensor &positions, DType dtype);
  /// Zeroes the weights of the taps outside an axis of `size` pixels, and moves those taps inside.
  Taps without_outside(const Dim &size) const;
  /// Moves the taps outside an axis of `size` pixels to its edges.
  Taps clamped(const Dim &size) const;
  /// Reflects the taps into the axis, about its outer pixels or, if `repeats_edge`, just beyond
  /// them.
  Taps reflected(const Dim &size, bool repeats_edge) const;
  /// Zeroes the weights of the points where `condition` is false.
  Taps only_where(const Tensor &condition) const;
  /// The outer product with the taps `inner` of a later axis of `size` pixels. Points broadcast.
  /// The resulting positions index the two axes merged into one.
  Taps crossed(const Taps &inner, const Dim &size) const;

  Tensor positions, weights;
};

struct Filter {
  /// The number of pixels with non-zero weight on each side of a point, for an unstretched filter.
  int64_t radius() const { return mode == "cubic" ? 2 : 1; }
  /// `coordinates` are floats in pixels, where pixel i lies at i. Taps may fall outside the axis.
  /// "nearest" gives one tap, and rounds ties to the even pixel.
  Taps taps(const Tensor &coordinates) const;
  /// A stretched filter: each distance is multiplied by `squeeze`, with `reach` taps on each side.
  Taps taps(const Tensor &coordinates, const Dim &reach, const Operand &squeeze) const;

  /// "nearest", "linear" or "cubic".
  std::string mode;
  double cubic_coefficient = -0.75;
};

/// Pixel coordinates of `count` evenly spaced points from `start` to `end`, which are normalised: 0
/// is the first of `size` pixels and 1 the last. A single point lies halfway. `index` holds the
/// numbers of the wanted points.
Tensor spaced_points(const Tensor &index, const Dim &count, const Tensor &start, const Tensor &end,
                     const Dim &size);

/// From [batch, channels, spatial...] to [batch * pixels, channels].
Tensor pixel_rows(const Tensor &x);

/// Throws unless `x` holds floats or integers.
void expect_blendable(const Tensor &x);
/// The float type in which elements of `x` are weighted.
DType blending_type(const Tensor &x);
/// Converts to `dtype`, and rounds to the nearest if that holds integers.
Tensor rounded_to(const Tensor &x, DType dtype);

/// Replaces an axis of `x` by the points: each is the sum or the max of its weighted taps. `axis`
/// must be non-negative, and the taps inside it. The result has the `blending_type`.
Tensor blend(const Tensor &x, int64_t axis, const Taps &taps, ReduceKind kind = ReduceKind::sum);

/// Gathers along each axis in `picks`, which maps axes to vectors of indices that must be
/// non-negative and in range. Adjacent axes are gathered together, which saves a pass over the
/// result.
Tensor take_each(const Tensor &x, const std::map<int64_t, Tensor> &picks);

/// Entry `index` of an axis, without that axis.
Tensor entry_along(const Tensor &x, int64_t axis, int64_t index);
/// 0, 1, ..., count - 1, followed by axes of size 1 up to `rank`.
Tensor counting(const Graph &graph, const Dim &count, DType dtype, int64_t rank = 1);

} // namespace sartor
