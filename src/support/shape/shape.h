// Helpers over shapes, and over vectors in general. A concrete shape is an `Ints`, and a symbolic
// one a `Shape`. A `Shape` is just a vector of `Dim`, so it also serves for strides and other lists
// of sizes.
#pragma once

#include "sartor/array.h"
#include "sartor/dim.h"

#include <optional>

namespace sartor {

using Ints = std::vector<int64_t>;
/// The value of each symbol in one run.
using Bindings = std::map<std::string, int64_t>;

/// Throws on a negative size, or if the count overflows 64 bits.
int64_t element_count(std::span<const int64_t> shape);
inline int64_t element_count(const Ints &shape) { return element_count(std::span(shape)); }
Dim element_count(const Shape &shape);

Shape to_shape(const Ints &sizes);
/// Empty where some axis is symbolic.
std::optional<Ints> to_static(const Shape &shape);
/// Throws if `bindings` lacks one of the shape's symbols.
Ints evaluate(const Shape &shape, const Bindings &bindings);
TensorType type_of(const Array &array);
inline std::string_view bytes_of(const Array &array) {
  return {reinterpret_cast<const char *>(array.bytes()), static_cast<size_t>(array.byte_size())};
}
/// The symbol for an unnamed axis of an input, such as "x_dim0".
std::string axis_symbol(const std::string &input, int64_t axis);

/// `first`, `first + 1`, and so on, up to but without `end`.
Ints axis_range(int64_t first, int64_t end);
/// Makes a negative axis non-negative. Throws if the axis is out of range.
int64_t normalize_axis(int64_t axis, int64_t rank);
Ints inverse_permutation(const Ints &permutation);

/// Entry i of the result is `values[permutation[i]]`.
template <typename T>
std::vector<T> permute(const std::vector<T> &values, const Ints &permutation) {
  std::vector<T> permuted;
  permuted.reserve(permutation.size());
  for (int64_t axis : permutation) permuted.push_back(values[axis]);
  return permuted;
}

template <typename T>
std::vector<T> sublist(const std::vector<T> &values, int64_t first, int64_t end) {
  return {values.begin() + first, values.begin() + end};
}

/// Concatenates the vectors.
template <typename T, typename... Rest>
std::vector<T> joined(std::vector<T> first, const Rest &...rest) {
  (first.insert(first.end(), rest.begin(), rest.end()), ...);
  return first;
}

template <typename Range, typename T>
bool contains(const Range &values, const T &value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

/// In elements.
template <typename T>
std::vector<T> row_major_strides(const std::vector<T> &shape) {
  std::vector<T> strides(shape.size(), T(1));
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

/// Calls `visit` with each index of `shape`, in row-major order.
template <typename Visit>
void for_each_index(const Ints &shape, Visit &&visit) {
  Ints index(shape.size(), 0);
  for (int64_t left = element_count(shape); left > 0; --left) {
    visit(std::as_const(index));
    for (size_t axis = shape.size(); axis-- > 0; index[axis] = 0)
      if (++index[axis] < shape[axis]) break;
  }
}

inline int64_t dot(const Ints &index, const Ints &strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

} // namespace sartor
