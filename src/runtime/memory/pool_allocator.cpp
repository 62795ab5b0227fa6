#include "runtime/memory/pool_allocator.h"

#include "support/message.h"
#include "support/platform/memory.h"

#include <bit>
#include <cstdlib>
#include <utility>

namespace sartor {
namespace {

thread_local PoolAllocator *current_pool_allocator = nullptr;

struct SizeClass {
  size_t number, bytes;
};

/// Four classes for each power of two, so that a block is at most a quarter too large.
SizeClass class_of(size_t bytes) {
  constexpr size_t min_bytes = 32;
  size_t last = std::max(bytes, min_bytes) - 1;
  size_t shift = std::bit_width(last) - 3;
  return {shift * 4 + (last >> shift) % 4, ((last >> shift) + 1) << shift};
}

void *&next_of(void *block) { return *static_cast<void **>(block); }

} // namespace

void *PoolAllocator::take(size_t bytes) {
  auto [number, size] = class_of(bytes);
  void *block = free_[number];
  if (block) {
    free_[number] = next_of(block);
  } else {
    expect_available(static_cast<int64_t>(size));
    block = std::malloc(size);
    if (!block) fail("cannot allocate ", size, " bytes");
    owned_bytes_ += size;
  }
  live_bytes_ += size;
  max_live_bytes_ = std::max(max_live_bytes_, live_bytes_);
  return block;
}

void PoolAllocator::give_back(void *block, size_t bytes) noexcept {
  auto [number, size] = class_of(bytes);
  next_of(block) = std::exchange(free_[number], block);
  live_bytes_ -= size;
}

void PoolAllocator::clear() {
  for (void *&first : free_)
    while (first) std::free(std::exchange(first, next_of(first)));
  owned_bytes_ = live_bytes_;
}

PoolAllocator::Scope::Scope(PoolAllocator &pool_allocator)
    : outer_(std::exchange(current_pool_allocator, &pool_allocator)) {}

PoolAllocator::Scope::~Scope() {
  // Bound the cached memory: runs with ever-changing shapes would leave blocks of every size.
  constexpr size_t always_kept_bytes = 4 << 20;
  constexpr size_t max_spare_factor = 8;
  PoolAllocator &own = *std::exchange(current_pool_allocator, outer_);
  if (own.owned_bytes_ > always_kept_bytes + max_spare_factor * own.max_live_bytes_) own.clear();
}

PoolAllocator *PoolAllocator::current() { return current_pool_allocator; }

} // namespace sartor
