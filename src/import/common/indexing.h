// Ways of picking elements that several formats have. Axes count from 0.
#pragma once

#include "reference/known_values.h"

namespace sartor {

/// `axes` without those that name an earlier one again. They may count from the end.
Ints distinct_axes(const Ints &axes, int64_t rank);

// Where the indices are shorter than x along another axis, these two work on that corner of x,
// and do not broadcast.
Tensor take_from_corner(const Tensor &x, const Tensor &indices, int64_t axis);
Tensor scatter_into_corner(const Tensor &x, const Tensor &indices, const Tensor &updates,
                           int64_t axis, const std::string &reduction);

/// Reverses the start of each sequence of a batch, as far as its int64 entry of `lengths`.
Tensor reverse_each(KnownValues &known, const Tensor &x, const Tensor &lengths, int64_t time_axis,
                    int64_t batch_axis);

} // namespace sartor
