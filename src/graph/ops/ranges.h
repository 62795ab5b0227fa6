// The two parts of `arange`, its length and its values, for importers that may know the length.
#pragma once

#include "sartor/tensor.h"

namespace sartor {

/// How many elements the range has, as an int64 scalar. A step of 0 is a run-time error.
Tensor range_count(const Tensor &start, const Tensor &stop, const Tensor &step);
/// start + i * step for each i below `count`, with the element type of `start`.
Tensor range_values(const Tensor &start, const Tensor &step, const Dim &count);

} // namespace sartor
