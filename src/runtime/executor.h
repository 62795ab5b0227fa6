#pragma once

#include "runtime/buffers.h"
#include "runtime/executable.h"
#include "runtime/kernel_image.h"
#include "runtime/thread_pool.h"

#include <chrono>

namespace sartor {

/// What all runs of a program share.
struct LoadedPlan {
  const plan::Plan &plan;
  KernelImage image;
  std::byte *constants;
  std::shared_ptr<ThreadPool> pool;
  LaunchObserver observer;
  std::optional<GuardedSide> guarded_side = requested_guard();
};

/// Carries out a plan, one run at a time. A new shape costs it some arithmetic and no compile.
class Executor {
public:
  explicit Executor(LoadedPlan &loaded)
      : loaded_(loaded), plan_(loaded.plan), sizes_(plan_),
        buffers_(plan_, sizes_, loaded.constants, loaded.guarded_side) {}

  NamedValues run(const BoundInputs &inputs, const std::vector<Port> &outputs);

private:
  using Steps = flatbuffers::Vector<flatbuffers::Offset<plan::Step>>;

  void prepare(const Bindings &bindings);
  void execute(const Steps &steps);
  void act(const plan::Step &step);
  static const plan::Launch *next_with_weights(const Steps &steps, uint32_t position);
  bool is_true(int flag) const { return *buffers_.address(flag) != std::byte{0}; }
  void check(const plan::Check &check);
  void bind(const plan::Bind &bind);
  void call(const plan::Routine &routine);
  void launch(const plan::Launch &launch);
  template <typename Work>
  void observe(LaunchRecord record, Work work);

  LoadedPlan &loaded_;
  const plan::Plan &plan_;
  /// The symbols for which the sizes and the arena are laid out.
  std::optional<Bindings> prepared_;
  SizeValues sizes_;
  Buffers buffers_;

  std::vector<std::byte *> kernel_buffers_;
  Ints kernel_dims_;
  /// The launch whose weights the current one may prefetch.
  const plan::Launch *upcoming_ = nullptr;
};

} // namespace sartor
