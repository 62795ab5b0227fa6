// Gives each buffer of a plan its memory: an input, an output, a constant, the arena or the heap. A
// `buffer` argument is an index into `Plan.buffers`; see plan.fbs.
#pragma once

#include "runtime/device/device.h"
#include "runtime/exec/engine.h"
#include "runtime/exec/size_values.h"
#include "runtime/memory/arena.h"
#include "runtime/memory/guard_pages.h"
#include "support/platform/memory.h"

namespace sartor {

/// The address and size of each buffer of a plan during a run.
class Buffers {
public:
  /// `constants` has an entry for each buffer. If `stream` is null, GPU buffers are also placed in
  /// host memory. `plan`, `sizes`, `outputs`, `stream` and the constants' bytes must outlive this
  /// object.
  Buffers(const plan::Plan &plan, SizeValues &sizes, const std::vector<Port> &outputs,
          std::span<const SharedBytes> constants, std::optional<GuardedSide> guarded_side,
          hal::Stream *stream);

  /// Lays out the arena for the current sizes of the inputs.
  void place();
  /// Asks `sink` for the memory of the outputs whose sizes are known, and points the input buffers
  /// at `inputs`. Returns whether the sink wants the run to proceed.
  bool begin_run(std::span<const InputValue> inputs, OutputSink &sink);
  /// Places the variables' outputs that may reuse the memory of their old values; see
  /// `Port.overwrites` in plan.fbs.
  void begin_overwriting();
  /// After the last step: gives the sink the lists, and any output that is not yet in its memory.
  void hand_over_outputs();
  /// Releases the run's arrays, and keeps the memory for the next run. Call it after a failed run
  /// too.
  void end_run();

  /// Gives memory to a buffer whose size depends on data, once that size is known.
  void allocate(int buffer);
  /// Makes a heap buffer `bytes` long, and keeps its contents. Its capacity grows geometrically, so
  /// that a sequence of appends takes linear time.
  void extend(int buffer, int64_t bytes);
  /// Frees the buffer's list, and keeps its heap block for reuse.
  void release(int buffer);
  /// Gives a target on the heap the source's size. Any other target must have that size already.
  /// The source must not be a list.
  void prepare_copy(int source, int target);
  /// Lets the sink save `bytes` bytes from the byte `offset` of an output with `Port.updates` set,
  /// before a step changes them.
  void preserve(int buffer, int64_t offset, int64_t bytes);

  std::byte *address(int buffer) const { return slots_[buffer].address; }
  int64_t bytes(int buffer) const { return slots_[buffer].bytes; }
  /// Whether the buffer's address is a device address.
  bool is_remote(int buffer) const {
    return stream_ && declared(buffer).device() != plan::Device::Cpu;
  }
  bool holds_list(int buffer) const { return slots_[buffer].holds_list; }
  List &list(int buffer) { return slots_[buffer].list; }
  /// Returns at least `bytes` of scratch memory, valid until the next call.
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
    /// Set once an output is placed: the sink's memory, or null if the sink discards the output.
    std::optional<std::byte *> destination;
    /// Copied from the plan, since each run reads them.
    bool holds_list = false;
    int64_t position = 0;
  };
  /// The fields of an output's `plan::Port` that each run reads.
  struct OutputPort {
    std::span<const int> shape_sizes;
    bool overwrites, updates;
    bool depends_on_data;
  };

  const plan::Buffer &declared(int buffer) const { return *plan_.buffers()->Get(buffer); }
  const OutputPort &port_of(int output) const { return ports_[slots_[output].position]; }
  void place_arena(bool remote);
  int64_t planned_bytes(int buffer);
  /// Replaces the buffer's memory by a heap block, without copying its contents.
  void give_block(int buffer, int64_t bytes);
  /// Keeps a block that the buffer has given up, for reuse.
  void keep_block(int buffer, Block block);
  bool announce_output(int buffer);
  void place_output(int buffer);
  void begin_updating(int buffer);
  /// Points a placed output at the sink's memory, or at a heap block if the sink discards it or
  /// guard pages are in use.
  void back_output(int buffer);
  void move_to_guarded_pages(int buffer);

  const plan::Plan &plan_;
  SizeValues &sizes_;
  std::optional<GuardedSide> guarded_side_;
  hal::Stream *stream_;
  std::vector<Slot> slots_;
  std::vector<OutputPort> ports_;
  /// The buffer indices for each kind of storage. Arena buffers are sorted by first use.
  std::map<plan::Storage, std::vector<int>> numbers_;

  /// Index 0 is the host, and index 1 the GPU.
  std::array<Arena, 2> arenas_;
  std::array<std::vector<Block>, 2> free_blocks_;
  std::vector<Arena::Block> arena_blocks_;
  Block scratch_;

  const std::vector<Port> &output_ports_;
  OutputSink *sink_ = nullptr;
};

} // namespace sartor
