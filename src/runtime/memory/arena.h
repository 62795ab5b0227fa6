#pragma once

#include "support/platform/memory.h"

#include <functional>
#include <span>
#include <vector>

namespace sartor {

/// The memory for one run's temporaries. Blocks that are never live together share bytes. It grows
/// to the largest run that it has served, and keeps nothing for each shape.
class Arena {
public:
  struct Block {
    int64_t bytes;
    int first_use;
    int last_use;
    int64_t offset = 0;
  };

  using Allocate = std::function<std::shared_ptr<std::byte>(int64_t)>;
  /// Sets each block's offset. The blocks come sorted by their first use.
  void place(std::span<Block> blocks, const Allocate &allocate = allocate_pages);

  std::byte *data() const { return memory_.get(); }
  int64_t capacity() const { return capacity_; }

private:
  std::shared_ptr<std::byte> memory_;
  int64_t capacity_ = 0;
  std::vector<const Block *> live_;
};

} // namespace sartor
