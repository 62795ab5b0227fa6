#pragma once

#include "backend/gpu/kernel.h"

namespace sartor::codegen::gpu {

/// An unsigned integer that orders as the element does, with both zeros equal and NaN last.
Value key_of(const Value &element, bool descending);

/// Whether the entry `a` of a row comes before its entry `b`. It must break ties.
using Precedes = std::function<Value(Kernel &, const Value &row, const Value &a, const Value &b)>;
/// By the elements of a tensor's last axis, and then by their positions.
Precedes by_elements(const Tensor &x, bool descending);

/// The positions of each row's entries in their order, for the kernels that are added later.
class SortedRows {
public:
  /// Adds the kernels of a merge sort, one for each pass.
  SortedRows(Kernels &kernels, const Dim &rows, const Dim &length, const Precedes &precedes);

  /// `index` counts through all rows.
  Value at(Kernel &kernel, const Value &index) const;

private:
  /// The passes go back and forth between its two halves.
  Kernel::Scratch halves_;
  Dim entries_, last_half_ = 0;
};

/// The first number from `first` up to `end` for which `is_before` fails, which it then does for
/// all. They must differ by less than 2^`steps`.
Value bisect(const Value &first, const Value &end, const Operand &steps,
             const std::function<Value(const Value &)> &is_before);

} // namespace sartor::codegen::gpu
