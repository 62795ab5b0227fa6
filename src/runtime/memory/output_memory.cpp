#include "runtime/memory/output_memory.h"

#include "support/platform/memory.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace sartor {
namespace {

constexpr int64_t min_kept_bytes = 64 << 10;
// Up to this size, a block gets headroom for an output that grows each run, such as a KV cache.
constexpr int64_t max_roomy_bytes = 256 << 20;

struct Block {
  std::shared_ptr<std::byte> memory;
  int64_t capacity;
};

/// One call of malloc gives both the bytes and their reference count. `allocate` takes two, and an
/// aligned one is slow.
std::shared_ptr<std::byte> allocate_small(int64_t bytes) {
  auto block = std::make_shared_for_overwrite<std::byte[]>(bytes + 2 * cache_line_bytes);
  std::byte *start = block.get() + -reinterpret_cast<uintptr_t>(block.get()) % cache_line_bytes;
  return {std::move(block), start};
}

} // namespace

struct OutputMemory::Spare {
  ~Spare() { exchange(nullptr); }

  std::unique_ptr<Block> exchange(std::unique_ptr<Block> other) {
    return std::unique_ptr<Block>(block.exchange(other.release()));
  }

  std::atomic<Block *> block = nullptr;
};

std::shared_ptr<std::byte> OutputMemory::take(int64_t bytes) {
  if (bytes < min_kept_bytes) return allocate_small(bytes);
  if (!spare_) spare_ = std::make_shared<Spare>();
  std::unique_ptr<Block> block = spare_->exchange(nullptr);
  if (block && block->capacity / 2 > bytes) {
    // The spare block is far too large, and the caller may keep this output for a long time.
    spare_->exchange(std::move(block));
    return allocate(bytes);
  }
  if (!block || block->capacity < bytes) {
    block.reset();
    int64_t capacity = bytes <= max_roomy_bytes ? bytes + bytes / 8 : bytes;
    block = std::make_unique<Block>(Block{allocate(capacity), capacity});
  }
  std::shared_ptr<Block> lent(block.release(), [home = std::weak_ptr(spare_)](Block *returned) {
    std::unique_ptr<Block> owned(returned);
    if (std::shared_ptr<Spare> spare = home.lock()) spare->exchange(std::move(owned));
  });
  return {lent, lent->memory.get()};
}

std::byte *TinyOutputs::take() {
  // An output that the caller keeps holds on to its whole block.
  constexpr int64_t max_per_block = 8;
  if (next_ == end_) {
    int64_t bytes = std::clamp<int64_t>(expected_, 1, max_per_block) * max_bytes;
    std::shared_ptr<std::byte> block = allocate_small(bytes);
    next_ = block.get();
    end_ = next_ + bytes;
    block_ = std::move(block);
  }
  --expected_;
  return std::exchange(next_, next_ + max_bytes);
}

} // namespace sartor
