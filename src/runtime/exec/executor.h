// Executes the steps of a plan (see plan.fbs) on the CPU and the GPU.
#pragma once

#include "runtime/device/cpu/kernel_image.h"
#include "runtime/device/cpu/thread_pool.h"
#include "runtime/device/device.h"
#include "runtime/exec/decoded_steps.h"
#include "runtime/exec/executable.h"
#include "runtime/exec/launch_division.h"
#include "runtime/memory/buffers.h"

#include <chrono>

namespace sartor {

/// The state that all executors of one plan share.
struct LoadedPlan {
  const plan::Plan &plan;
  KernelImage image;
  /// For each of the plan's buffers: its bytes, if it is a constant.
  std::vector<SharedBytes> constants;
  SharedPool pool;
  LaunchObserver observer;
  /// Set in the debugging mode of memory/guard_pages.h.
  std::optional<GuardedSide> guarded_side = requested_guard();
  /// Null unless the plan runs on a GPU.
  std::unique_ptr<hal::DevicePlan> device_plan = nullptr;
};

/// Executes a plan, one run at a time. A new input shape needs only size arithmetic and a new arena
/// layout, never a compile.
class Executor {
public:
  /// Both arguments must outlive the executor. `outputs` are the plan's output ports.
  Executor(LoadedPlan &loaded, const std::vector<Port> &outputs);
  Executor(const Executor &) = delete;
  Executor &operator=(const Executor &) = delete;
  ~Executor();

  /// `inputs` must have passed `bind_inputs`, which gives `symbols`. Throws if a check or a kernel
  /// fails; the executor can then run again.
  void run(std::span<const InputValue> inputs, const Symbols &symbols, OutputSink &outputs);

private:
  /// Evaluates the sizes, runs the plan's initial checks and lays out the arena.
  void prepare(const Symbols &symbols);
  void execute(std::span<const DecodedStep> steps);
  /// Executes any step but a launch on the CPU.
  void act(const DecodedStep &step);
  /// Waits for pending GPU results. Call it before the host reads or writes a buffer.
  void await_results();
  /// Reads the bool in the buffer `flag`.
  bool is_true(int flag);
  void check(const plan::Check &check);
  /// Saves the part of the step's grid from `axis` inwards, which starts at the byte `offset`.
  void preserve(const plan::Preserve &part, uint32_t axis, int64_t offset);
  void preserve_entries(const plan::Preserve &part);
  void copy(int source, int target);
  /// Queues a launch on the GPU. `launch` runs one on the CPU.
  void dispatch(const plan::Launch &launch);
  void bind(const plan::Bind &bind);
  void call(const plan::RuntimeOp &runtime_op);
  /// Updates `scratch_` and `scratch_step_`.
  void reserve_scratch(int64_t bytes_per_thread);
  void begin_overwriting();
  void launch(const DecodedStep &step);
  /// The general form of `launch`, with threads, prefetching and observers. The kernel's arguments
  /// must be in place.
  void divide_and_launch(const DecodedStep &step);
  [[noreturn]] void report(const DecodedStep &launch, int32_t run_error, int64_t value);
  template <typename Work>
  void observe(LaunchRecord record, Work work);

  LoadedPlan &loaded_;
  const plan::Plan &plan_;
  const std::vector<DecodedStep> steps_;
  ThreadTeam team_;
  /// `team_`, unless a simulation takes its place.
  TileRunner *runner_ = nullptr;
  LaunchDivider divider_;
  /// The distance between the threads' scratch memory. It only grows, so that a thread keeps the
  /// same addresses, and finds them in its own cache.
  int64_t scratch_step_ = 0;
  /// Thread 0's scratch memory.
  std::byte *scratch_ = nullptr;
  /// Whether this run may call small kernels itself, since nothing watches its launches.
  bool calls_directly_ = false;
  /// Whether the checks hold and the arena is laid out for the symbols that `sizes_` has.
  bool is_prepared_ = false;
  SizeValues sizes_;
  /// Null unless the plan runs on a GPU. Declared before `buffers_`, so that it outlives the blocks
  /// that `buffers_` takes from it.
  std::unique_ptr<hal::Stream> stream_;
  Buffers buffers_;

  /// These only grow.
  std::vector<std::byte *> kernel_buffers_;
  Ints kernel_dims_;
};

} // namespace sartor
