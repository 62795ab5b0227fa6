// One kernel under construction: its code, the buffers that it is given, and how it is launched.
#pragma once

#include "backend/common/plan/buffer_table.h"
#include "backend/common/region.h"
#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// How a kernel finds a tensor's elements as it goes through some shape.
struct Access {
  /// Null where only the offsets are of interest.
  Pointer base;
  StridedView view;
};

/// What a launch must know of a kernel; see plan.fbs.
struct KernelParts {
  /// Given: see `CompileOptions`.
  bool quantizes_activations = false;
  std::vector<KernelBuffer> buffers;
  std::vector<RunError> run_errors;
  Dim tiles;
  Dim cycles;
  Dim scratch_bytes;
  int memos = 0;
  /// The memo whose bits serve `once`, and how many do.
  int once_memo = -1, once_bits = 0;
  int weights = -1;
  int64_t weight_parts = 1;
};

/// A kernel, as the generator of one of its regions sees it.
class Kernel {
public:
  Kernel(Code &code, const Target &target, const Region &region, KernelParts &parts)
      : code(code), target(target), region(region), parts_(parts) {}

  /// Has this stage find `outer`, which passes between stages, at `base`. Only its last axes move,
  /// by `strides`.
  void hold(const Tensor &outer, const Pointer &base, const Shape &strides);

  /// For a tensor that is in memory: a view of one of the region's arguments.
  Access read(const Tensor &tensor);
  /// Over the shape of `region.computed`.
  Access output();
  Pointer add_constant(ConstantData data, DType dtype);
  /// A region has one at most.
  Pointer add_workspace(int64_t elements, DType dtype);
  /// Lets the launch before prefetch the latest constant, of which tile t starts with part t.
  void announce_weights(int64_t part_count);
  /// What to prefetch as `tile` ends: `next`, or after a thread's last tile, the next launch's.
  Pointer weights_after(const Value &tile, const Pointer &next);
  /// Room that is each thread's own, aligned to a cache line.
  Pointer add_scratch(const Dim &elements, DType dtype);
  /// Notes `key`, which is not negative, and gives what this thread last noted here, or -1.
  Value exchange_memo(const Value &key);
  /// Emits `body`, which each thread runs the first time that it gets here in a launch.
  void once(const std::function<void()> &body);
  /// Fails the run where any lane of `is_bad` holds, naming that lane's `value`.
  void fail_where(const Value &is_bad, const Value &value, RunError run_error);

  /// Emits the loop over the tiles that one call is given. `cost` is the rough number of cycles.
  void for_each_tile(const Dim &count, const Dim &cost,
                     const std::function<void(const Value &)> &body);

  bool quantizes_activations() const { return parts_.quantizes_activations; }

  Code &code;
  const Target &target;
  const Region &region;

private:
  struct Held {
    Pointer base;
    Shape strides;
  };

  int add_memo();
  Access access(const Tensor &outer, const StridedView &view);

  KernelParts &parts_;
  std::map<const void *, Held> held_;
};

} // namespace sartor::codegen::cpu
