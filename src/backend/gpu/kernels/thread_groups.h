// A workgroup's threads, as teams that each work on one item, such as a row.
#pragma once

#include "backend/common/vector_math.h"
#include "backend/gpu/kernel.h"

namespace sartor::codegen::gpu {

struct ThreadGroupShape {
  /// For items of so many steps. Members are neighbours where steps are so in memory; otherwise
  /// teams are.
  static ThreadGroupShape for_steps(const Dim &steps, bool are_neighbours, const Target &target);
  static ThreadGroupShape whole(const Target &target) {
    return {target.threads, target.threads, true};
  }

  int threads, members;
  bool are_neighbours;
};

class ThreadGroups {
public:
  /// It sets the kernel's tiles. All threads must make the same calls.
  ThreadGroups(Kernel &kernel, const ThreadGroupShape &shape, const Dim &items);

  using Combine = std::function<Values(const Values &, const Values &)>;
  /// Gives each member what all have, in a fixed order.
  Values combine(const Values &own, const Combine &both);
  Value combine(const Value &own, const Accumulator &accumulate);
  /// The same for the members before this one.
  Value before(const Value &own, const Value &identity,
               const std::function<Value(Value, Value)> &both);

  /// A loop in which the members take turns.
  void share(const Operand &first, const Value &end,
             const std::function<void(const Value &)> &body);
  /// This member's part, where each has one run of the steps: its first, and its end.
  std::pair<Value, Value> own_run(const Dim &steps);

  /// A team beyond the last item repeats that, and must store nothing.
  Value item, is_real;
  Value member;
  /// True in one thread for each item.
  Value is_leader;
  const int members;

private:
  const Memory &slots(size_t number, DType dtype);

  Shader &code_;
  /// From one member's thread to the next.
  int spacing_;
  std::map<std::pair<size_t, DType>, Memory> slots_;
};

/// The type in which threads hold `dtype` between them, where they only add, multiply and compare.
DType widened(DType dtype);

/// Items that each are a total over some steps.
struct GroupReduction {
  std::string_view method;
  Dim items, steps;
  bool are_steps_neighbours;
  Accumulator accumulate;
  DType dtype;
  std::function<Value(Kernel &, const Value &item, const Value &step)> term;
  std::function<void(Kernel &, const Value &item, const Value &total)> finish;
  /// Whether long totals are worth cutting into parts, for a second kernel to join.
  bool has_few_items;
};
void generate_group_reduction(Kernels &kernels, const GroupReduction &reduction);

} // namespace sartor::codegen::gpu
