// Reading a table at indices that only a run knows.
#pragma once

#include "backend/cpu/iteration.h"

namespace sartor::codegen::cpu {

/// An int64 index counted from the start. One out of range fails the run, and gives 0 meanwhile.
Value checked_index(Kernel &kernel, const Value &given, const std::string &source_loc,
                    const Dim &size);

/// Whether a table holds 0, 1, 2 and so on. Taking from such a one is how ops check indices.
bool is_counting(const Region &region, const Tensor &table);

/// A `take`. Both accesses are over its result's shape.
struct Lookup {
  /// With `computed` indices, `indices` is not read.
  Value emit(const Position &position, const Lanes &lanes, const Value &computed = {}) const;

  Kernel &kernel;
  Access table, indices;
  /// Of the table's axis that the indices run along.
  Dim entry_stride, entries;
  std::string source_loc;
  bool counts;
};

} // namespace sartor::codegen::cpu
