#include "runtime/device/vulkan/device.h"

#include "runtime/device/vulkan/queue.h"
#include "runtime/device/vulkan/resident_plan.h"

#include <set>

namespace sartor::vulkan {

Device &Device::open(std::string_view name) {
  vk();
  static std::mutex mutex;
  // Never destroyed, since the driver may shut down before static destructors run.
  static auto &opened = *new std::multimap<std::string, Device *, std::less<>>;
  std::scoped_lock lock(mutex);
  auto usable = [](std::string_view key) -> Device * {
    for (auto [entry, end] = opened.equal_range(key); entry != end; ++entry)
      if (!entry->second->is_lost_) return entry->second;
    return nullptr;
  };
  if (Device *known = usable(name)) return *known;
  Adapter adapter = find_adapter(name);
  Device *device = usable(adapter.name);
  if (!device) {
    opened.emplace(adapter.name, device = new Device(adapter));
  }
  opened.emplace(name, device);
  return *device;
}

Device::Device(Adapter given)
    : adapter(std::move(given)), handle(adapter.create_device()), memory(adapter, handle) {
  vk().GetDeviceQueue(handle, adapter.queue_family, 0, &queue_);
  VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Arguments)};
  auto request =
      structure<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  request.pushConstantRangeCount = 1;
  request.pPushConstantRanges = &range;
  check(vk().CreatePipelineLayout(handle, &request, nullptr, &layout), "make a pipeline layout");
  std::shared_ptr<Allocation> probe = memory.allocate_whole(sizeof(Arguments), Use::upload);
  shares_addresses_ = adapter.kind == "software" && probe->mapped == probe->address;
  transfers_ = std::make_shared<Queue>(*this);
}

std::vector<std::string> Device::missing_features(const plan::Plan &plan) const {
  std::set<std::string> missing;
  if (!plan.shaders()) return {};
  for (const plan::Shader *shader : *plan.shaders()) {
    for (const flatbuffers::String *feature : *shader->features())
      if (!adapter.has(feature->string_view())) missing.insert(feature->str());
    if (shader->threads() > adapter.threads)
      missing.insert(message("workgroups of ", shader->threads(), " threads"));
    if (shader->shared_bytes() > adapter.shared_bytes)
      missing.insert(message("more than ", adapter.shared_bytes, " bytes of shared memory"));
  }
  return {missing.begin(), missing.end()};
}

std::unique_ptr<hal::DevicePlan> Device::load(const plan::Plan &plan,
                                              std::span<const SharedBytes> on_host) {
  return std::make_unique<ResidentPlan>(plan, on_host, *this);
}

void Device::run(VkCommandBuffer commands, VkFence fence) {
  auto submission = structure<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  submission.commandBufferCount = 1;
  submission.pCommandBuffers = &commands;
  VkResult result = is_lost_ ? VK_ERROR_DEVICE_LOST : vk().ResetFences(handle, 1, &fence);
  if (result == VK_SUCCESS) {
    std::scoped_lock lock(submitting_);
    result = vk().QueueSubmit(queue_, 1, &submission, fence);
  }
  if (result == VK_SUCCESS) result = vk().WaitForFences(handle, 1, &fence, VK_TRUE, UINT64_MAX);
  if (result == VK_SUCCESS) return;
  if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
  check(result, message("run on ", adapter.name));
}

void Device::transfer(std::span<const hal::Transfer> transfers, Use direction) {
  // Transfers go in pieces of this size, which bounds the staging memory.
  constexpr int64_t piece_bytes = 2 << 20;
  vk();
  std::scoped_lock lock(transferring_);
  transfers_->discard();
  int64_t waiting = 0;
  for (const auto &[source, target, bytes] : transfers)
    for (int64_t done = 0; done < bytes; done += piece_bytes) {
      int64_t count = std::min(piece_bytes, bytes - done);
      if (direction == Use::upload)
        transfers_->upload(source + done, target + done, count);
      else
        transfers_->download(source + done, target + done, count);
      if (waiting += count; waiting < piece_bytes) continue;
      transfers_->finish();
      waiting = 0;
    }
  transfers_->finish();
}

} // namespace sartor::vulkan
