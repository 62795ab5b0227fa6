#pragma once

#include "runtime/device/vulkan/recordings.h"

namespace sartor::vulkan {

/// Collects commands until the host needs their results. A run that repeats an earlier one gives
/// the same commands, and so records none. It serves one thread at a time.
class Queue {
public:
  explicit Queue(Device &device) : device_(device), recordings_(device) {}

  /// Memory that the commands so far may still use after its last owner is gone.
  std::shared_ptr<std::byte> allocate(int64_t bytes);

  /// Memory that both sides see. It lasts until the first command after a `finish`.
  struct Staged {
    std::byte *mapped, *address;
  };
  Staged stage(int64_t bytes, Use use);

  /// Reads the source at once.
  void upload(const std::byte *source, std::byte *target, int64_t bytes);
  /// Writes the target in `finish`.
  void download(const std::byte *source, std::byte *target, int64_t bytes);
  void copy(const std::byte *source, const std::byte *target, int64_t bytes);
  /// For the next dispatch.
  void touch(const Touch &bytes);
  void dispatch(VkPipeline pipeline, Arguments arguments, int64_t groups);

  bool has_downloads() const { return !downloads_.empty(); }
  /// Whether one of those goes to these bytes of the host's.
  bool will_write(const std::byte *start, int64_t bytes) const;
  size_t size() const { return list_.commands.size(); }
  /// Runs the commands. If they are `timed`, gives their seconds.
  double finish(bool timed = false);
  void discard();

private:
  /// Blocks that grow, and are filled in order.
  struct Staging {
    std::vector<std::shared_ptr<Allocation>> blocks;
    size_t current = 0;
    int64_t used = 0;
  };

  Device &device_;
  Recordings recordings_;
  CommandList list_;
  Staging uploads_, results_;
  std::vector<Device::Transfer> downloads_;
  std::vector<std::shared_ptr<std::byte>> retired_;
};

} // namespace sartor::vulkan
