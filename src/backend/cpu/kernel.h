// One kernel under construction: its code, its buffers and its launch parameters. A launch is
// divided into tiles, the work items that the thread pool distributes; they are not a GEMM's
// register tiles. A kernel computes one stitched region (backend/common/region.h), or several as
// the stages of a fusion group.
#pragma once

#include "backend/common/plan/buffer_table.h"
#include "backend/common/region.h"
#include "backend/cpu/row_blocks.h"

namespace sartor::codegen::cpu {

class RoundedTensors;

/// A base address, and strides in elements, that locate a tensor's elements over some iteration
/// shape.
struct Access {
  /// Null where only the offsets are of interest.
  Pointer base;
  StridedView view;
};

/// The launch parameters that generating a kernel produces; see plan.fbs. All stages of a fusion
/// group share one `KernelParts`.
struct KernelParts {
  /// Inputs to the generators. The first is `CompileOptions::quantize_activations`. `may_round`
  /// lets them round float32 operands of products to 16 bits, as the "fast" precision allows.
  bool quantizes_activations = false, may_round = false;
  const RoundedTensors *rounded_tensors = nullptr;
  /// The type in which the kernel multiplies, if it rounds its operands or takes integers.
  std::optional<DType> arithmetic;
  std::vector<KernelBuffer> buffers;
  std::vector<RunError> run_errors;
  /// The work items and the rough cycles of the whole launch; see `Kernel::for_each_tile`.
  Dim tiles;
  Dim cycles;
  std::optional<RowSplit> row_split;
  /// For each thread, without the `ScratchHeader`.
  Dim scratch_bytes;
  /// The number of flags of `Kernel::once` in use.
  int once_bits = 0;
  /// The entry of `buffers` that the previous launch should prefetch, or -1; see
  /// `Kernel::announce_weights`.
  int weights = -1;
  int64_t weight_parts = 1;
};

/// The interface through which the generator of one region adds to a kernel.
class Kernel {
public:
  Kernel(Code &code, const Target &target, const Region &region, KernelParts &parts)
      : code(code), target(target), region(region), parts_(parts) {}

  /// Makes this stage's later `read` or `output` of `outer`, a tensor that passes between stages,
  /// use the memory at `base` and not a buffer of the plan. `strides` apply to its last axes, and
  /// the earlier axes get stride 0.
  void hold(const Tensor &outer, const Pointer &base, const Shape &strides);

  /// Locates `tensor`, which must be a view of one of the region's arguments. Adds that argument to
  /// the kernel's buffers, unless it is held.
  Access read(const Tensor &tensor);
  /// The region's result, indexed by the shape of `region.computed`.
  Access output();
  Pointer add_constant(ConstantData data, DType dtype);
  /// Adds a buffer that passes data between the launches of one region. A region has at most one.
  Pointer add_workspace(const Dim &elements, DType dtype);
  /// Lets the previous launch prefetch the constant that was just added. The constant has
  /// `part_count` equal parts, and tile t starts by reading part t % `part_count`. Only the first
  /// call has an effect.
  void announce_weights(int64_t part_count);
  /// The weights to prefetch as `tile` ends: `next`, or on a thread's last tile, the weights of the
  /// next launch.
  Pointer weights_after(const Value &tile, const Pointer &next);
  /// Reserves per-thread scratch memory, aligned to a cache line. It starts uninitialised, and
  /// keeps its contents from tile to tile within a launch.
  Pointer add_scratch(const Dim &elements, DType dtype);
  /// Stores the non-negative `key` in a per-thread slot, and returns the slot's previous value,
  /// which is -1 at the start of a launch. Each call makes a slot of its own. Generators use it to
  /// track what their scratch holds.
  Value exchange_memo(const Value &key);
  /// Emits `fill`, which a thread skips if it had the same non-negative `key` when it last reached
  /// this point in this launch.
  void unless_cached(const Value &key, const std::function<void()> &fill);
  /// Emits `body` so that each thread runs it only the first time it gets there in a launch. A
  /// kernel has flags for 63 calls, including one for each `exchange_memo` and `unless_cached`.
  void once(const std::function<void()> &body);
  /// Fails the run if any lane of `is_bad` is true. The message shows the integer `value` of such a
  /// lane. The kernel keeps running, so the code that follows must be safe regardless.
  void fail_where(const Value &is_bad, const Value &value, RunError run_error);

  /// Emits the loop over the tiles assigned to one call, out of `count` in the launch, and gives
  /// `body` the tile's number. `cost` is the rough number of cycles for the whole launch, which
  /// decides how many threads to use. Call it once for each kernel.
  void for_each_tile(const Dim &count, const Dim &cost,
                     const std::function<void(const Value &)> &body);
  /// Lets the runtime cut the rows into more than `split.blocks` blocks, and returns the number
  /// that it chose. The `count` of `for_each_tile` is that for `split.blocks`.
  Value allow_row_split(const RowSplit &split);

  bool quantizes_activations() const { return parts_.quantizes_activations; }
  bool may_round() const { return parts_.may_round; }
  const RoundedTensors &rounded_tensors() const { return *parts_.rounded_tensors; }
  /// Sets `KernelParts::arithmetic`, which is only for reports.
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
