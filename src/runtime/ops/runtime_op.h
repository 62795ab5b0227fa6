// The few jobs that the runtime does with code of its own. Each serves the op of the same name.
#pragma once

#include "runtime/exec/list.h"

namespace sartor {

/// All arrays are dense, and need not be aligned. A routine reports a fault with `fail`, and
/// keeps what it works on in `RunVector`s.
struct RuntimeOpCall {
  /// The op's tensor operands in order, without the optional ones that were left out.
  RunVector<ArrayView> operands;
  /// Allocated, for the routine to fill.
  RunVector<ArrayView> results;
  /// The op's flag, integer and size attributes, in order.
  RunVector<int64_t> arguments;
  /// For an op that takes or gives a list or an optional.
  List list, result_list;
};

struct RuntimeOp {
  std::string_view name;
  void (*run)(RuntimeOpCall &);
};

// One table for each file.
std::vector<RuntimeOp> delegate_runtime_ops();
std::vector<RuntimeOp> fft_runtime_ops();
std::vector<RuntimeOp> lu_runtime_ops();
std::vector<RuntimeOp> list_runtime_ops();
std::vector<RuntimeOp> rank_runtime_ops();
std::vector<RuntimeOp> sorting_runtime_ops();

const RuntimeOp &find_runtime_op(std::string_view name);

} // namespace sartor
