#pragma once

#include "passes/fusion/views.h"
#include "support/dtype/element.h"

namespace sartor {

/// Where the elements of a static view lie, with all axes but the last as its rows.
struct MatrixLayout {
  explicit MatrixLayout(const StridedView &view);

  int64_t rows() const { return std::ssize(row_starts); }
  int64_t offset(int64_t row, int64_t column) const {
    return row_starts[row] + column * column_step;
  }

  Ints row_starts;
  int64_t columns, column_step;
};

/// A view of a constant, which is read where it lies.
struct ConstantMatrix : MatrixLayout {
  ConstantMatrix(Array array, const StridedView &view)
      : MatrixLayout(view), array(std::move(array)) {}
  /// Empty unless `x` is views of a constant, which strides express.
  static std::optional<ConstantMatrix> of(const Tensor &x);

  /// For a native `T`, which must be the array's type or as large.
  template <typename T>
  T stored(int64_t row, int64_t column) const {
    T value;
    std::memcpy(&value, array.bytes() + offset(row, column) * sizeof(T), sizeof(T));
    return value;
  }
  /// For any integers of up to 32 bits.
  int32_t integer(int64_t row, int64_t column) const {
    return get_element<int32_t>(array, offset(row, column));
  }

  Array array;
};

} // namespace sartor
