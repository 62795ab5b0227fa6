// Reuses the memory of output arrays across runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace sartor {

/// The allocator for one output. It reuses the last block that the caller released: malloc would
/// return a large block to the system, and faulting in new pages costs more than a copy.
class OutputMemory {
public:
  /// Returns at least `bytes` of uninitialised memory. Not thread-safe, but the caller may keep the
  /// block after this object is gone, and free it on any thread.
  std::shared_ptr<std::byte> take(int64_t bytes);

private:
  struct Spare;
  std::shared_ptr<Spare> spare_;
};

} // namespace sartor
