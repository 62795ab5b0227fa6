// Vulkan's entry points. The loader library is opened on first use, so CPU users do not need it.
#pragma once

#define VK_NO_PROTOTYPES
#include <string_view>
#include <vulkan/vulkan_core.h>

namespace sartor::vulkan {

// clang-format off
#define SARTOR_VULKAN_FUNCTIONS(F) \
  F(GetPhysicalDeviceProperties) F(GetPhysicalDeviceProperties2) F(GetPhysicalDeviceFeatures2) \
  F(GetPhysicalDeviceMemoryProperties) F(GetPhysicalDeviceQueueFamilyProperties) \
  F(EnumeratePhysicalDevices) F(EnumerateDeviceExtensionProperties) F(CreateDevice) \
  F(GetDeviceQueue) F(CreateBuffer) F(DestroyBuffer) F(GetBufferMemoryRequirements) \
  F(AllocateMemory) F(FreeMemory) F(BindBufferMemory) F(MapMemory) F(GetBufferDeviceAddress) \
  F(CreateShaderModule) F(DestroyShaderModule) F(CreatePipelineLayout) F(CreateComputePipelines) \
  F(DestroyPipeline) F(CreateCommandPool) F(DestroyCommandPool) F(AllocateCommandBuffers) \
  F(BeginCommandBuffer) F(EndCommandBuffer) F(CmdBindPipeline) F(CmdPushConstants) \
  F(CmdDispatch) F(CmdCopyBuffer) F(CmdPipelineBarrier) F(CreateFence) F(DestroyFence) \
  F(ResetFences) F(WaitForFences) F(QueueSubmit) F(CreateQueryPool) F(DestroyQueryPool) \
  F(CmdResetQueryPool) F(CmdWriteTimestamp) F(GetQueryPoolResults)
// clang-format on

struct Functions {
#define SARTOR_DECLARE(name) PFN_vk##name name;
  SARTOR_VULKAN_FUNCTIONS(SARTOR_DECLARE)
#undef SARTOR_DECLARE
  /// Looks up a function that is not listed above.
  PFN_vkGetInstanceProcAddr find;
  VkInstance instance;
};

/// Throws if there is no loader or no driver, and in a child forked from a process that used
/// Vulkan.
const Functions &vk();
/// Whether this process was forked after Vulkan started. It must then leak Vulkan objects, and not
/// destroy them.
bool is_forked();

/// Throws "Vulkan could not <action>" if `result` is an error.
void check(VkResult result, std::string_view action);

/// A Vulkan struct that is zeroed except for `sType` and `pNext`.
template <typename Structure>
Structure structure(VkStructureType type, const void *next = nullptr) {
  Structure value{}; // NOLINT(bugprone-invalid-enum-default-initialization): as Vulkan expects.
  value.sType = type;
  value.pNext = const_cast<void *>(next);
  return value;
}

} // namespace sartor::vulkan
