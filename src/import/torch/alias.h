// Functionalisation: turns writes into tensors and their views into pure ops.
#pragma once

#include "sartor/tensor.h"

#include <functional>

namespace sartor::torch {

/// How a view follows from the tensor that it looks into.
struct View {
  std::function<Tensor(const Tensor &base)> read;
  /// `base`, with `part` in the elements that the view shows.
  std::function<Tensor(const Tensor &base, const Tensor &part)> update;
};

/// The current value of a tensor that may share memory with others. A write to a view goes back to
/// the tensor that owns the memory, and the other views are built again when they are next read.
class Alias {
public:
  /// A tensor with memory of its own.
  explicit Alias(Tensor value) : value_(std::move(value)) {}
  Alias(std::shared_ptr<Alias> base, View view, Tensor value);

  const Tensor &read();
  /// `value` must have the tensor's type and shape.
  void write(const Tensor &value);
  /// Whether this tensor or any that shares its memory has been written to.
  bool was_written() const { return *writes_ > 0; }

private:
  std::shared_ptr<Alias> base_;
  View view_;
  Tensor value_;
  /// Shared by all views of the memory. `value_` is current if `seen_writes_` equals it.
  std::shared_ptr<int64_t> writes_ = std::make_shared<int64_t>(0);
  int64_t seen_writes_ = 0;
  int depth_ = 0;
};

} // namespace sartor::torch
