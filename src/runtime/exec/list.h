// The run-time representation of lists of tensors, and of optionals.
#pragma once

#include "runtime/exec/inputs.h"

namespace sartor {

/// A list or an optional; an optional tensor is a list of one. The arrays are immutable. Copies of
/// a list share their items, and appending to the longest copy takes constant time.
class List {
public:
  struct Item {
    ArrayView array;
    /// Owns the shape and the elements. Null if they belong to an input of the run.
    std::shared_ptr<const void> owner = nullptr;

    static Item copy_of(const ArrayView &array);
  };

  /// An empty optional.
  List() = default;
  explicit List(std::span<const Item> items);

  /// Refers to the input's arrays, without copying them.
  static List of(const InputValue &value);
  /// Copies the arrays, so that the result outlives the run. `type` says whether it is a list or an
  /// optional tensor.
  PortValue to_port(const TensorType &type) const;

  /// False only for an empty optional; an empty list is present.
  bool is_present() const { return items_ != nullptr; }
  /// Throws for an empty optional. The span is valid until a copy of the list is appended to.
  std::span<const Item> items() const;

  /// These return a new list. `position` must be non-negative and in range, and is not checked.
  List inserted(int64_t position, Item item) const;
  List erased(int64_t position) const;

private:
  /// The list is the first `size_` entries of `items_`. Longer copies own the rest.
  size_t size_ = 0;
  std::shared_ptr<RunVector<Item>> items_;
};

} // namespace sartor
