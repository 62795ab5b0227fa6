// The few jobs that the runtime does with code of its own. Each serves the op of the same name.
#pragma once

#include "runtime/exec/list.h"

namespace sartor {

/// All arrays are dense, and need not be aligned. A routine reports a fault with `fail`, and
/// keeps what it works on in `RunVector`s.
struct RoutineCall {
  /// The op's tensor operands in order, without the optional ones that were left out.
  RunVector<ArrayView> operands;
  /// Allocated, for the routine to fill.
  RunVector<ArrayView> results;
  /// The op's flag, integer and size attributes, in order.
  RunVector<int64_t> arguments;
  /// For an op that takes or gives a list or an optional.
  List list, result_list;
};

struct Routine {
  std::string_view name;
  void (*run)(RoutineCall &);
};

// One table for each file.
std::vector<Routine> delegate_routines();
std::vector<Routine> fft_routines();
std::vector<Routine> lu_routines();
std::vector<Routine> list_routines();
std::vector<Routine> rank_routines();
std::vector<Routine> sorting_routines();

const Routine &find_routine(std::string_view name);

} // namespace sartor
