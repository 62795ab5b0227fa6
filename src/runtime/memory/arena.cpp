#include "runtime/memory/arena.h"

#include "support/integer.h"
#include "support/platform/memory.h"

#include <algorithm>

namespace sartor {

void Arena::place(std::span<Block> blocks, const Allocate &allocate) {
  auto end_of = [](const Block &block) {
    return checked_add(block.offset + cache_line_bytes - 1, block.bytes) / cache_line_bytes *
           cache_line_bytes;
  };
  int64_t needed = cache_line_bytes;
  live_.clear();
  for (Block &block : blocks) {
    std::erase_if(live_, [&](const Block *other) { return other->last_use < block.first_use; });
    // First fit: taking the lowest gap reuses bytes that are already in cache.
    block.offset = 0;
    auto next = live_.begin();
    for (; next != live_.end() && end_of(block) > (*next)->offset; ++next)
      block.offset = end_of(**next);
    live_.insert(next, &block);
    needed = std::max(needed, end_of(block));
  }
  if (needed <= capacity_) return;
  memory_.reset();
  capacity_ = 0;
  memory_ = allocate(needed);
  capacity_ = needed;
}

} // namespace sartor
