#pragma once

#include "base/shape.h"
#include "runtime/arena.h"
#include "runtime/executable.h"
#include "runtime/guard.h"
#include "runtime/kernel_image.h"
#include "runtime/plan_generated.h"
#include "runtime/thread_pool.h"

namespace sartor {

/// What all runs of a program share.
struct LoadedPlan {
  const plan::Plan &plan;
  KernelImage image;
  std::byte *constants;
  ThreadPool pool;
  LaunchObserver observer;
  std::optional<GuardedSide> guarded_side = requested_guard();
};

/// Carries out a plan, one run at a time. A new shape costs it some arithmetic and no compile.
class Executor {
public:
  explicit Executor(LoadedPlan &loaded);

  /// `inputs` have been checked, and `bindings` come from them.
  NamedArrays run(const Bindings &bindings, const NamedArrays &inputs,
                  const std::vector<Port> &outputs);

private:
  using Steps = flatbuffers::Vector<flatbuffers::Offset<plan::Step>>;

  void prepare(const Bindings &bindings);
  void evaluate_sizes(const Bindings &bindings);
  int64_t largest_scratch(const Steps &steps) const;
  int64_t bytes_of(const plan::Buffer &buffer) const;
  void place_buffers();

  void execute(const Steps &steps);
  void execute_guarded(GuardedSide side);
  void check(const plan::Check &check) const;
  void launch(const plan::Launch &launch);

  LoadedPlan &loaded_;
  const plan::Plan &plan_;
  /// The symbols for which the sizes and the arena are laid out.
  std::optional<Bindings> prepared_;
  Ints sizes_;
  std::vector<std::byte *> addresses_;

  Arena arena_;
  /// Scratch for all threads, and then the arena's buffers in the order of `arena_buffers_`.
  std::vector<Arena::Block> blocks_;
  std::vector<uint32_t> arena_buffers_;
  std::byte *scratch_ = nullptr;
  int64_t scratch_bytes_ = 0;

  std::vector<std::byte *> kernel_buffers_;
  Ints kernel_dims_;
};

} // namespace sartor
