// Lays out a run's temporary buffers in one allocation, by their live ranges.
#pragma once

#include "support/platform/memory.h"

#include <functional>
#include <span>
#include <vector>

namespace sartor {

/// Blocks whose live ranges do not overlap may share bytes. The arena grows to fit the largest run
/// so far, and caches no layouts.
class Arena {
public:
  struct Block {
    int64_t bytes;
    /// The live range, with both ends included.
    int first_use;
    int last_use;
    /// In bytes from `data()`, and a multiple of the cache line.
    int64_t offset = 0;
  };

  using Allocate = std::function<std::shared_ptr<std::byte>(int64_t)>;
  /// Sets each block's offset. `blocks` must be sorted by `first_use`. If the arena must grow,
  /// `data()` changes and its contents are lost.
  void place(std::span<Block> blocks, const Allocate &allocate = allocate_pages);

  std::byte *data() const { return memory_.get(); }
  int64_t capacity() const { return capacity_; }

private:
  std::shared_ptr<std::byte> memory_;
  int64_t capacity_ = 0;
  std::vector<const Block *> live_;
};

} // namespace sartor
