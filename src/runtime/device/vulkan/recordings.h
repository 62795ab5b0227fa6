// A cache of command buffers, each recorded once for a list of commands and then replayed.
#pragma once

#include "runtime/device/vulkan/arguments.h"
#include "runtime/device/vulkan/device.h"

namespace sartor::vulkan {

/// A range of device addresses that a command reads or writes. A barrier separates commands whose
/// ranges overlap, if either writes.
struct Touch {
  const std::byte *start;
  int64_t bytes;
  bool is_written;
  /// Two writes with the same non-zero value are of disjoint elements, and need no barrier.
  int part_of = 0;

  bool operator==(const Touch &) const = default;
};

/// A dispatch, or a copy if `pipeline` is null. It has no padding, so it can be compared bytewise.
struct Command {
  VkPipeline pipeline = nullptr;
  uint64_t groups = 0;
  Arguments arguments{};

  VkBuffer source = nullptr, target = nullptr;
  /// The `Allocation::serial` of each buffer, so that a reused handle matches no old recording.
  uint64_t source_serial = 0, target_serial = 0;
  VkBufferCopy region{};

  /// The end index of this command's entries in `CommandList::touches`.
  uint64_t touches_end = 0;
};
static_assert(std::has_unique_object_representations_v<Command>);

struct CommandList {
  std::vector<Command> commands;
  std::vector<Touch> touches;
};

/// Keeps the most recently used recordings. Not thread-safe.
class Recordings {
public:
  explicit Recordings(Device &device) : device_(device) {}
  Recordings(const Recordings &) = delete;
  Recordings &operator=(const Recordings &) = delete;
  ~Recordings();

  /// Submits the commands and waits for them. If `timed`, returns their duration in seconds.
  double run(const CommandList &list, bool timed);

private:
  struct Recording {
    CommandList list;
    VkCommandBuffer buffer = nullptr;
  };

  void start();
  VkCommandBuffer recording_of(const CommandList &list);
  void record(const CommandList &list, VkCommandBuffer buffer);
  double recorded_seconds();

  Device &device_;
  VkCommandPool pool_ = nullptr;
  VkFence fence_ = nullptr;
  /// Created by the first timed run. From then on, each recording writes two timestamps.
  VkQueryPool timestamps_ = nullptr;
  /// Most recently used first.
  std::vector<Recording> recordings_;
};

} // namespace sartor::vulkan
