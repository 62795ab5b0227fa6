#include "runtime/buffers.h"

#include "base/integer.h"
#include "base/memory.h"

namespace sartor {

using plan::Storage;

Buffers::Buffers(const plan::Plan &plan, SizeValues &sizes, std::byte *constants,
                 std::optional<GuardedSide> guarded_side)
    : plan_(plan), sizes_(sizes), guarded_side_(guarded_side), slots_(plan.buffers()->size()),
      output_memory_(plan.outputs()->size()) {
  for (int i = 0; i < std::ssize(slots_); ++i) numbers_[declared(i).storage()].push_back(i);
  std::ranges::stable_sort(numbers_[Storage::Arena], {},
                           [&](int i) { return declared(i).first_use(); });
  for (int i : numbers_[Storage::Constant]) {
    slots_[i].address = constants + declared(i).position();
    slots_[i].bytes = plan.sizes()->Get(declared(i).bytes_size())->a();
    if (guarded_side_) move_to_guarded_pages(i);
  }
}

int64_t Buffers::planned_bytes(int buffer) {
  // A size may be negative in a branch whose checks would fail if it ran.
  return std::max<int64_t>(sizes_[declared(buffer).bytes_size()], 0);
}

void Buffers::place() {
  const std::vector<int> &numbers = numbers_[Storage::Arena];
  arena_blocks_.clear();
  for (int i : numbers)
    arena_blocks_.push_back({planned_bytes(i), declared(i).first_use(), declared(i).last_use()});
  arena_.place(arena_blocks_);
  for (size_t i = 0; i < numbers.size(); ++i) {
    slots_[numbers[i]].address = arena_.data() + arena_blocks_[i].offset;
    slots_[numbers[i]].bytes = arena_blocks_[i].bytes;
  }
}

void Buffers::begin_run(const BoundInputs &inputs, const std::vector<Port> &outputs) {
  for (int i : numbers_[Storage::Input]) {
    const PortValue &value = *inputs.values[declared(i).position()];
    if (holds_list(i)) {
      slots_[i].list = List::of(value);
      continue;
    }
    slots_[i].address = std::get<Array>(value).bytes();
    slots_[i].bytes = std::get<Array>(value).byte_size();
    if (guarded_side_) move_to_guarded_pages(i);
  }
  output_ports_ = &outputs;
  for (const Port &port : outputs) outputs_.emplace_back(port.name, PortValue());
  auto is_late = [&](int size) { return sizes_.depends_on_data(size); };
  for (int i : numbers_[Storage::Output]) {
    const auto &shape = *plan_.outputs()->Get(declared(i).position())->shape_sizes();
    if (!holds_list(i) && std::none_of(shape.begin(), shape.end(), is_late)) allocate_output(i);
  }
  if (guarded_side_)
    for (int i : numbers_[Storage::Arena]) give_block(i, slots_[i].bytes);
}

NamedValues Buffers::take_outputs() {
  for (int i : numbers_[Storage::Output]) {
    int64_t position = declared(i).position();
    if (holds_list(i))
      outputs_[position].second = list(i).to_port((*output_ports_)[position].type);
    else if (!std::holds_alternative<Array>(outputs_[position].second))
      allocate_output(i); // It has no elements, so no step wrote it.
  }
  return std::move(outputs_);
}

void Buffers::end_run() {
  outputs_.clear();
  for (Storage storage : {Storage::Input, Storage::Output, Storage::Heap})
    for (int i : numbers_[storage]) release(i);
}

void Buffers::allocate(int buffer) {
  if (declared(buffer).storage() == Storage::Output)
    allocate_output(buffer);
  else
    give_block(buffer, planned_bytes(buffer));
}

void Buffers::allocate_output(int buffer) {
  int64_t position = declared(buffer).position();
  DType dtype = (*output_ports_)[position].type.dtype;
  Ints shape = sizes_[*plan_.outputs()->Get(position)->shape_sizes()];
  int64_t bytes = checked_multiply(element_count(shape), dtype_size(dtype));
  std::shared_ptr<std::byte> memory = guarded_side_ ? allocate_guarded(bytes, *guarded_side_)
                                                    : output_memory_[position].take(bytes);
  Array array = Array::view(dtype, std::move(shape), memory.get(), memory);
  slots_[buffer].address = array.bytes();
  slots_[buffer].bytes = array.byte_size();
  outputs_[position].second = std::move(array);
}

void Buffers::give_block(int buffer, int64_t bytes) {
  release(buffer);
  Slot &slot = slots_[buffer];
  auto fitting = std::ranges::lower_bound(free_blocks_, bytes, {}, &Block::capacity);
  if (guarded_side_) {
    slot.block = {allocate_guarded(bytes, *guarded_side_), bytes};
  } else if (fitting != free_blocks_.end()) {
    slot.block = std::move(*fitting);
    free_blocks_.erase(fitting);
  } else {
    // It replaces a block that was too small, so that a growing buffer leaves no trail of them.
    if (!free_blocks_.empty()) free_blocks_.pop_back();
    constexpr int64_t most_spare_bytes = 16 << 20;
    int64_t capacity = checked_add(bytes, std::min(bytes / 4, most_spare_bytes));
    slot.block = {sartor::allocate(capacity), capacity};
  }
  slot.address = slot.block.memory.get();
  slot.bytes = bytes;
}

void Buffers::release(int buffer) {
  Slot &slot = slots_[buffer];
  slot.list = {};
  Block block = std::exchange(slot.block, {});
  if (!block.memory || guarded_side_) return;
  auto place = std::ranges::lower_bound(free_blocks_, block.capacity, {}, &Block::capacity);
  free_blocks_.insert(place, std::move(block));
}

void Buffers::copy(int source, int target) {
  if (holds_list(source)) {
    list(target) = list(source);
    return;
  }
  int64_t bytes = slots_[source].bytes;
  if (declared(target).storage() == Storage::Heap) give_block(target, bytes);
  if (bytes != slots_[target].bytes)
    fail("internal error: a copy of ", bytes, " bytes has room for ", slots_[target].bytes);
  std::copy_n(address(source), bytes, address(target));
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
