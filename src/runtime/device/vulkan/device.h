// A Vulkan logical device, with its queue, its memory allocator and host transfers.
#pragma once

#include "runtime/device/vulkan/memory.h"

#include <atomic>

namespace sartor::vulkan {

class Queue;

/// An open device, which all programs share. It lasts as long as the process.
class Device {
public:
  /// `name` is as for `find_adapter`. A device that was lost is opened again.
  static Device &open(std::string_view name);

  /// Submits the commands, and waits until they have run.
  void run(VkCommandBuffer commands, VkFence fence);
  /// A copy between host and device outside a run. `upload` and `download` block until it is done.
  struct Transfer {
    const std::byte *source;
    std::byte *target;
    int64_t bytes;
  };
  void upload(std::span<const Transfer> transfers) { transfer(transfers, Use::upload); }
  void download(const Transfer &one) { transfer({&one, 1}, Use::download); }

  const Adapter adapter;
  const VkDevice handle; // NOLINT(misc-misplaced-const)
  Memory memory;
  /// The layout that all pipelines share.
  VkPipelineLayout layout = nullptr;
  /// Whether device addresses are also valid on the host, as with a software driver.
  bool shares_addresses = false;

private:
  explicit Device(Adapter given);
  void transfer(std::span<const Transfer> transfers, Use direction);

  VkQueue queue_ = nullptr;
  std::atomic<bool> is_lost_ = false;
  std::mutex submitting_, transferring_;
  std::shared_ptr<Queue> transfers_;
};

} // namespace sartor::vulkan
