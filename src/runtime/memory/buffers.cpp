#include "runtime/memory/buffers.h"

#include "runtime/exec/decoded_steps.h"
#include "support/integer.h"
#include "support/platform/memory.h"

namespace sartor {

using plan::Storage;

Buffers::Buffers(const plan::Plan &plan, SizeValues &sizes, const std::vector<Port> &outputs,
                 std::span<const SharedBytes> constants, std::optional<GuardedSide> guarded_side,
                 hal::Stream *stream)
    : plan_(plan), sizes_(sizes), guarded_side_(guarded_side), stream_(stream),
      slots_(plan.buffers()->size()), output_ports_(outputs) {
  for (int i = 0; i < std::ssize(slots_); ++i) {
    numbers_[declared(i).storage()].push_back(i);
    slots_[i].holds_list = declared(i).holds_list();
    slots_[i].position = declared(i).position();
  }
  for (const plan::Port *port : *plan.outputs()) {
    std::span<const int> shape = span_of(port->shape_sizes());
    ports_.push_back(
        {shape, port->overwrites(), port->updates(),
         std::ranges::any_of(shape, [&](int size) { return sizes.depends_on_data(size); })});
  }
  std::ranges::stable_sort(numbers_[Storage::Arena], {},
                           [&](int i) { return declared(i).first_use(); });
  for (int i : numbers_[Storage::Constant]) {
    slots_[i].address = is_remote(i) ? stream->constant(i) : constants[i].bytes();
    slots_[i].bytes = std::ssize(constants[i].view);
    if (guarded_side_) move_to_guarded_pages(i);
  }
}

int64_t Buffers::planned_bytes(int buffer) {
  // A size may be negative in a branch whose checks would fail if it ran.
  return std::max<int64_t>(sizes_[declared(buffer).bytes_size()], 0);
}

void Buffers::place() {
  place_arena(false);
  if (stream_) place_arena(true);
}

void Buffers::place_arena(bool remote) {
  auto numbers =
      numbers_[Storage::Arena] | std::views::filter([&](int i) { return is_remote(i) == remote; });
  Arena &arena = arenas_[remote];
  arena_blocks_.clear();
  for (int i : numbers)
    arena_blocks_.push_back({planned_bytes(i), declared(i).first_use(), declared(i).last_use()});
  arena.place(arena_blocks_, [&](int64_t bytes) {
    return remote ? stream_->allocate(bytes) : allocate_pages(bytes);
  });
  for (auto block = arena_blocks_.begin(); int i : numbers) {
    slots_[i].address = arena.data() + block->offset;
    slots_[i].bytes = block++->bytes;
  }
}

bool Buffers::begin_run(std::span<const InputValue> inputs, OutputSink &sink) {
  sink_ = &sink;
  bool is_complete = true;
  for (int i : numbers_[Storage::Output]) is_complete = announce_output(i) && is_complete;
  if (!sink.wants_run(is_complete)) return false;
  for (int i : numbers_[Storage::Output])
    if (port_of(i).updates)
      begin_updating(i);
    else if (slots_[i].destination)
      back_output(i);
  for (int i : numbers_[Storage::Input]) {
    const InputValue &value = inputs[slots_[i].position];
    if (holds_list(i)) {
      slots_[i].list = List::of(value);
      continue;
    }
    slots_[i].address = value.on_device ? value.on_device : value.arrays[0].bytes();
    slots_[i].bytes = value.arrays[0].byte_size();
    if (guarded_side_) move_to_guarded_pages(i);
  }
  if (guarded_side_)
    for (int i : numbers_[Storage::Arena]) give_block(i, slots_[i].bytes);
  return true;
}

/// Places the output if its shape is known, or else tells the sink what is known of the shape.
/// Returns false for a list, or a shape that depends on data.
bool Buffers::announce_output(int buffer) {
  if (holds_list(buffer)) return false;
  const OutputPort &port = port_of(buffer);
  if (port.overwrites || port.updates) return true;
  if (!port.depends_on_data) {
    place_output(buffer);
    return true;
  }
  RunVector<int64_t> shape;
  for (int size : port.shape_sizes)
    shape.push_back(sizes_.depends_on_data(size) ? -1 : sizes_[size]);
  sink_->foresee(slots_[buffer].position, shape);
  return false;
}

void Buffers::place_output(int buffer) {
  int64_t position = slots_[buffer].position;
  RunVector<int64_t> shape = sizes_[port_of(buffer).shape_sizes];
  ArrayView unplaced(output_ports_[position].type.dtype, shape, nullptr);
  slots_[buffer].bytes = unplaced.byte_size();
  slots_[buffer].destination = port_of(buffer).overwrites ? sink_->overwrite(position, unplaced)
                                                          : sink_->place(position, unplaced);
}

void Buffers::begin_overwriting() {
  for (int i : numbers_[Storage::Output])
    if (port_of(i).overwrites) allocate(i);
}

void Buffers::begin_updating(int buffer) {
  Slot &slot = slots_[buffer];
  slot.bytes = planned_bytes(buffer);
  slot.destination = slot.address = sink_->update(slots_[buffer].position);
  if (guarded_side_) move_to_guarded_pages(buffer);
}

void Buffers::preserve(int buffer, int64_t offset, int64_t bytes) {
  sink_->preserve({slots_[buffer].destination.value() + offset, static_cast<size_t>(bytes)});
}

void Buffers::back_output(int buffer) {
  Slot &slot = slots_[buffer];
  slot.address = slot.destination.value();
  if (!slot.address || guarded_side_) give_block(buffer, slot.bytes);
}

void Buffers::hand_over_outputs() {
  for (int i : numbers_[Storage::Output]) {
    const Slot &slot = slots_[i];
    if (holds_list(i))
      sink_->give(slots_[i].position, slot.list, output_ports_[slots_[i].position].type);
    else if (!slot.destination)
      place_output(i); // The output is empty, so no step wrote it.
    else if (guarded_side_ && *slot.destination)
      std::copy_n(slot.address, slot.bytes, *slot.destination);
  }
}

void Buffers::end_run() {
  for (int i : numbers_[Storage::Output]) slots_[i].destination.reset();
  for (Storage storage : {Storage::Input, Storage::Output, Storage::Heap})
    for (int i : numbers_[storage]) release(i);
}

void Buffers::allocate(int buffer) {
  if (declared(buffer).storage() != Storage::Output)
    return give_block(buffer, planned_bytes(buffer));
  place_output(buffer);
  back_output(buffer);
}

void Buffers::give_block(int buffer, int64_t bytes) {
  release(buffer);
  Slot &slot = slots_[buffer];
  std::vector<Block> &free = free_blocks_[is_remote(buffer)];
  auto fitting = std::ranges::lower_bound(free, bytes, {}, &Block::capacity);
  if (guarded_side_) {
    // A GPU kernel may load, and then discard, the first element of an empty tensor.
    constexpr int64_t max_element_bytes = 8;
    bool needs_padding = bytes == 0 && declared(buffer).device() != plan::Device::Cpu;
    slot.block = {allocate_guarded(needs_padding ? max_element_bytes : bytes, *guarded_side_),
                  bytes};
  } else if (fitting != free.end()) {
    slot.block = std::move(*fitting);
    free.erase(fitting);
  } else {
    // Free one block that was too small, so that a growing buffer does not accumulate them.
    if (!free.empty()) free.pop_back();
    constexpr int64_t max_spare_bytes = 16 << 20;
    int64_t capacity = checked_add(bytes, std::min(bytes / 4, max_spare_bytes));
    slot.block = {is_remote(buffer) ? stream_->allocate(capacity) : sartor::allocate(capacity),
                  capacity};
  }
  slot.address = slot.block.memory.get();
  slot.bytes = bytes;
}

void Buffers::extend(int buffer, int64_t bytes) {
  Slot &slot = slots_[buffer];
  if (bytes > slot.block.capacity) {
    int64_t kept = slot.bytes;
    Block old = std::exchange(slot.block, {});
    give_block(buffer, guarded_side_ ? bytes : std::max(bytes, old.capacity + old.capacity / 2));
    std::copy_n(old.memory.get(), kept, slot.address);
    keep_block(buffer, std::move(old));
  }
  slot.bytes = bytes;
}

void Buffers::release(int buffer) {
  Slot &slot = slots_[buffer];
  if (slot.holds_list) slot.list = {};
  if (slot.block.memory) keep_block(buffer, std::exchange(slot.block, {}));
}

void Buffers::keep_block(int buffer, Block block) {
  if (guarded_side_) return;
  std::vector<Block> &free = free_blocks_[is_remote(buffer)];
  auto place = std::ranges::lower_bound(free, block.capacity, {}, &Block::capacity);
  free.insert(place, std::move(block));
}

void Buffers::prepare_copy(int source, int target) {
  int64_t bytes = slots_[source].bytes;
  if (declared(target).storage() == Storage::Heap) give_block(target, bytes);
  if (bytes != slots_[target].bytes)
    fail("internal error: a copy of ", bytes, " bytes has room for ", slots_[target].bytes);
}

std::byte *Buffers::scratch(int64_t bytes) {
  if (guarded_side_)
    scratch_ = {allocate_guarded(bytes, *guarded_side_), bytes};
  else if (bytes > scratch_.capacity)
    scratch_ = {allocate_pages(bytes), bytes};
  return scratch_.memory.get();
}

void Buffers::move_to_guarded_pages(int buffer) {
  const std::byte *elements = address(buffer);
  give_block(buffer, slots_[buffer].bytes);
  std::copy_n(elements, slots_[buffer].bytes, address(buffer));
}

} // namespace sartor
