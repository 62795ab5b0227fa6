#pragma once

#include "sartor/array.h"
#include "sartor/dim.h"

namespace sartor {

/// The value of a list or an optional during a run; an optional tensor is a list of one. Its arrays
/// are never written. Copies share them, and appending to the longest copy takes constant time.
class List {
public:
  /// What an empty optional holds.
  List() = default;
  explicit List(std::vector<Array> arrays)
      : size_(arrays.size()), arrays_(std::make_shared<std::vector<Array>>(std::move(arrays))) {}

  static List of(const PortValue &value);
  /// With copies of the arrays.
  PortValue to_port(const TensorType &type) const;

  bool is_present() const { return arrays_ != nullptr; }
  /// An error where the optional is empty. Valid until a copy of the list is appended to.
  std::span<const Array> arrays() const;

  List inserted(int64_t position, Array array) const;
  List erased(int64_t position) const;

private:
  size_t size_ = 0;
  std::shared_ptr<std::vector<Array>> arrays_;
};

} // namespace sartor
