#include "runtime/device/vulkan/resident_plan.h"

#include "runtime/device/vulkan/dispatcher.h"
#include "support/io/mapped_file.h"
#include "support/platform/memory.h"

namespace sartor::vulkan {
namespace {

SharedBytes allocate_device_copy(const SharedBytes &source, Memory &memory) {
  // The copy keeps its source alive, so that no other constant can get the address in its key.
  auto both = std::make_shared<std::pair<SharedBytes, std::shared_ptr<std::byte>>>(
      source, memory.allocate(std::ssize(source.view)));
  return {{reinterpret_cast<const char *>(both->second.get()), source.view.size()}, both};
}

} // namespace

ResidentPlan::ResidentPlan(const plan::Plan &plan, std::span<const SharedBytes> on_host,
                           Device &device)
    : device(device) {
  if (plan.shaders())
    for (const plan::Shader *shader : *plan.shaders()) add_pipeline(*shader);
  add_constants(plan, on_host);
}

void ResidentPlan::add_constants(const plan::Plan &plan, std::span<const SharedBytes> on_host) {
  std::map<WeakBytesTable::Key, SharedBytes> new_copies;
  std::vector<hal::Transfer> transfers;
  for (const plan::Buffer *buffer : *plan.buffers()) {
    const SharedBytes &source = on_host[constants_.size()];
    SharedBytes &copy = constants_.emplace_back();
    if (buffer->storage() != plan::Storage::Constant || buffer->device() == plan::Device::Cpu)
      continue;
    WeakBytesTable::Key key{reinterpret_cast<uintptr_t>(source.bytes()), source.view.size()};
    if (std::vector<SharedBytes> known = device.constants.find(key); !known.empty()) {
      copy = known[0];
      continue;
    }
    auto [entry, is_new] = new_copies.try_emplace(key);
    if (is_new) {
      entry->second = allocate_device_copy(source, device.memory);
      transfers.push_back({source.bytes(), entry->second.bytes(), std::ssize(source.view)});
    }
    copy = entry->second;
  }
  device.upload(transfers);
  // Only now may other plans use them.
  for (const auto &[key, copy] : new_copies) device.constants.add(key, copy);
  for (const hal::Transfer &done : transfers) release_file_pages(done.source, done.bytes);
}

std::unique_ptr<hal::Stream> ResidentPlan::make_stream() const {
  return std::make_unique<Dispatcher>(*this);
}

void ResidentPlan::add_pipeline(const plan::Shader &shader) {
  auto code = structure<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  code.codeSize = shader.words()->size() * sizeof(uint32_t);
  code.pCode = shader.words()->data();
  auto size = structure<VkPipelineShaderStageRequiredSubgroupSizeCreateInfo>(
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO);
  size.requiredSubgroupSize = shader.subgroup_size();
  auto request =
      structure<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  request.layout = device.layout;
  request.stage = structure<VkPipelineShaderStageCreateInfo>(
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
      shader.subgroup_size() > 0 && device.adapter.sets_subgroup_size ? &size : nullptr);
  if (shader.subgroup_size() > 0)
    request.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  request.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  request.stage.pName = "main";
  check(vk().CreateShaderModule(device.handle, &code, nullptr, &request.stage.module),
        "load a kernel");
  VkPipeline pipeline = nullptr;
  VkResult result =
      vk().CreateComputePipelines(device.handle, nullptr, 1, &request, nullptr, &pipeline);
  vk().DestroyShaderModule(device.handle, request.stage.module, nullptr);
  check(result, "compile a kernel");
  pipelines_.emplace_back(pipeline, [owner = device.handle](VkPipeline ended) {
    if (!is_forked()) vk().DestroyPipeline(owner, ended, nullptr);
  });
}

} // namespace sartor::vulkan
