// Lists Vulkan physical devices, and selects one by name.
#pragma once

#include "runtime/device/vulkan/description.h"
#include "runtime/device/vulkan/loader.h"

namespace sartor::vulkan {

/// A physical device.
struct Adapter : Description {
  /// Creates a logical device with all the listed features enabled.
  VkDevice create_device() const;

  VkPhysicalDevice handle = nullptr;
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t queue_family = 0;
  /// The timestamp period; 0 if the device has no timestamps.
  double seconds_per_tick = 0;
  /// Whether a pipeline may require a particular subgroup size.
  bool sets_subgroup_size = false;
};

/// Includes the devices that Sartor cannot use, whose `problem` says why. Throws if there is none
/// at all.
std::vector<Adapter> list_adapters();
/// `name` is "vulkan:N" for device N, or "vulkan" for the best device that Sartor can use. Throws
/// if the device is absent or unusable.
Adapter find_adapter(std::string_view name);

} // namespace sartor::vulkan
