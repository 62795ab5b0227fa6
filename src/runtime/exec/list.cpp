#include "runtime/exec/list.h"

#include "support/integer.h"

namespace sartor {

List::Item List::Item::copy_of(const ArrayView &array) {
  int64_t words = array.rank() + ceil_divide(array.byte_size(), int64_t{sizeof(int64_t)});
  auto block = std::allocate_shared<RunVector<int64_t>>(RunAllocator<int64_t>(), words);
  std::ranges::copy(array.shape(), block->data());
  auto *bytes = reinterpret_cast<std::byte *>(block->data() + array.rank());
  std::copy_n(array.bytes(), array.byte_size(), bytes);
  return {{array.dtype(), std::span(*block).first(array.rank()), bytes}, block};
}

List::List(std::span<const Item> items)
    : size_(items.size()), items_(std::allocate_shared<RunVector<Item>>(
                               RunAllocator<Item>(), items.begin(), items.end())) {}

List List::of(const InputValue &value) {
  if (!value.is_present()) return {};
  RunVector<Item> items;
  for (const ArrayView &array : value.arrays) items.push_back({array});
  return List(items);
}

PortValue List::to_port(const TensorType &type) const {
  if (!is_present()) return {};
  if (!type.is_list()) return items()[0].array.borrowed().copy();
  std::vector<Array> copies;
  copies.reserve(size_);
  for (const Item &item : items()) copies.push_back(item.array.borrowed().copy());
  return copies;
}

std::span<const List::Item> List::items() const {
  if (!is_present()) fail("expected an optional that holds a value, got an empty one");
  return {items_->data(), size_};
}

List List::inserted(int64_t position, Item item) const {
  std::span<const Item> old = items();
  bool appends = position == std::ssize(old) && size_ == items_->size();
  List longer = appends ? *this : List(old);
  longer.items_->insert(longer.items_->begin() + position, std::move(item));
  ++longer.size_;
  return longer;
}

List List::erased(int64_t position) const {
  std::span<const Item> old = items();
  bool is_last = position + 1 == std::ssize(old);
  List shorter = is_last ? *this : List(old);
  if (!is_last) shorter.items_->erase(shorter.items_->begin() + position);
  --shorter.size_;
  return shorter;
}

} // namespace sartor
