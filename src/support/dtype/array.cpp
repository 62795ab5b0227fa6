#include "sartor/array.h"

#include "support/dtype/array_view.h"
#include "support/integer.h"
#include "support/platform/memory.h"
#include "support/suggestion.h"

#include <bit>

namespace sartor {

Array::Array() : shape_{0} {}

Array Array::view(DType dtype, std::vector<int64_t> shape, const void *data,
                  const std::shared_ptr<const void> &owner) {
  Array array;
  array.dtype_ = dtype;
  array.size_ = element_count(shape);
  if (!data && array.size_ > 0) fail("expected memory for shape ", shape, ", got a null pointer");
  array.shape_ = std::move(shape);
  array.data_ = {owner, static_cast<std::byte *>(const_cast<void *>(data))};
  return array;
}

Array Array::empty(DType dtype, std::vector<int64_t> shape) {
  auto memory = allocate(checked_multiply(element_count(shape), dtype_size(dtype)));
  return view(dtype, std::move(shape), memory.get(), memory);
}

Array Array::zeros(DType dtype, std::vector<int64_t> shape) {
  Array array = empty(dtype, std::move(shape));
  std::fill_n(array.bytes(), array.byte_size(), std::byte{0});
  return array;
}

Array Array::copy() const {
  Array array = empty(dtype_, shape_);
  std::copy_n(bytes(), byte_size(), array.bytes());
  return array;
}

Array Array::reshaped(std::vector<int64_t> shape) const {
  Array array = *this;
  array.size_ = element_count(shape);
  array.shape_ = std::move(shape);
  array.expect_size(size_);
  return array;
}

void Array::expect_dtype(DType dtype) const {
  if (dtype != dtype_) fail("expected an array of ", dtype, ", got ", dtype_);
}

void Array::expect_size(int64_t size) const {
  if (size != size_) fail("shape ", shape_, " needs ", size_, " elements, got ", size);
}

int64_t ArrayView::byte_size() const { return checked_multiply(size_, dtype_size(dtype_)); }

NamedArrays::NamedArrays(std::initializer_list<Entry> entries) {
  for (const auto &[name, array] : entries) set(name, array);
}

NamedArrays NamedArrays::from(std::vector<Entry> entries) {
  // Every run comes here, so the names go into a table with open addressing, in one allocation.
  std::vector<const std::string *> table(std::bit_ceil(2 * entries.size()));
  for (const auto &[name, array] : entries) {
    size_t slot = std::hash<std::string>()(name) & (table.size() - 1);
    for (; table[slot]; slot = (slot + 1) & (table.size() - 1))
      if (*table[slot] == name) fail("expected each name once, got ", quote(name), " again");
    table[slot] = &name;
  }
  NamedArrays arrays;
  arrays.entries_ = std::move(entries);
  return arrays;
}

void NamedArrays::set(std::string name, Array array) {
  auto entry = std::ranges::find(entries_, name, &Entry::first);
  if (entry == entries_.end())
    entries_.emplace_back(std::move(name), std::move(array));
  else
    entry->second = std::move(array);
}

const Array *NamedArrays::find(std::string_view name) const & {
  auto entry = std::ranges::find(entries_, name, &Entry::first);
  return entry == entries_.end() ? nullptr : &entry->second;
}

const Array &NamedArrays::at(std::string_view name) const & {
  if (const Array *array = find(name)) return *array;
  std::vector<std::string> names, quoted;
  for (const Entry &entry : entries_) quoted.push_back(quote(names.emplace_back(entry.first)));
  fail("expected one of the names ", quoted, ", got ", quote(name), suggestion(name, names));
}

} // namespace sartor
