#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace sartor {

/// Memory for one output, run after run. The last block that the caller let go of is used again:
/// the C library would hand a large one back to the system, and new pages cost more than a copy.
class OutputMemory {
public:
  /// The caller may keep the block after this object is gone, and free it on any thread.
  std::shared_ptr<std::byte> take(int64_t bytes);

private:
  struct Spare;
  std::shared_ptr<Spare> spare_;
};

} // namespace sartor
