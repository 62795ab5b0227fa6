#pragma once

#include "runtime/exec/inputs.h"

namespace sartor {

/// The value of a list or an optional during a run; an optional tensor is a list of one. Its arrays
/// are never written. Copies share them, and appending to the longest copy takes constant time.
class List {
public:
  struct Item {
    ArrayView array;
    /// Holds the shape and the elements. Null for those of an input.
    std::shared_ptr<const void> owner = nullptr;

    static Item copy_of(const ArrayView &array);
  };

  /// What an empty optional holds.
  List() = default;
  explicit List(std::span<const Item> items);

  static List of(const InputValue &value);
  /// With copies of the arrays.
  PortValue to_port(const TensorType &type) const;

  bool is_present() const { return items_ != nullptr; }
  /// An error where the optional is empty. Valid until a copy of the list is appended to.
  std::span<const Item> items() const;

  List inserted(int64_t position, Item item) const;
  List erased(int64_t position) const;

private:
  size_t size_ = 0;
  std::shared_ptr<RunVector<Item>> items_;
};

} // namespace sartor
