// Rearranged and shifted weights as lazy arrays; see support/dtype/lazy_array.h.
#pragma once

#include "passes/fusion/views.h"
#include "support/dtype/lazy_array.h"

namespace sartor {

/// A static view of a constant's elements.
struct ConstantView {
  /// Empty unless `x` is a view of a constant with static strides. The view may broadcast.
  static std::optional<ConstantView> of(const Tensor &x);

  /// The view's elements in row-major order.
  Array dense() const;

  Array array;
  StridedView view;
};

/// The transpose of a matrix, in row-major order. Equal matrices give `is_same_data` results.
Array transposed_copy(const Array &matrix);

/// `x + sign * y` in int32, wrapped to `dtype`, which is int8, int16 or int32. The operands hold
/// integers, and have the same shape.
Array lazy_sum(const Array &x, int sign, const ConstantView &y, DType dtype);

} // namespace sartor
