#include "backend/common/plan/buffer_table.h"

#include "support/shape/polynomial.h"

namespace sartor::codegen {
namespace {

/// Whether each use of `table` is a `take` from it, in a stitched region.
bool is_only_looked_up(const Tensor &table) {
  return std::ranges::all_of(users_of(table), [&](const Node &user) {
    if (auto op = user.as<ops::Take>()) return !op->indices.is(table);
    auto region = user.as<ops::Stitched>();
    for (size_t i = 0; region && i < region->inputs.size(); ++i)
      if (region->inputs[i].is(table) && !is_only_looked_up(region->body.arguments()[i]))
        return false;
    return region.has_value();
  });
}

} // namespace

int BufferTable::add(const TensorType &type, plan::Storage storage, int64_t position) {
  plan::BufferT &buffer = *plan_.buffers.emplace_back(std::make_unique<plan::BufferT>());
  buffer.storage = storage;
  buffer.device = type.is_tensor() ? device : plan::Device::Cpu;
  buffer.position = position;
  buffer.holds_list = !type.is_tensor();
  Dim bytes = buffer.holds_list ? 0 : element_count(type.shape) * dtype_size(type.dtype);
  buffer.bytes_size = sizes_(bytes);
  int number = static_cast<int>(plan_.buffers.size()) - 1;
  if (depends_on_data(bytes)) unallocated_.insert(number);
  return number;
}

int BufferTable::add(const TensorType &type, bool is_copied_into) {
  bool is_on_heap = !type.is_tensor() || depends_on_data(element_count(type.shape));
  int buffer = add(type, is_on_heap ? plan::Storage::Heap : plan::Storage::Arena, 0);
  if (is_copied_into) unallocated_.erase(buffer);
  return buffer;
}

int BufferTable::add(const ConstantData &data) {
  ConstantPacker::Place place = packer_.add(data);
  int buffer = add({DType::uint8, {place.bytes}}, plan::Storage::Constant, place.position);
  plan_.buffers[buffer]->weight = place.weight;
  return buffer;
}

std::optional<int> BufferTable::holder_of(const Tensor &tensor) const {
  for (plan::Device place : {device, plan::Device::Cpu, plan::Device::Vulkan})
    if (auto entry = bound_.find({id_of(tensor), place}); entry != bound_.end())
      return entry->second;
  return std::nullopt;
}

int BufferTable::of(const Tensor &tensor) {
  std::pair key{id_of(tensor), tensor.type().is_tensor() ? device : plan::Device::Cpu};
  if (auto entry = bound_.find(key); entry != bound_.end()) return entry->second;
  if (auto constant = match<ops::Constant>(tensor)) {
    int buffer = add(ConstantData{constant->value.byte_size(), {tensor}});
    plan_.buffers[buffer]->is_looked_up = device == plan::Device::Cpu && is_only_looked_up(tensor);
    return bound_[key] = buffer;
  }
  return bound_[key] = add(tensor.type());
}

int BufferTable::find(plan::Storage storage, int64_t position) const {
  auto is_wanted = [&](const auto &buffer) {
    return buffer->storage == storage && buffer->position == position;
  };
  return static_cast<int>(std::ranges::find_if(plan_.buffers, is_wanted) - plan_.buffers.begin());
}

void BufferTable::use(const std::vector<int> &buffers, plan::StepT &step) {
  auto tick = static_cast<int>(steps_.size());
  steps_.push_back(&step);
  for (int number : buffers) {
    plan::BufferT &buffer = *plan_.buffers[number];
    if (unallocated_.erase(number) > 0) step.allocates.push_back(number);
    if (buffer.first_use == 0) buffer.first_use = tick;
    buffer.last_use = tick;
    used_.push_back(number);
  }
}

void BufferTable::nested(plan::StepT &step, const std::function<void()> &add_steps) {
  auto first_tick = static_cast<int>(steps_.size());
  std::vector<int> outer = std::exchange(used_, {});
  add_steps();
  std::vector<int> inner = std::exchange(used_, std::move(outer));
  std::erase_if(inner, [&](int number) { return plan_.buffers[number]->first_use >= first_tick; });
  use(inner, step);
}

void BufferTable::add_releases() {
  for (int number = 0; number < std::ssize(plan_.buffers); ++number)
    if (const plan::BufferT &buffer = *plan_.buffers[number];
        buffer.storage == plan::Storage::Heap && buffer.last_use > 0)
      steps_[buffer.last_use]->releases.push_back(number);
}

} // namespace sartor::codegen
