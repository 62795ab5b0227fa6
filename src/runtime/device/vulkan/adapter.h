#pragma once

#include "runtime/device/vulkan/description.h"
#include "runtime/device/vulkan/loader.h"

namespace sartor::vulkan {

/// A physical device.
struct Adapter : Description {
  /// With all the features that it lists.
  VkDevice create_device() const;

  VkPhysicalDevice handle = nullptr;
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t queue_family = 0;
  /// 0 where it has no timestamps.
  double seconds_per_tick = 0;
  /// Whether a pipeline may ask for its size of subgroup.
  bool sets_subgroup_size = false;
};

/// Fails where there is none.
std::vector<Adapter> list_adapters();
/// "vulkan:N", or for "vulkan" the best that Sartor can use.
Adapter find_adapter(std::string_view name);

} // namespace sartor::vulkan
