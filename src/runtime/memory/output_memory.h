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

/// The allocator for the tiny outputs of one run. They share small blocks, since a call of malloc
/// for each would cost more than computing it.
class TinyOutputs {
public:
  static constexpr int64_t max_bytes = 64;

  /// `count` is the most outputs that the run is expected to ask for.
  explicit TinyOutputs(int64_t count) : expected_(count) {}

  /// Returns `max_bytes` of uninitialised memory, which the present `owner()` keeps alive.
  std::byte *take();
  const std::shared_ptr<const void> &owner() const { return block_; }

private:
  int64_t expected_;
  std::shared_ptr<const void> block_;
  std::byte *next_ = nullptr, *end_ = nullptr;
};

} // namespace sartor
