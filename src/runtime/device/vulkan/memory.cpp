#include "runtime/device/vulkan/memory.h"

#include "support/integer.h"
#include "support/platform/memory.h"

#include <bit>
#include <utility>

namespace sartor::vulkan {
namespace {

constexpr int64_t slab_bytes = 4 << 20, max_small_bytes = slab_bytes / 8;
constexpr int64_t alignment = 256;

} // namespace

uint32_t Memory::type_for(uint32_t allowed, Use use) const {
  constexpr VkMemoryPropertyFlags visible =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  VkMemoryPropertyFlags needed =
      use == Use::device ? VkMemoryPropertyFlags{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT} : visible;
  // Prefer cached memory for downloads: the host reads uncached memory a hundred times more slowly.
  for (VkMemoryPropertyFlags wanted :
       {use == Use::download ? needed | VK_MEMORY_PROPERTY_HOST_CACHED_BIT : needed, needed})
    for (uint32_t type = 0; type < adapter_.memory.memoryTypeCount; ++type)
      if ((allowed >> type & 1) &&
          (adapter_.memory.memoryTypes[type].propertyFlags & wanted) == wanted)
        return type;
  fail("expected a type of memory for buffers on ", adapter_.name, ", got none");
}

std::shared_ptr<Allocation> Memory::allocate_whole(int64_t bytes, Use use) {
  const Functions &api = vk();
  int64_t most = use == Use::device ? std::min(adapter_.allocation_bytes, adapter_.memory_bytes)
                                    : adapter_.allocation_bytes;
  if (bytes > most)
    fail(adapter_.name, " has too little memory: expected ", most,
         " bytes at most in one block, got ", bytes);
  if (use != Use::device || adapter_.kind == "software") expect_available(bytes);
  std::string action = message("allocate ", bytes, " bytes on ", adapter_.name);
  std::shared_ptr<Allocation> block(new Allocation, [this](Allocation *ended) { release(ended); });
  block->bytes = bytes;

  auto buffer = structure<VkBufferCreateInfo>(VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO);
  buffer.size = bytes;
  buffer.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
  check(api.CreateBuffer(device_, &buffer, nullptr, &block->buffer), action);
  VkMemoryRequirements needs;
  api.GetBufferMemoryRequirements(device_, block->buffer, &needs);
  auto flags = structure<VkMemoryAllocateFlagsInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
  flags.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT;
  auto request = structure<VkMemoryAllocateInfo>(VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags);
  request.allocationSize = needs.size;
  request.memoryTypeIndex = type_for(needs.memoryTypeBits, use);
  VkDeviceMemory memory = nullptr;
  check(api.AllocateMemory(device_, &request, nullptr, &memory), action);
  block->memory = memory;
  check(api.BindBufferMemory(device_, block->buffer, memory, 0), action);
  if (use != Use::device)
    check(api.MapMemory(device_, memory, 0, VK_WHOLE_SIZE, 0,
                        reinterpret_cast<void **>(&block->mapped)),
          action);

  auto place = structure<VkBufferDeviceAddressInfo>(VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO);
  place.buffer = block->buffer;
  block->address = std::bit_cast<std::byte *>(api.GetBufferDeviceAddress(device_, &place));
  std::scoped_lock lock(mutex_);
  block->serial = ++serials_;
  allocations_[block->address] = block.get();
  return block;
}

void Memory::release(Allocation *allocation) {
  std::unique_ptr<Allocation> ended(allocation);
  if (is_forked()) return;
  {
    std::scoped_lock lock(mutex_);
    allocations_.erase(ended->address);
  }
  vk().DestroyBuffer(device_, ended->buffer, nullptr);
  vk().FreeMemory(device_, ended->memory, nullptr);
}

std::shared_ptr<std::byte> Memory::allocate(int64_t bytes) {
  // Always pad: a kernel may load, and then discard, the first element of an empty tensor.
  int64_t padded = checked_add(bytes, alignment) / alignment * alignment;
  if (padded > max_small_bytes) {
    std::shared_ptr<Allocation> whole = allocate_whole(padded, Use::device);
    return {whole, whole->address};
  }
  std::scoped_lock lock(slab_mutex_);
  if (slab_.use_count() == 1) slab_used_ = 0;
  if (!slab_ || slab_used_ + padded > slab_->bytes) {
    slab_ = allocate_whole(slab_bytes, Use::device);
    slab_used_ = 0;
  }
  // Each block has its own reference count, which `Variables` reads to see if the block is shared.
  return {slab_->address + std::exchange(slab_used_, slab_used_ + padded),
          [slab = slab_](std::byte *) {}};
}

const Allocation &Memory::allocation_at(const std::byte *address) {
  std::scoped_lock lock(mutex_);
  return *std::prev(allocations_.upper_bound(address))->second;
}

} // namespace sartor::vulkan
