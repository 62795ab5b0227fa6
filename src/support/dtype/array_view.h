// A non-owning view of an array.
#pragma once

#include "support/shape/shape.h"

namespace sartor {

/// A dense, row-major array. It owns neither its shape nor its elements, so both must outlive it,
/// and constructing a view never allocates.
class ArrayView {
public:
  ArrayView(const Array &array)
      : dtype_(array.dtype()), shape_(array.shape()), size_(array.size()), bytes_(array.bytes()) {}
  ArrayView(DType dtype, std::span<const int64_t> shape, std::byte *bytes)
      : dtype_(dtype), shape_(shape), size_(element_count(shape)), bytes_(bytes) {}

  DType dtype() const { return dtype_; }
  std::span<const int64_t> shape() const { return shape_; }
  int64_t rank() const { return std::ssize(shape_); }
  /// In elements.
  int64_t size() const { return size_; }
  /// Throws if the size overflows 64 bits.
  int64_t byte_size() const;
  /// Null for a view that gives only a type and a shape.
  std::byte *bytes() const { return bytes_; }

  TensorType type() const { return {dtype_, {shape_.begin(), shape_.end()}}; }
  /// An array over the same elements, which does not keep them alive.
  Array borrowed() const { return Array::view(dtype_, {shape_.begin(), shape_.end()}, bytes_); }

private:
  DType dtype_;
  std::span<const int64_t> shape_;
  int64_t size_;
  std::byte *bytes_;
};

} // namespace sartor
