#include "runtime/device/vulkan/recordings.h"

#include <chrono>
#include <cstring>

namespace sartor::vulkan {
namespace {

constexpr size_t max_recordings = 32;
constexpr VkPipelineStageFlags stages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags reads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

bool must_wait(const Touch &later, const Touch &earlier) {
  bool overlap =
      later.start < earlier.start + earlier.bytes && earlier.start < later.start + later.bytes;
  bool are_parts = later.is_written && earlier.is_written && later.part_of != 0 &&
                   later.part_of == earlier.part_of;
  return overlap && (later.is_written || earlier.is_written) && !are_parts;
}

void add_barrier(VkCommandBuffer buffer, VkPipelineStageFlags waiting, VkAccessFlags accesses) {
  auto barrier = structure<VkMemoryBarrier>(VK_STRUCTURE_TYPE_MEMORY_BARRIER);
  barrier.srcAccessMask = writes;
  barrier.dstAccessMask = accesses;
  vk().CmdPipelineBarrier(buffer, stages, waiting, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

} // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): the device is open, so `vk` fails only after a fork.
Recordings::~Recordings() {
  if (is_forked()) return;
  vk().DestroyCommandPool(device_.handle, pool_, nullptr);
  vk().DestroyFence(device_.handle, fence_, nullptr);
  vk().DestroyQueryPool(device_.handle, timestamps_, nullptr);
}

void Recordings::start() {
  auto pool = structure<VkCommandPoolCreateInfo>(VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO);
  pool.flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT;
  pool.queueFamilyIndex = device_.adapter.queue_family;
  if (!pool_)
    check(vk().CreateCommandPool(device_.handle, &pool, nullptr, &pool_), "make a command pool");
  auto fence = structure<VkFenceCreateInfo>(VK_STRUCTURE_TYPE_FENCE_CREATE_INFO);
  check(vk().CreateFence(device_.handle, &fence, nullptr, &fence_), "make a fence");
}

double Recordings::run(const CommandList &list, bool timed) {
  if (!fence_) start();
  if (timed && !timestamps_ && device_.adapter.seconds_per_tick > 0) {
    auto request = structure<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
    request.queryType = VK_QUERY_TYPE_TIMESTAMP;
    request.queryCount = 2;
    check(vk().CreateQueryPool(device_.handle, &request, nullptr, &timestamps_), "make timestamps");
    for (Recording &recording : recordings_) recording.list.commands.clear();
  }
  VkCommandBuffer buffer = recording_of(list);
  auto begin = std::chrono::steady_clock::now();
  device_.run(buffer, fence_);
  if (timed && timestamps_) return recorded_seconds();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count();
}

double Recordings::recorded_seconds() {
  std::array<uint64_t, 2> ticks{};
  check(vk().GetQueryPoolResults(device_.handle, timestamps_, 0, 2, sizeof(ticks), ticks.data(),
                                 sizeof(ticks[0]),
                                 VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "read timestamps");
  return static_cast<double>(ticks[1] - ticks[0]) * device_.adapter.seconds_per_tick;
}

VkCommandBuffer Recordings::recording_of(const CommandList &list) {
  auto found = std::ranges::find_if(recordings_, [&](const Recording &recording) {
    return recording.list.commands.size() == list.commands.size() &&
           std::memcmp(recording.list.commands.data(), list.commands.data(),
                       list.commands.size() * sizeof(Command)) == 0 &&
           recording.list.touches == list.touches;
  });
  if (found == recordings_.end()) {
    if (recordings_.size() < max_recordings) {
      auto request =
          structure<VkCommandBufferAllocateInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO);
      request.commandPool = pool_;
      request.commandBufferCount = 1;
      Recording fresh;
      check(vk().AllocateCommandBuffers(device_.handle, &request, &fresh.buffer),
            "make a command buffer");
      recordings_.push_back(fresh);
    }
    found = recordings_.end() - 1;
    found->list.commands.clear();
    record(list, found->buffer);
    found->list = list;
  }
  std::rotate(recordings_.begin(), found, found + 1);
  return recordings_.front().buffer;
}

void Recordings::record(const CommandList &list, VkCommandBuffer buffer) {
  const Functions &api = vk();
  auto begin = structure<VkCommandBufferBeginInfo>(VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO);
  check(api.BeginCommandBuffer(buffer, &begin), "record commands");
  if (timestamps_) {
    api.CmdResetQueryPool(buffer, timestamps_, 0, 2);
    api.CmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, timestamps_, 0);
  }
  auto since_barrier = list.touches.begin(), own = since_barrier;
  for (const Command &command : list.commands) {
    auto end = list.touches.begin() + static_cast<int64_t>(command.touches_end);
    if (std::find_first_of(own, end, since_barrier, own, must_wait) != end) {
      add_barrier(buffer, stages, reads | writes);
      since_barrier = own;
    }
    own = end;
    if (!command.pipeline) {
      api.CmdCopyBuffer(buffer, command.source, command.target, 1, &command.region);
      continue;
    }
    api.CmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, command.pipeline);
    api.CmdPushConstants(buffer, device_.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Arguments),
                         &command.arguments);
    api.CmdDispatch(buffer, command.groups, 1, 1);
  }
  if (timestamps_)
    api.CmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_, 1);
  // Make the writes visible to the host, and to the next submission.
  add_barrier(buffer, stages | VK_PIPELINE_STAGE_HOST_BIT,
              reads | writes | VK_ACCESS_HOST_READ_BIT);
  check(api.EndCommandBuffer(buffer), "record commands");
}

} // namespace sartor::vulkan
