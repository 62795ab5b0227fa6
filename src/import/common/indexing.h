// Gather and scatter helpers that several importers share. Axes are non-negative unless stated.
#pragma once

#include "reference/known_values.h"

namespace sartor {

/// `axes` without duplicates. Entries may be negative, counting from the end.
Ints distinct_axes(const Ints &axes, int64_t rank);

// Gather and scatter along `axis`. Where `indices` is shorter than `x` along another axis, these
// two functions use only the leading part of `x` on that axis, and do not broadcast.
Tensor take_from_corner(const Tensor &x, const Tensor &indices, int64_t axis);
Tensor scatter_into_corner(const Tensor &x, const Tensor &indices, const Tensor &updates,
                           int64_t axis, const std::string &reduction);

/// Moves negative indices out of the range of an axis of this size, so that they fail the run and
/// do not count from the end.
Tensor without_wrapping(const Tensor &indices, const Dim &size);

/// For each of `count` positions, how many of the int64 `bounds` are at or before it. A bound that
/// is negative or above `count` fails the run.
Tensor bounds_passed(const Tensor &bounds, const Dim &count);

/// A scalar as a vector of one element, and any other tensor as it is.
Tensor at_least_vector(const Tensor &x);
/// `shape` with `sizes` in place of its axes from `first` up to but without `end`.
Shape with_axes_replaced(const Shape &shape, int64_t first, int64_t end, const Shape &sizes);
/// A tensor of this shape and the type of `like`, with `value` in each element.
Tensor filled_as(const Tensor &like, const Shape &shape, double value = 0);

/// ONNX's ReverseSequence: reverses the first `lengths[i]` steps of sequence i. `lengths` is int64.
Tensor reverse_each(KnownValues &known, const Tensor &x, const Tensor &lengths, int64_t time_axis,
                    int64_t batch_axis);

} // namespace sartor
