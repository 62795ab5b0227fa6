// A Vulkan logical device, with its queue, its memory allocator and host transfers.
#pragma once

#include "runtime/device/device.h"
#include "runtime/device/vulkan/memory.h"
#include "runtime/memory/weight_store.h"

#include <atomic>

namespace sartor::vulkan {

class Queue;

class Device final : public hal::Device {
public:
  /// `name` is as for `find_adapter`. Returns the same object each time, until the device is lost;
  /// then it opens a new one. No `Device` is ever destroyed.
  static Device &open(std::string_view name);

  const DeviceInfo &info() const override { return adapter; }
  bool shares_addresses() const override { return shares_addresses_; }
  void expect_usable() const override { vk(); }
  std::shared_ptr<std::byte> allocate(int64_t bytes) override { return memory.allocate(bytes); }
  void upload(std::span<const hal::Transfer> transfers) override {
    transfer(transfers, Use::upload);
  }
  void download(const hal::Transfer &one) override { transfer({&one, 1}, Use::download); }
  std::vector<std::string> missing_features(const plan::Plan &plan) const override;
  std::unique_ptr<hal::DevicePlan> load(const plan::Plan &plan,
                                        std::span<const SharedBytes> on_host) override;

  /// Resets `fence`, submits the commands, and waits until they have run. Thread-safe. Throws if
  /// the device is lost.
  void run(VkCommandBuffer commands, VkFence fence);

  const Adapter adapter;
  const VkDevice handle; // NOLINT(misc-misplaced-const)
  Memory memory;
  /// The device copies of constants, by the address and size of their bytes on the host.
  WeakBytesTable constants;
  /// The layout that all pipelines share.
  VkPipelineLayout layout = nullptr;

private:
  explicit Device(Adapter given);
  void transfer(std::span<const hal::Transfer> transfers, Use direction);

  VkQueue queue_ = nullptr;
  bool shares_addresses_ = false;
  std::atomic<bool> is_lost_ = false;
  std::mutex submitting_, transferring_;
  std::shared_ptr<Queue> transfers_;
};

} // namespace sartor::vulkan
