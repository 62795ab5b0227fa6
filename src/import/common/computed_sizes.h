// Import helpers for ops that take their sizes from tensors. They keep those sizes as symbolic
// expressions where possible.
#pragma once

#include "reference/known_values.h"

namespace sartor {

/// If the elements of `tensor` are known symbolic sizes, none with a symbol that may be negative,
/// returns it rebuilt from one `sizes` op; otherwise `tensor` itself. Constants are not folded
/// until `compile`, so that a weight stays in the graph under its name.
Tensor with_folded_sizes(KnownValues &known, const Tensor &tensor);

/// 1 where `size` is `value`, and otherwise 0.
Dim indicator(const Dim &size, int64_t value);

/// One entry of `shape` may be -1, and is then inferred. If `kept` is given, an entry of 0 takes
/// the size at the same index of `kept`.
Tensor reshape_by_sizes(const Tensor &x, Shape shape, const std::optional<Shape> &kept);

/// Flattens the axes before `axis` into rows and the rest into columns. `axis` may equal the rank.
Tensor as_matrix(const Tensor &x, int64_t axis);

/// `arange` with bounds and a step that are scalar tensors.
Tensor range_of(KnownValues &known, const Tensor &start, const Tensor &stop, const Tensor &step);

} // namespace sartor
