// Vulkan's functions. The loader is opened when they are first needed, so CPU users need none.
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
  PFN_vkGetInstanceProcAddr find;
  VkInstance instance;
};

/// Fails where there is no loader or no driver, and in a forked child of a process that used them.
const Functions &vk();
/// In such a child, Vulkan's objects are abandoned.
bool is_forked();

/// `action` completes "Vulkan could not".
void check(VkResult result, std::string_view action);

/// Zeroed, but for the start that all of Vulkan's structures have.
template <typename Structure>
Structure structure(VkStructureType type, const void *next = nullptr) {
  Structure value{}; // NOLINT(bugprone-invalid-enum-default-initialization): as Vulkan expects.
  value.sType = type;
  value.pNext = const_cast<void *>(next);
  return value;
}

} // namespace sartor::vulkan
