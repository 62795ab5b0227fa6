// Gathers: reading a table at indices that are known only at run time.
#pragma once

#include "backend/cpu/iteration.h"

namespace sartor::codegen::cpu {

/// Wraps a negative int64 index and checks its bounds. An index out of range fails the run, and is
/// replaced by 0 so that the kernel can continue safely.
Value checked_index(Kernel &kernel, const Value &given, const SourceLoc &source_loc,
                    const Dim &size);

/// Whether a table holds 0, 1, 2 and so on. Ops check their indices by taking from such a table.
bool is_counting(const Region &region, const Tensor &table);

/// Emits a `take`. Both accesses are indexed by the shape of its result.
struct Lookup {
  /// If `computed` is given, it holds the indices, and `indices` is not read.
  Value emit(const Position &position, const Lanes &lanes, const Value &computed = {}) const;

  Kernel &kernel;
  Access table, indices;
  /// The stride and the size of the table's indexed axis.
  Dim entry_stride, entries;
  SourceLoc source_loc;
  /// Whether the table `is_counting`, so that the result is the checked index itself.
  bool counts;
};

} // namespace sartor::codegen::cpu
