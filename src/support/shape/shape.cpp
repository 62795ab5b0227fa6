#include "support/shape/shape.h"

#include "support/integer.h"

namespace sartor {

int64_t element_count(std::span<const int64_t> shape) {
  // The other axes of an empty array must not overflow either: they make up its strides.
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 0) fail("sizes must not be negative, got ", shape);
    count = checked_multiply(count, std::max<int64_t>(size, 1));
  }
  return contains(shape, 0) ? 0 : count;
}

Dim element_count(const Shape &shape) {
  Dim count = 1;
  for (const Dim &size : shape) count = count * size;
  return count;
}

Shape to_shape(const Ints &sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<Ints> to_static(const Shape &shape) {
  if (!std::ranges::all_of(shape, &Dim::is_constant)) return std::nullopt;
  return evaluate(shape, {});
}

Ints evaluate(const Shape &shape, const Bindings &bindings) {
  Ints sizes;
  for (const Dim &size : shape) sizes.push_back(size.substitute(bindings).value());
  return sizes;
}

TensorType type_of(const Array &array) { return {array.dtype(), to_shape(array.shape())}; }

Ints axis_range(int64_t first, int64_t end) {
  Ints axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

int64_t normalize_axis(int64_t axis, int64_t rank) {
  if (rank == 0) fail("a scalar has no axes, got axis ", axis);
  if (axis < -rank || axis >= rank)
    fail("the axis must be from ", -rank, " to ", rank - 1, ", got ", axis);
  return axis < 0 ? axis + rank : axis;
}

Ints inverse_permutation(const Ints &permutation) {
  Ints inverse(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) inverse[permutation[axis]] = axis;
  return inverse;
}

std::string axis_symbol(const std::string &input, int64_t axis) {
  return message(input.starts_with('?') ? "_" : "", input, "_dim", axis);
}

std::string TensorType::str() const {
  std::string text = message(dtype, is_ranked()                      ? to_text(shape)
                                    : rank_kind == RankKind::unknown ? "[*]"
                                                                     : "");
  if (is_list()) text = "list<" + text + ">";
  return is_optional() ? "optional<" + text + ">" : text;
}

} // namespace sartor
