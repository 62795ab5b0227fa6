// Divides a workgroup into thread groups, each of which cooperates on one item, such as a row or
// one output of a reduction. A thread group is independent of the hardware's subgroups.
#pragma once

#include "backend/common/vector_math.h"
#include "backend/gpu/kernel.h"

namespace sartor::codegen::gpu {

/// How a workgroup's threads are divided among items.
struct ThreadGroupShape {
  /// Chooses a shape for items of `steps` elements. To coalesce loads, adjacent threads share an
  /// item if its elements are contiguous, and otherwise take adjacent items.
  static ThreadGroupShape for_steps(const Dim &steps, bool is_contiguous, const Target &target);
  /// One thread group that fills the largest workgroup.
  static ThreadGroupShape whole(const Target &target) {
    return {target.threads, target.threads, true};
  }

  /// The threads in a workgroup, and in each thread group. The latter is a power of two.
  int threads, group_size;
  bool is_contiguous;
};

class ThreadGroups {
public:
  /// Sets `kernel.tiles`. All threads must make the same calls, since some have barriers.
  ThreadGroups(Kernel &kernel, const ThreadGroupShape &shape, const Dim &items);

  using Combine = std::function<Values(const Values &, const Values &)>;
  /// All-reduce: combines the values of the group's threads in a fixed order, and gives each the
  /// result.
  Values combine(const Values &own, const Combine &both);
  Value combine(const Value &own, const Accumulator &accumulate);
  /// Exclusive scan: combines the values of the group's threads before this one.
  Value before(const Value &own, const Value &identity,
               const std::function<Value(Value, Value)> &both);

  /// A loop over [first, end) whose iterations are dealt round-robin to the group's threads.
  void share(const Operand &first, const Value &end,
             const std::function<void(const Value &)> &body);
  /// This thread's range [first, end) when `steps` is divided into one contiguous chunk for each
  /// thread.
  std::pair<Value, Value> own_run(const Dim &steps);

  /// The group's item. A group beyond the last item repeats that item with `is_real` false, and
  /// must store nothing.
  Value item, is_real;
  /// This thread's index within its group.
  Value thread_in_group;
  /// True in one thread for each item.
  Value is_leader;
  const int group_size;

private:
  /// A shared array with one element for each thread, made on first use.
  const Memory &slots(size_t number, DType dtype);

  Shader &code_;
  /// The distance between the workgroup indices of consecutive threads of a group.
  int spacing_;
  std::map<std::pair<size_t, DType>, Memory> slots_;
};

/// The type, of at least 32 bits, in which threads exchange `dtype` values that they only add,
/// multiply and compare.
DType widened(DType dtype);

/// `items` independent reductions of `steps` terms each. `term` emits one term, and `finish`
/// consumes an item's total.
struct GroupReduction {
  /// The kernel's name in profiles.
  std::string_view method;
  Dim items, steps;
  bool is_contiguous;
  Accumulator accumulate;
  DType dtype;
  std::function<Value(Kernel &, const Value &item, const Value &step)> term;
  std::function<void(Kernel &, const Value &item, const Value &total)> finish;
  /// Set if the items alone would not fill the GPU. Long reductions are then split into parts,
  /// which a second kernel combines.
  bool has_few_items;
};
void generate_group_reduction(Kernels &kernels, const GroupReduction &reduction);

} // namespace sartor::codegen::gpu
