// Runtime ops: the few graph ops that the runtime implements in C++ and not as generated kernels.
// Each has the name of its graph op.
#pragma once

#include "runtime/exec/list.h"
#include "runtime/ops/workers.h"

namespace sartor {

/// All arrays are dense, and need not be aligned. A runtime op reports an error with `fail`, and
/// keeps its temporaries in `RunVector`s or `ScratchArray`s.
struct RuntimeOpCall {
  /// The op's tensor operands in order, without the optional ones that were left out.
  RunVector<ArrayView> operands;
  /// The tensor results, already allocated; the runtime op fills them.
  RunVector<ArrayView> results;
  /// The op's flag, integer and size attributes, in order.
  RunVector<int64_t> arguments;
  /// The operand and the result that are a list or an optional, which the vectors above leave out.
  /// An op has at most one of each, and sets `result_list` only if it has no tensor result.
  List list, result_list;
  Workers workers;
};

struct RuntimeOp {
  std::string_view name;
  void (*run)(RuntimeOpCall &);
};

// One table for each source file of this folder.
std::vector<RuntimeOp> delegate_runtime_ops();
std::vector<RuntimeOp> fft_runtime_ops();
std::vector<RuntimeOp> lu_runtime_ops();
std::vector<RuntimeOp> list_runtime_ops();
/// Sums over MPI processes.
std::vector<RuntimeOp> rank_runtime_ops();
std::vector<RuntimeOp> selecting_runtime_ops();
std::vector<RuntimeOp> sorting_runtime_ops();
std::vector<RuntimeOp> suppression_runtime_ops();

/// Throws if there is no such op.
const RuntimeOp &find_runtime_op(std::string_view name);

} // namespace sartor
