// Command buffers, each recorded once for a list of commands and then replayed.
#pragma once

#include "runtime/device/vulkan/arguments.h"
#include "runtime/device/vulkan/device.h"

namespace sartor::vulkan {

/// Bytes that a command reads or writes.
struct Touch {
  const std::byte *start;
  int64_t bytes;
  bool is_written;
  /// See `Launch.part_of`.
  int part_of = 0;

  bool operator==(const Touch &) const = default;
};

/// A dispatch, or without a pipeline a copy. It has no padding, so that its bytes tell it apart.
struct Command {
  VkPipeline pipeline = nullptr;
  uint64_t groups = 0;
  Arguments arguments{};

  VkBuffer source = nullptr, target = nullptr;
  uint64_t source_serial = 0, target_serial = 0;
  VkBufferCopy region{};

  /// Where its touches end, among those of the list.
  uint64_t touches_end = 0;
};
static_assert(std::has_unique_object_representations_v<Command>);

struct CommandList {
  std::vector<Command> commands;
  std::vector<Touch> touches;
};

/// Serves one thread at a time, and keeps the recordings that it used last.
class Recordings {
public:
  explicit Recordings(Device &device) : device_(device) {}
  Recordings(const Recordings &) = delete;
  Recordings &operator=(const Recordings &) = delete;
  ~Recordings();

  /// Waits until the commands have run. If they are `timed`, gives the seconds that they took.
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
  /// Made by the first run that is timed. From then on, each recording writes two timestamps.
  VkQueryPool timestamps_ = nullptr;
  /// The one that was used last comes first.
  std::vector<Recording> recordings_;
};

} // namespace sartor::vulkan
