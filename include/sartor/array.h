// Arrays in host memory, which hold the inputs, outputs and constants of a graph.
#pragma once

#include "sartor/dtype.h"

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace sartor {

/// Where an array's elements live.
enum class Device : uint8_t { cpu = 0 };

/// A span that shares ownership of its elements, so it stays valid after their array is destroyed.
template <typename T>
class SharedSpan {
public:
  SharedSpan(std::span<T> elements, std::shared_ptr<const void> owner)
      : elements_(elements), owner_(std::move(owner)) {}

  auto begin() const { return elements_.begin(); }
  auto end() const { return elements_.end(); }
  T *data() const { return elements_.data(); }
  size_t size() const { return elements_.size(); }
  bool empty() const { return elements_.empty(); }
  T &operator[](size_t index) const { return elements_[index]; }
  T &front() const { return elements_.front(); }
  T &back() const { return elements_.back(); }
  SharedSpan first(size_t count) const { return {elements_.first(count), owner_}; }
  SharedSpan last(size_t count) const { return {elements_.last(count), owner_}; }
  SharedSpan subspan(size_t offset, size_t count = std::dynamic_extent) const {
    return {elements_.subspan(offset, count), owner_};
  }

private:
  std::span<T> elements_;
  std::shared_ptr<const void> owner_;
};

/// A dense row-major array. Copies of an `Array` share its elements; `copy()` does not.
class SARTOR_API Array {
public:
  /// An empty float32 array of shape [0].
  Array();

  /// Allocates, and leaves the elements unset.
  static Array empty(DType dtype, std::vector<int64_t> shape);
  static Array zeros(DType dtype, std::vector<int64_t> shape);
  /// Uses the caller's memory, which must outlive the array unless `owner` keeps it alive.
  static Array view(DType dtype, std::vector<int64_t> shape, const void *data,
                    const std::shared_ptr<const void> &owner = nullptr);

  /// Copies `values`, which must fill `shape` exactly.
  template <typename T>
  static Array from(const std::vector<T> &values, std::vector<int64_t> shape) {
    Array array = empty(dtype_of<T>(), std::move(shape));
    array.expect_size(static_cast<int64_t>(values.size()));
    std::copy(values.begin(), values.end(), array.values<T>().begin());
    return array;
  }
  template <typename T>
  static Array from(const std::vector<T> &values) {
    return from(values, {static_cast<int64_t>(values.size())});
  }
  template <typename T>
  static Array scalar(T value) {
    return from(std::vector<T>{value}, {});
  }

  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  const std::vector<int64_t> &shape() const & { return shape_; }
  std::vector<int64_t> shape() const && { return shape_; }
  int64_t rank() const { return static_cast<int64_t>(shape_.size()); }
  /// The number of elements.
  int64_t size() const { return size_; }
  int64_t byte_size() const { return size_ * dtype_size(dtype_); }
  std::byte *bytes() const { return data_ ? data_.get() : lazy_bytes(); }

  /// The elements; `T` must be the array's element type.
  template <typename T>
  std::span<T> values() const & {
    expect_dtype(dtype_of<T>());
    return {reinterpret_cast<T *>(bytes()), static_cast<size_t>(size_)};
  }
  /// For a temporary array, the span keeps the elements alive, so a range-based `for` is safe.
  template <typename T>
  SharedSpan<T> values() const && {
    return {values<T>(), data_};
  }

  Array copy() const;
  /// The same elements under another shape.
  Array reshaped(std::vector<int64_t> shape) const;

private:
  friend class LazyElements;

  /// The compiler computes some weights only when they are read. Null for any other array.
  std::byte *lazy_bytes() const;
  void expect_dtype(DType dtype) const;
  void expect_size(int64_t size) const;

  DType dtype_ = DType::float32;
  Device device_ = Device::cpu;
  std::vector<int64_t> shape_;
  int64_t size_ = 0;
  std::shared_ptr<std::byte> data_;
};

/// Arrays by name, in the order in which they were added.
class SARTOR_API NamedArrays {
public:
  using Entry = std::pair<std::string, Array>;

  NamedArrays() = default;
  NamedArrays(std::initializer_list<Entry> entries);
  /// Throws on a duplicate name. For many arrays it is much faster than calling `set` for each.
  static NamedArrays from(std::vector<Entry> entries);

  /// Adds an array, or replaces the one of that name.
  void set(std::string name, Array array);
  const Array &at(std::string_view name) const &;
  /// On a temporary, such as the result of a run, returns by value so that nothing dangles.
  Array at(std::string_view name) const && { return at(name); }
  /// Null where there is no such array.
  const Array *find(std::string_view name) const &;
  const Array *find(std::string_view name) const && = delete;

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

private:
  std::vector<Entry> entries_;
};

/// What an input or an output holds: nothing, for an empty optional; an array; or a list of arrays.
using PortValue = std::variant<std::monostate, Array, std::vector<Array>>;
using NamedValues = std::vector<std::pair<std::string, PortValue>>;

} // namespace sartor
