// Ops whose sizes a model computes in tensors, which should stay expressions over symbols.
#pragma once

#include "reference/known_values.h"

namespace sartor {

/// Cuts the chain behind a tensor of symbolic sizes. Constants wait for `compile`, so that a weight
/// stays in the graph under its name.
Tensor with_folded_sizes(KnownValues &known, const Tensor &tensor);

/// 1 where `size` is `value`, and otherwise 0.
Dim indicator(const Dim &size, int64_t value);

/// One size may be -1. With `kept`, a size of 0 stands for its entry at that place.
Tensor reshape_by_sizes(const Tensor &x, Shape shape, const std::optional<Shape> &kept);

/// The axes before `axis` become the rows, and the others the columns. It may equal the rank.
Tensor as_matrix(const Tensor &x, int64_t axis);

/// `arange` of scalars.
Tensor range_of(KnownValues &known, const Tensor &start, const Tensor &stop, const Tensor &step);

} // namespace sartor
