// Runs the kernel launches of a plan on a Vulkan device.
#pragma once

#include "runtime/device/vulkan/queue.h"
#include "runtime/device/vulkan/resident_plan.h"
#include "runtime/memory/buffers.h"

namespace sartor::vulkan {

/// Turns launches into commands, and throws the run-time errors that their kernels report.
class Dispatcher final : public hal::Stream {
public:
  explicit Dispatcher(const ResidentPlan &resident)
      : queue_(resident.device), resident_(resident) {}

  std::shared_ptr<std::byte> allocate(int64_t bytes) override { return queue_.allocate(bytes); }
  std::byte *constant(int buffer) const override { return resident_.constant(buffer); }
  void launch(const plan::Launch &launch, SizeValues &sizes, const Buffers &buffers) override;
  void copy(const hal::Transfer &transfer, hal::MemorySpace from, hal::MemorySpace to) override;
  double wait(bool timed) override;
  void wait_for_downloads() override;
  void discard() override;

private:
  /// A run-time error that a queued kernel may raise, for `wait` to look at.
  struct Watched {
    const plan::RunError &run_error;
    int64_t limit;
    const RunErrorRecord *record;
  };

  /// Stages the launch's error records. Returns their device address, or 0 if it needs none.
  uint64_t watch(const plan::Launch &launch, SizeValues &sizes);

  Queue queue_;
  const ResidentPlan &resident_;
  std::vector<Watched> watched_;
  /// The records that detect loops cut short by the driver; see `loop_probe_count`.
  std::vector<std::pair<const plan::Launch *, const RunErrorRecord *>> probes_;
};

} // namespace sartor::vulkan
