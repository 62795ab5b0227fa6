#include "runtime/device/vulkan/adapter.h"

#include "support/shape/shape.h"

namespace sartor::vulkan {
namespace {

// VK_KHR_cooperative_matrix is newer than Debian 12's headers.
constexpr const char *matrix_extension = "VK_KHR_cooperative_matrix";
constexpr auto matrix_features_type = static_cast<VkStructureType>(1000506000);
constexpr auto matrix_properties_type = static_cast<VkStructureType>(1000506001);
// NOLINTBEGIN(readability-identifier-naming)
struct MatrixFeatures {
  VkStructureType sType;
  void *pNext;
  VkBool32 is_present, is_robust;
};
struct MatrixProperties {
  VkStructureType sType;
  void *pNext;
  uint32_t rows, columns, depth;
  /// The component types of A, B, C and the result: 0 is float16, and 1 is float32.
  std::array<int32_t, 4> types;
  VkBool32 saturates;
  int32_t scope;
};
// NOLINTEND(readability-identifier-naming)
constexpr int32_t subgroup_scope = 3;

// In order of preference, which is not the order of `VkPhysicalDeviceType`.
constexpr std::array<std::pair<VkPhysicalDeviceType, std::string_view>, 5> kinds{
    {{VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "discrete"},
     {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, "integrated"},
     {VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, "virtual"},
     {VK_PHYSICAL_DEVICE_TYPE_OTHER, "other"},
     {VK_PHYSICAL_DEVICE_TYPE_CPU, "software"}}};

/// Vulkan's two-call enumeration: queries the count, and then the entries.
template <typename Entry, typename Ask>
std::vector<Entry> listed(Ask ask, Entry blank = {}) {
  uint32_t count = 0;
  ask(&count, nullptr);
  std::vector<Entry> entries(count, blank);
  ask(&count, entries.data());
  entries.resize(count);
  return entries;
}

/// The pNext chain of feature structs, used both to query features and to enable them.
struct Features {
  explicit Features(bool with_matrices) { v12.pNext = with_matrices ? &v13 : nullptr; }
  Features(const Features &) = delete;
  Features &operator=(const Features &) = delete;

  MatrixFeatures matrices = structure<MatrixFeatures>(matrix_features_type);
  VkPhysicalDeviceVulkan13Features v13 =
      structure<decltype(v13)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, &matrices);
  VkPhysicalDeviceVulkan12Features v12 =
      structure<decltype(v12)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  VkPhysicalDeviceVulkan11Features v11 =
      structure<decltype(v11)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12);
  VkPhysicalDeviceFeatures2 all =
      structure<decltype(all)>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11);
};

bool has_extension(VkPhysicalDevice handle, std::string_view name) {
  auto extensions = listed<VkExtensionProperties>(
      [&](auto... list) { vk().EnumerateDeviceExtensionProperties(handle, nullptr, list...); });
  return std::ranges::any_of(extensions,
                             [&](const auto &entry) { return entry.extensionName == name; });
}

void describe_matrices(Adapter &adapter, const VkPhysicalDeviceVulkan13Properties &v13,
                       uint32_t usual_subgroup) {
  using List = VkResult (*)(VkPhysicalDevice, uint32_t *, MatrixProperties *);
  auto list = reinterpret_cast<List>(
      vk().find(vk().instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  adapter.sets_subgroup_size = (v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0;
  if (!list || (!adapter.sets_subgroup_size && v13.minSubgroupSize != v13.maxSubgroupSize)) return;
  constexpr uint32_t best_subgroup = 32;
  adapter.subgroup_size =
      static_cast<int>(adapter.sets_subgroup_size
                           ? std::clamp(best_subgroup, v13.minSubgroupSize, v13.maxSubgroupSize)
                           : usual_subgroup);
  auto suits = [](uint32_t size) { return size == 8 || size == 16; };
  for (const MatrixProperties &entry :
       listed([&](auto... entries) { list(adapter.handle, entries...); },
              structure<MatrixProperties>(matrix_properties_type)))
    if (entry.types == std::array{0, 0, 1, 1} && entry.scope == subgroup_scope &&
        suits(entry.rows) && suits(entry.columns) && suits(entry.depth))
      adapter.matrices.push_back({static_cast<int>(entry.rows), static_cast<int>(entry.columns),
                                  static_cast<int>(entry.depth)});
  std::ranges::stable_sort(adapter.matrices, std::greater(),
                           [](const MatrixShape &m) { return m.rows * m.columns * m.depth; });
  for (const MatrixShape &shape : adapter.matrices) adapter.features.push_back(shape.feature());
  if (!adapter.matrices.empty())
    adapter.features.push_back(subgroup_feature(adapter.subgroup_size));
}

void describe_features(Adapter &adapter, bool may_have_matrices) {
  auto v13 = structure<VkPhysicalDeviceVulkan13Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES);
  auto v12 = structure<VkPhysicalDeviceVulkan12Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES, may_have_matrices ? &v13 : nullptr);
  auto v11 = structure<VkPhysicalDeviceVulkan11Properties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &v12);
  auto all =
      structure<VkPhysicalDeviceProperties2>(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11);
  vk().GetPhysicalDeviceProperties2(adapter.handle, &all);
  Features has(may_have_matrices);
  vk().GetPhysicalDeviceFeatures2(adapter.handle, &has.all);

  adapter.driver = message(v12.driverName, " ", v12.driverInfo);
  adapter.allocation_bytes = static_cast<int64_t>(std::min<uint64_t>(
      v11.maxMemoryAllocationSize,
      may_have_matrices ? std::min<uint64_t>(v13.maxBufferSize, INT64_MAX) : INT64_MAX));
  if (!has.v12.bufferDeviceAddress || !has.all.features.shaderInt64)
    adapter.problem = "expected bufferDeviceAddress and shaderInt64, got a device that lacks one";
  // Mesa releases up to 23 report their driver version as 0.0.1.
  adapter.limits_loops = v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE &&
                         VK_API_VERSION_MAJOR(all.properties.driverVersion) < 26;
  if (adapter.limits_loops)
    adapter.warning = "this lavapipe ends a thread's loops after 65,535 iterations, so a run that "
                      "needs more fails: use Mesa 26 or later";

  auto add = [&](std::string_view feature, bool is_present) {
    if (is_present) adapter.features.emplace_back(feature);
  };
  add("int8", has.v12.shaderInt8 && has.v12.storageBuffer8BitAccess);
  add("int16", has.all.features.shaderInt16 && has.v11.storageBuffer16BitAccess);
  add("float16", has.v12.shaderFloat16 && adapter.has("int16"));
  add("float64", has.all.features.shaderFloat64);
  add(ieee_feature, v12.shaderSignedZeroInfNanPreserveFloat32 && v12.shaderRoundingModeRTEFloat32 &&
                        (!adapter.has("float16") || (v12.shaderSignedZeroInfNanPreserveFloat16 &&
                                                     v12.shaderRoundingModeRTEFloat16)) &&
                        (!adapter.has("float64") || (v12.shaderSignedZeroInfNanPreserveFloat64 &&
                                                     v12.shaderRoundingModeRTEFloat64)));
  add(subgroups_feature,
      (v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
          (v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT));
  if (has.matrices.is_present && has.v12.vulkanMemoryModel && has.v13.subgroupSizeControl &&
      has.v13.computeFullSubgroups && adapter.has("float16"))
    describe_matrices(adapter, v13, v11.subgroupSize);
}

Adapter describe(VkPhysicalDevice handle, size_t number) {
  VkPhysicalDeviceProperties properties;
  vk().GetPhysicalDeviceProperties(handle, &properties);
  const VkPhysicalDeviceLimits &limits = properties.limits;
  Adapter adapter;
  adapter.handle = handle;
  adapter.name = message("vulkan:", number);
  adapter.kind = "other";
  for (const auto &[type, kind] : kinds)
    if (type == properties.deviceType) adapter.kind = kind;
  adapter.model = properties.deviceName;
  adapter.threads = static_cast<int>(
      std::min({limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0], 1024U}));
  adapter.shared_bytes = static_cast<int>(std::min(limits.maxComputeSharedMemorySize, 1U << 20));
  adapter.groups = limits.maxComputeWorkGroupCount[0];
  if (limits.timestampComputeAndGraphics) adapter.seconds_per_tick = limits.timestampPeriod * 1e-9;
  vk().GetPhysicalDeviceMemoryProperties(handle, &adapter.memory);
  for (const VkMemoryHeap &heap :
       std::span(adapter.memory.memoryHeaps, adapter.memory.memoryHeapCount))
    if (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
      adapter.memory_bytes = std::max(adapter.memory_bytes, static_cast<int64_t>(heap.size));

  auto families = listed<VkQueueFamilyProperties>(
      [&](auto... list) { vk().GetPhysicalDeviceQueueFamilyProperties(handle, list...); });
  auto family = std::ranges::find_if(
      families, [](const auto &entry) { return entry.queueFlags & VK_QUEUE_COMPUTE_BIT; });
  adapter.queue_family = family - families.begin();
  if (uint32_t version = properties.apiVersion; version < VK_API_VERSION_1_2)
    adapter.problem = message("expected Vulkan 1.2, got 1.", VK_API_VERSION_MINOR(version));
  else if (family == families.end())
    adapter.problem = "expected a compute queue, got none";
  else
    describe_features(adapter,
                      version >= VK_API_VERSION_1_3 && has_extension(handle, matrix_extension));
  return adapter;
}

} // namespace

bool is_gpu_name(std::string_view name) {
  constexpr std::string_view prefix = "vulkan:";
  if (!name.starts_with(prefix)) return name == "vulkan";
  if (name == prefix ||
      name.find_first_not_of("0123456789", prefix.size()) != std::string_view::npos)
    fail("expected a device's number after ", quote(prefix), ", got ", quote(name));
  return true;
}

VkDevice Adapter::create_device() const {
  Features wanted(!matrices.empty());
  wanted.all.features.shaderInt64 = wanted.v12.bufferDeviceAddress = VK_TRUE;
  wanted.v12.shaderInt8 = wanted.v12.storageBuffer8BitAccess = has("int8");
  wanted.all.features.shaderInt16 = wanted.v11.storageBuffer16BitAccess = has("int16");
  wanted.v12.shaderFloat16 = has("float16");
  wanted.all.features.shaderFloat64 = has("float64");
  wanted.v12.vulkanMemoryModel = wanted.matrices.is_present = !matrices.empty();
  wanted.v13.subgroupSizeControl = wanted.v13.computeFullSubgroups = !matrices.empty();

  float priority = 1;
  auto queue = structure<VkDeviceQueueCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO);
  queue.queueFamilyIndex = queue_family;
  queue.queueCount = 1;
  queue.pQueuePriorities = &priority;
  auto request = structure<VkDeviceCreateInfo>(VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &wanted.all);
  request.queueCreateInfoCount = 1;
  request.pQueueCreateInfos = &queue;
  request.enabledExtensionCount = matrices.empty() ? 0 : 1;
  request.ppEnabledExtensionNames = &matrix_extension;
  VkDevice device = nullptr;
  check(vk().CreateDevice(handle, &request, nullptr, &device), message("open ", name));
  return device;
}

std::vector<Adapter> list_adapters() {
  std::vector<Adapter> adapters;
  for (VkPhysicalDevice handle : listed<VkPhysicalDevice>(
           [](auto... list) { vk().EnumeratePhysicalDevices(vk().instance, list...); }))
    adapters.push_back(describe(handle, adapters.size()));
  if (adapters.empty()) fail("expected a Vulkan driver that finds a device, got none");
  return adapters;
}

Adapter find_adapter(std::string_view name) {
  std::vector<Adapter> adapters = list_adapters();
  auto chosen =
      name != "vulkan"
          ? std::ranges::find(adapters, name, &Adapter::name)
          : std::ranges::min_element(adapters, {}, [](const Adapter &adapter) {
              return std::pair(!adapter.problem.empty(),
                               std::ranges::find(kinds, adapter.kind,
                                                 [](const auto &kind) { return kind.second; }));
            });
  if (chosen == adapters.end())
    fail("expected a device up to ", adapters.back().name, ", got ", quote(name));
  if (!chosen->problem.empty()) fail(chosen->name, " (", chosen->model, "): ", chosen->problem);
  return *chosen;
}

} // namespace sartor::vulkan
