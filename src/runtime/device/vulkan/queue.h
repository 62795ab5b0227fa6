// Batches GPU dispatches and copies into one submission.
#pragma once

#include "runtime/device/vulkan/recordings.h"

namespace sartor::vulkan {

/// Collects commands until the host needs their results. A run that repeats an earlier one yields
/// the same commands, and reuses their command buffer. Not thread-safe.
class Queue {
public:
  explicit Queue(Device &device) : device_(device), recordings_(device) {}

  /// Device memory that stays valid for the queued commands, even after its last owner releases it.
  std::shared_ptr<std::byte> allocate(int64_t bytes);

  /// Staging memory, by its host address and its device address. `finish` and `discard` free it for
  /// reuse, but its bytes stay readable until more is staged.
  struct Staged {
    std::byte *mapped, *address;
  };
  /// `use` is `upload` or `download`.
  Staged stage(int64_t bytes, Use use);

  /// Copies the source into staging memory before it returns.
  void upload(const std::byte *source, std::byte *target, int64_t bytes);
  /// The target is not written until `finish`.
  void download(const std::byte *source, std::byte *target, int64_t bytes);
  /// Between two device addresses.
  void copy(const std::byte *source, const std::byte *target, int64_t bytes);
  /// Declares bytes that the next dispatch reads or writes, for the placement of barriers.
  void touch(const Touch &bytes);
  /// Queues `groups` workgroups, in several dispatches if they exceed the device's limit.
  void dispatch(VkPipeline pipeline, Arguments arguments, int64_t groups);

  bool has_downloads() const { return !downloads_.empty(); }
  /// Whether a pending download writes any of these host bytes.
  bool will_write(const std::byte *start, int64_t bytes) const;
  /// The number of queued commands.
  size_t size() const { return list_.commands.size(); }
  /// Submits the commands, waits for them, completes the downloads and empties the queue. If
  /// `timed`, returns the commands' duration in seconds.
  double finish(bool timed = false);
  /// Drops the queued commands without running them.
  void discard();

private:
  /// A bump allocator over blocks of growing size.
  struct Staging {
    std::vector<std::shared_ptr<Allocation>> blocks;
    size_t current = 0;
    int64_t used = 0;
  };

  Device &device_;
  Recordings recordings_;
  CommandList list_;
  Staging uploads_, results_;
  std::vector<hal::Transfer> downloads_;
  /// Released blocks that queued commands may still use.
  std::vector<std::shared_ptr<std::byte>> retired_;
};

} // namespace sartor::vulkan
