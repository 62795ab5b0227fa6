#pragma once

#include "runtime/device/vulkan/memory.h"

#include <atomic>

namespace sartor::vulkan {

class Queue;

/// An open device, which all programs share. It lasts as long as the process.
class Device {
public:
  /// `name` is as for `find_adapter`. One that was lost is opened anew.
  static Device &open(std::string_view name);

  /// Waits until the commands have run.
  void run(VkCommandBuffer commands, VkFence fence);
  /// Copies that are no part of a run. Both wait for them.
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
  /// That of every pipeline.
  VkPipelineLayout layout = nullptr;
  /// Whether its addresses are the host's too, as with a driver in software.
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
