#include "runtime/list.h"

#include "base/message.h"

namespace sartor {

List List::of(const PortValue &value) {
  if (const auto *array = std::get_if<Array>(&value)) return List({*array});
  if (const auto *arrays = std::get_if<std::vector<Array>>(&value)) return List(*arrays);
  return {};
}

PortValue List::to_port(const TensorType &type) const {
  if (!is_present()) return {};
  if (!type.is_list()) return arrays()[0].copy();
  std::vector<Array> copies;
  copies.reserve(size_);
  for (const Array &array : arrays()) copies.push_back(array.copy());
  return copies;
}

std::span<const Array> List::arrays() const {
  if (!is_present()) fail("expected an optional that holds a value, got an empty one");
  return {arrays_->data(), size_};
}

List List::inserted(int64_t position, Array array) const {
  std::span<const Array> old = arrays();
  bool appends = position == std::ssize(old) && size_ == arrays_->size();
  List longer = appends ? *this : List({old.begin(), old.end()});
  longer.arrays_->insert(longer.arrays_->begin() + position, std::move(array));
  ++longer.size_;
  return longer;
}

List List::erased(int64_t position) const {
  std::span<const Array> old = arrays();
  bool is_last = position + 1 == std::ssize(old);
  List shorter = is_last ? *this : List({old.begin(), old.end()});
  if (!is_last) shorter.arrays_->erase(shorter.arrays_->begin() + position);
  --shorter.size_;
  return shorter;
}

} // namespace sartor
