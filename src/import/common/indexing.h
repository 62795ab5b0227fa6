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

/// ONNX's ReverseSequence: reverses the first `lengths[i]` steps of sequence i. `lengths` is int64.
Tensor reverse_each(KnownValues &known, const Tensor &x, const Tensor &lengths, int64_t time_axis,
                    int64_t batch_axis);

} // namespace sartor
