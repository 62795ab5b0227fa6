// Reads constant weights as a matrix at compile time, through their views and without a copy.
#pragma once

#include "passes/fusion/views.h"
#include "support/dtype/element.h"
#include "support/dtype/lazy_array.h"

namespace sartor {

/// The element offsets of a static view, treated as a matrix: the last axis gives the columns, and
/// all other axes the rows.
struct MatrixLayout {
  explicit MatrixLayout(const StridedView &view);

  int64_t rows() const { return std::ssize(row_starts); }
  int64_t offset(int64_t row, int64_t column) const {
    return row_starts[row] + column * column_step;
  }

  /// The offset of each row's first element.
  Ints row_starts;
  int64_t columns, column_step;
};

/// A rectangle of a matrix, whose elements are in memory.
struct MatrixPart {
  /// `row` and `column` count within the whole matrix.
  const std::byte *address(int64_t row, int64_t column) const {
    return elements + (layout.offset(row, column) - first_offset) * element_bytes;
  }
  /// As in `ConstantMatrix`.
  template <typename T>
  T stored(int64_t row, int64_t column) const {
    T value;
    std::memcpy(&value, address(row, column), sizeof(T));
    return value;
  }

  const MatrixLayout &layout;
  int64_t first_row, end_row, first_column, end_column;
  /// The element at `first_offset`, the lowest offset within the part.
  const std::byte *elements = nullptr;
  int64_t first_offset = 0, element_bytes = 0;
};

/// Visits a non-empty matrix in parts of about `chunk_elements`, so that little of a lazy or mapped
/// `array` is resident at a time. Each part starts at a column that is a multiple of `column_unit`.
void for_each_part(const Array &array, const MatrixLayout &layout, int64_t column_unit,
                   const std::function<void(const MatrixPart &)> &visit);

/// A matrix view of a constant, read in place.
struct ConstantMatrix : MatrixLayout {
  ConstantMatrix(Array array, const StridedView &view)
      : MatrixLayout(view), array(std::move(array)) {}
  /// Empty unless `x` is a view of a constant with static strides.
  static std::optional<ConstantMatrix> of(const Tensor &x);

  /// Reads an element without conversion. `T` must be a native type of the size of the array's
  /// elements.
  template <typename T>
  T stored(int64_t row, int64_t column) const {
    T value;
    std::memcpy(&value, array.bytes() + offset(row, column) * sizeof(T), sizeof(T));
    return value;
  }
  /// Reads an element of any integer type of up to 32 bits.
  int32_t integer(int64_t row, int64_t column) const {
    return get_element<int32_t>(array, offset(row, column));
  }

  Array array;
};

} // namespace sartor
