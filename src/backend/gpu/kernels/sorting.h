// A row-wise merge sort (argsort) and a binary search, for the runtime ops that need an order.
#pragma once

#include "backend/gpu/kernel.h"

namespace sartor::codegen::gpu {

/// An unsigned sort key for the element. -0 equals +0, and NaN sorts last in either direction.
Value key_of(const Value &element, bool descending);

/// Whether entry `a` of a row sorts before entry `b`. The order must be total, with no ties.
using Precedes = std::function<Value(Kernel &, const Value &row, const Value &a, const Value &b)>;
/// Orders by the elements along the last axis of `x`, and breaks ties by position.
Precedes by_elements(const Tensor &x, bool descending);

/// The argsort of each row, which kernels added later can read.
class SortedRows {
public:
  /// Adds the kernels of a merge sort, one for each pass.
  SortedRows(Kernels &kernels, const Dim &rows, const Dim &length, const Precedes &precedes);

  /// The original position within its row, as an int32, of the entry that sorts i-th. `index` is
  /// row * length + i.
  Value at(Kernel &kernel, const Value &index) const;

private:
  /// The passes ping-pong between the two halves of this buffer.
  Kernel::Scratch halves_;
  /// The size of a half, and which half (0 or 1) holds the result.
  Dim entries_, last_half_ = 0;
};

/// Binary search: the first index in [first, end) for which `is_before` is false, or `end`.
/// `is_before` must be false for all later indices, and end - first must be less than 2^`steps`.
Value bisect(const Value &first, const Value &end, const Operand &steps,
             const std::function<Value(const Value &)> &is_before);

} // namespace sartor::codegen::gpu
