// One kernel under construction: its code, its buffers and its launch parameters. A launch is
// divided into tiles, the work items that the thread pool distributes.
#pragma once

#include "backend/common/plan/buffer_table.h"
#include "backend/common/region.h"
#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

/// A base address and strides that locate a tensor's elements over some iteration shape.
struct Access {
  /// Null where only the offsets are of interest.
  Pointer base;
  StridedView view;
};

/// The launch parameters that generating a kernel produces; see plan.fbs. All stages of a fusion
/// group share one `KernelParts`.
struct KernelParts {
  /// Inputs to the generators: see `CompileOptions`, whose fast precision sets `may_round`.
  bool quantizes_activations = false, may_round = false;
  /// The type in which the kernel multiplies, if it rounds its operands or takes integers.
  std::optional<DType> arithmetic;
  std::vector<KernelBuffer> buffers;
  std::vector<RunError> run_errors;
  Dim tiles;
  Dim cycles;
  Dim scratch_bytes;
  /// The number of flags of `Kernel::once` in use.
  int once_bits = 0;
  /// The buffer that the previous launch should prefetch, or -1; see `Kernel::announce_weights`.
  int weights = -1;
  int64_t weight_parts = 1;
};

/// The interface through which the generator of one region adds to a kernel.
class Kernel {
public:
  Kernel(Code &code, const Target &target, const Region &region, KernelParts &parts)
      : code(code), target(target), region(region), parts_(parts) {}

  /// Places `outer`, a tensor that passes between stages, at `base` for this stage. `strides` apply
  /// to its last axes, and the earlier axes get stride 0.
  void hold(const Tensor &outer, const Pointer &base, const Shape &strides);

  /// `tensor` must be in memory: a view of one of the region's arguments.
  Access read(const Tensor &tensor);
  /// The region's result, indexed by the shape of `region.computed`.
  Access output();
  Pointer add_constant(ConstantData data, DType dtype);
  /// Adds a buffer that passes data between the launches of one region. A region has at most one.
  Pointer add_workspace(const Dim &elements, DType dtype);
  /// Lets the previous launch prefetch the constant that was added last. The constant has
  /// `part_count` equal parts, and tile t starts by reading part t. Only the first call has an
  /// effect.
  void announce_weights(int64_t part_count);
  /// The weights to prefetch as `tile` ends: `next`, or on a thread's last tile, the weights of the
  /// next launch.
  Pointer weights_after(const Value &tile, const Pointer &next);
  /// Reserves per-thread scratch memory, aligned to a cache line.
  Pointer add_scratch(const Dim &elements, DType dtype);
  /// Stores the non-negative `key` in a per-thread slot, and returns the slot's previous value,
  /// which is -1 at the start of a launch. Generators use it to track what their scratch holds.
  Value exchange_memo(const Value &key);
  /// Emits `fill` so that a thread skips it if its last run there, in this launch, had the same
  /// non-negative `key`.
  void unless_cached(const Value &key, const std::function<void()> &fill);
  /// Emits `body` so that each thread runs it only the first time it gets there in a launch.
  void once(const std::function<void()> &body);
  /// Fails the run if any lane of `is_bad` is true. The message shows `value` of such a lane.
  void fail_where(const Value &is_bad, const Value &value, RunError run_error);

  /// Emits the loop over the tiles assigned to one call, out of `count` in the launch. `cost` is
  /// the rough number of cycles for the whole launch.
  void for_each_tile(const Dim &count, const Dim &cost,
                     const std::function<void(const Value &)> &body);

  bool quantizes_activations() const { return parts_.quantizes_activations; }
  bool may_round() const { return parts_.may_round; }
  void note_arithmetic(DType dtype) { parts_.arithmetic = dtype; }

  Code &code;
  const Target &target;
  const Region &region;

private:
  struct Held {
    Pointer base;
    Shape strides;
  };

  Access access(const Tensor &outer, const StridedView &view);

  KernelParts &parts_;
  std::map<const void *, Held> held_;
};

} // namespace sartor::codegen::cpu
