// Stands in front of the Vulkan loader that SPY_LOADER names. It counts calls, makes them fail, and
// gives the device the limits of other SPY_ variables.
#define VK_NO_PROTOTYPES
#include <cstdlib>
#include <dlfcn.h>
#include <map>
#include <string>
#include <vulkan/vulkan_core.h>

namespace {

struct Function {
  PFN_vkVoidFunction real = nullptr;
  long calls = 0;
  VkResult result = VK_SUCCESS;
};

Function &function(const std::string &name) {
  static auto &all = *new std::map<std::string, Function>;
  return all[name];
}

template <typename T>
void limit(T &value, const char *variable) {
  if (const char *text = std::getenv(variable)) value = static_cast<T>(std::stol(text));
}

template <typename T, typename Head>
T *find_in_chain(Head *head, VkStructureType type) {
  auto *link = reinterpret_cast<VkBaseOutStructure *>(head);
  while (link && link->sType != type) link = link->pNext;
  return reinterpret_cast<T *>(link);
}

template <typename Pointer>
Pointer real(const char *name) {
  return reinterpret_cast<Pointer>(function(name).real);
}

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties) {
  real<PFN_vkGetPhysicalDeviceProperties>("vkGetPhysicalDeviceProperties")(device, properties);
  limit(properties->limits.maxComputeWorkGroupCount[0], "SPY_GROUPS");
  limit(properties->limits.maxComputeWorkGroupInvocations, "SPY_THREADS");
  limit(properties->limits.maxComputeSharedMemorySize, "SPY_SHARED_BYTES");
}

void get_more_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *all) {
  real<PFN_vkGetPhysicalDeviceProperties2>("vkGetPhysicalDeviceProperties2")(device, all);
  auto *v11 = find_in_chain<VkPhysicalDeviceVulkan11Properties>(
      all, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  limit(v11->maxMemoryAllocationSize, "SPY_ALLOCATION_BYTES");
  limit(v11->subgroupSupportedOperations, "SPY_SUBGROUPS");
}

void get_features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *all) {
  real<PFN_vkGetPhysicalDeviceFeatures2>("vkGetPhysicalDeviceFeatures2")(device, all);
  limit(all->features.shaderFloat64, "SPY_FLOAT64");
  limit(all->features.shaderInt16, "SPY_INT16");
  limit(all->features.shaderInt64, "SPY_INT64");
}

template <int number, typename Pointer>
struct Counted;

template <int number, typename Result, typename... Arguments>
struct Counted<number, Result (*)(Arguments...)> {
  static inline Function *own = nullptr;

  static Result call(Arguments... arguments) {
    ++own->calls;
    if constexpr (std::is_same_v<Result, VkResult>)
      if (own->result != VK_SUCCESS) return own->result;
    return reinterpret_cast<Result (*)(Arguments...)>(own->real)(arguments...);
  }

  static PFN_vkVoidFunction standing_for(const char *name) {
    own = &function(name);
    return reinterpret_cast<PFN_vkVoidFunction>(call);
  }
};

} // namespace

#pragma GCC visibility push(default)
extern "C" {

long spy_calls(const char *name) { return function(name).calls; }
void spy_fail(const char *name, int result) {
  function(name).result = static_cast<VkResult>(result);
}

// NOLINTNEXTLINE(readability-identifier-naming)
PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *text) {
  static auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(std::getenv("SPY_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr"));
  std::string name = text;
  function(name).real = find(instance, text);
#define COUNT(own)                                                                                 \
  if (name == #own) return Counted<__LINE__, PFN_##own>::standing_for(text)
  COUNT(vkCreateComputePipelines);
  COUNT(vkAllocateMemory);
  COUNT(vkAllocateCommandBuffers);
  COUNT(vkBeginCommandBuffer);
  COUNT(vkCmdPipelineBarrier);
  COUNT(vkCmdDispatch);
  COUNT(vkCmdCopyBuffer);
  COUNT(vkQueueSubmit);
  if (name == "vkGetPhysicalDeviceProperties")
    return reinterpret_cast<PFN_vkVoidFunction>(get_properties);
  if (name == "vkGetPhysicalDeviceProperties2")
    return reinterpret_cast<PFN_vkVoidFunction>(get_more_properties);
  if (name == "vkGetPhysicalDeviceFeatures2")
    return reinterpret_cast<PFN_vkVoidFunction>(get_features);
  return function(name).real;
}
}
#pragma GCC visibility pop
