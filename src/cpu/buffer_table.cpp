#include "cpu/buffer_table.h"

#include "base/integer.h"
#include "base/memory.h"

namespace sartor::cpu {

int BufferTable::add(const TensorType &type, plan::Storage storage, int64_t position) {
  plan::BufferT &buffer = *plan_.buffers.emplace_back(std::make_unique<plan::BufferT>());
  buffer.storage = storage;
  buffer.position = position;
  buffer.bytes_size = sizes_(element_count(type.shape) * dtype_size(type.dtype));
  return static_cast<int>(plan_.buffers.size()) - 1;
}

int BufferTable::add(ConstantData data) {
  int64_t offset = constant_bytes_;
  int buffer = add({DType::uint8, {data.bytes}}, plan::Storage::Constant, offset);
  constant_bytes_ = round_up(checked_add(offset, data.bytes), cache_line_bytes);
  constants_.emplace_back(offset, std::move(data));
  return buffer;
}

int BufferTable::of(const Tensor &tensor) {
  if (auto entry = bound_.find(id_of(tensor)); entry != bound_.end()) return entry->second;
  if (auto constant = match<ops::Constant>(tensor)) {
    auto copy = [value = constant->value](std::byte *target) {
      std::copy_n(value.bytes(), value.byte_size(), target);
    };
    return bound_[id_of(tensor)] = add(ConstantData{constant->value.byte_size(), copy});
  }
  return bound_[id_of(tensor)] = add(tensor.type());
}

void BufferTable::use(const std::vector<int> &buffers) {
  ++tick_;
  for (int number : buffers) {
    plan::BufferT &buffer = *plan_.buffers[number];
    if (buffer.first_use == 0) buffer.first_use = tick_;
    buffer.last_use = tick_;
  }
}

void BufferTable::repeating(const std::function<void()> &add_steps) {
  int before = tick_;
  add_steps();
  for (const auto &buffer : plan_.buffers)
    if (buffer->first_use <= before && buffer->last_use > before) buffer->last_use = tick_;
}

Array BufferTable::write_constants() const {
  std::shared_ptr<std::byte> block = allocate_pages(constant_bytes_);
  for (const auto &[offset, data] : constants_) data.write(block.get() + offset);
  return Array::view(DType::uint8, {constant_bytes_}, block.get(), block);
}

} // namespace sartor::cpu
