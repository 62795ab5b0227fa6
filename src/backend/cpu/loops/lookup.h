// Gathers: reading a table at indices that are known only at run time.
#pragma once

#include "backend/cpu/iteration.h"

namespace sartor::codegen::cpu {

/// Returns the index `given`, a scalar or a vector, plus `size` where it is negative. An index
/// outside [-size, size) fails the run, and is replaced by 0 so that the kernel can continue.
/// `given` is int64, or int32 if that holds `size`.
Value checked_index(Kernel &kernel, const Value &given, const SourceLoc &source_loc,
                    const Dim &size);

/// Whether `table`, a tensor inside the region, is known to be the int64 vector 0, 1, 2 and so on.
/// Ops check their indices by taking from such a table.
bool is_counting(const Region &region, const Tensor &table);

/// Emits a `take`. Both accesses are indexed by the shape of its result.
struct Lookup {
  /// If `computed` is given, it holds the indices, and `indices` is not read.
  Value emit(const Position &position, const Lanes &lanes, const Value &computed = {}) const;

  Kernel &kernel;
  /// `table` locates the entry for index 0: its strides along the indices' axes are 0.
  Access table, indices;
  /// The stride in elements, and the size, of the table's indexed axis.
  Dim entry_stride, entries;
  SourceLoc source_loc;
  /// Whether the table `is_counting`, so that the result is the checked index itself.
  bool counts;
};

} // namespace sartor::codegen::cpu
