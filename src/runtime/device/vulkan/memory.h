// Allocates device memory. The runtime holds device addresses as pointers, but never dereferences
// them.
#pragma once

#include "runtime/device/vulkan/adapter.h"

#include <map>
#include <mutex>

namespace sartor::vulkan {

/// A device allocation, and the one buffer that covers it.
struct Allocation {
  /// The device address.
  std::byte *address = nullptr;
  /// The host mapping; null for `Use::device`.
  std::byte *mapped = nullptr;
  int64_t bytes = 0;
  VkBuffer buffer = nullptr;
  VkDeviceMemory memory = nullptr;
  /// A unique ID. Unlike handles and addresses, it is never reused.
  uint64_t serial = 0;
};

/// `device` memory is device-local. The other two are staging memory that the host maps, to write
/// (`upload`) or to read (`download`).
enum class Use : uint8_t { device, upload, download };

/// Thread-safe, and must outlive its blocks. An allocation that fails throws.
class Memory {
public:
  Memory(const Adapter &adapter, VkDevice device) : adapter_(adapter), device_(device) {}

  /// A Vulkan allocation of its own.
  std::shared_ptr<Allocation> allocate_whole(int64_t bytes, Use use);
  /// Returns the device address of device-local memory. Small blocks are suballocated from a slab,
  /// since a device may allow only 4,096 allocations.
  std::shared_ptr<std::byte> allocate(int64_t bytes);
  /// The allocation that contains `address`, which must be live.
  const Allocation &allocation_at(const std::byte *address);

private:
  uint32_t type_for(uint32_t allowed, Use use) const;
  void release(Allocation *allocation);

  const Adapter &adapter_;
  VkDevice device_;
  std::mutex mutex_, slab_mutex_;
  std::map<const std::byte *, const Allocation *> allocations_;
  uint64_t serials_ = 0;
  std::shared_ptr<Allocation> slab_;
  int64_t slab_used_ = 0;
};

} // namespace sartor::vulkan
