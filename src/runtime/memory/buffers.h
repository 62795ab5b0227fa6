#pragma once

#include "runtime/exec/engine.h"
#include "runtime/exec/size_values.h"
#include "runtime/memory/arena.h"
#include "runtime/memory/guard_pages.h"

namespace sartor {

/// The memory of a GPU.
class RemoteMemory {
public:
  virtual ~RemoteMemory() = default;

  virtual std::shared_ptr<std::byte> allocate(int64_t bytes) = 0;
  virtual std::byte *constant(int buffer) const = 0;
};

/// Where each buffer of a plan lies during a run.
class Buffers {
public:
  /// Without `remote`, those of a GPU lie in the host's memory too.
  Buffers(const plan::Plan &plan, SizeValues &sizes, const std::vector<Port> &outputs,
          std::byte *constants, std::optional<GuardedSide> guarded_side, RemoteMemory *remote);

  /// Lays out the arena for the current sizes of the inputs.
  void place();
  /// Places the outputs whose sizes are known, and gives whether the sink wants the run.
  bool begin_run(std::span<const InputValue> inputs, OutputSink &sink);
  /// Places the outputs that may take the memory of inputs.
  void begin_overwriting();
  void hand_over_outputs();
  /// Lets go of the run's arrays, and keeps its memory for the next one. For a failed run too.
  void end_run();

  /// For a buffer whose size depends on data.
  void allocate(int buffer);
  void release(int buffer);
  /// Gives the target room for the bytes of the source, which are not those of a list.
  void prepare_copy(int source, int target);
  /// Before a part of an output that `updates` changes.
  void preserve(int buffer, int64_t offset, int64_t bytes);

  std::byte *address(int buffer) const { return slots_[buffer].address; }
  int64_t bytes(int buffer) const { return slots_[buffer].bytes; }
  bool is_remote(int buffer) const {
    return remote_ && declared(buffer).device() != plan::Device::Cpu;
  }
  bool holds_list(int buffer) const { return declared(buffer).holds_list(); }
  List &list(int buffer) { return slots_[buffer].list; }
  /// At least this many bytes, valid until the next call.
  std::byte *scratch(int64_t bytes);

private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    int64_t capacity = 0;
  };
  struct Slot {
    std::byte *address = nullptr;
    int64_t bytes = 0;
    Block block;
    List list;
    /// For an output that is placed: the sink's memory, which may be null.
    std::optional<std::byte *> destination;
  };

  const plan::Buffer &declared(int buffer) const { return *plan_.buffers()->Get(buffer); }
  const plan::Port &port_of(int output) const {
    return *plan_.outputs()->Get(declared(output).position());
  }
  void place_arena(bool remote);
  int64_t planned_bytes(int buffer);
  void give_block(int buffer, int64_t bytes);
  bool announce_output(int buffer);
  void place_output(int buffer);
  void begin_updating(int buffer);
  void back_output(int buffer);
  void move_to_guarded_pages(int buffer);

  const plan::Plan &plan_;
  SizeValues &sizes_;
  std::optional<GuardedSide> guarded_side_;
  RemoteMemory *remote_;
  std::vector<Slot> slots_;
  /// The buffers of each storage; the arena's by their first use.
  std::map<plan::Storage, std::vector<int>> numbers_;

  /// The host's, and the remote one's.
  std::array<Arena, 2> arenas_;
  std::array<std::vector<Block>, 2> free_blocks_;
  std::vector<Arena::Block> arena_blocks_;
  Block scratch_;

  const std::vector<Port> &output_ports_;
  OutputSink *sink_ = nullptr;
};

} // namespace sartor
