#include "backend/common/position.h"

#include "support/dtype/element.h"

namespace sartor::codegen {

MergedAxes merge_axes(const Shape &shape, const Ints &axes, const std::vector<StridedView> &views) {
  MergedAxes merged;
  for (int64_t axis : axes) {
    if (shape[axis] == 1) continue;
    auto steps_evenly = [&](const StridedView &view) {
      return view.strides[merged.back().axis] == view.strides[axis] * shape[axis];
    };
    if (!merged.empty() && std::ranges::all_of(views, steps_evenly))
      merged.back() = {merged.back().size * shape[axis], axis};
    else
      merged.push_back({shape[axis], axis});
  }
  return merged;
}

MergedAxis pop_innermost(MergedAxes &axes) {
  if (axes.empty()) return {1, no_axis};
  MergedAxis innermost = axes.back();
  axes.pop_back();
  return innermost;
}

MergedAxes batch_axes_of(const Shape &shape) {
  MergedAxes axes;
  for (int64_t axis = 0; axis + 2 < std::ssize(shape); ++axis)
    if (shape[axis] != 1) axes.push_back({shape[axis], axis});
  return axes;
}

Dim total_size(const MergedAxes &axes) {
  Dim total = 1;
  for (const MergedAxis &axis : axes) total = total * axis.size;
  return total;
}

std::pair<Value, Value> split_index(const Value &index, const Dim &size) {
  // Code for a size of 0 never runs, but must not divide by a constant 0.
  Value divisor = index.code->size(size == 0 ? 1 : size);
  DType natural = code_type(index.dtype);
  Value quotient = convert(convert(index, natural) / convert(divisor, natural), index.dtype);
  return {quotient, index - quotient * divisor};
}

Position Position::of(const Value &linear, const MergedAxes &axes) {
  Position position;
  Value rest = linear;
  for (size_t i = axes.size(); i-- > 1;) {
    auto [outer, index] = split_index(rest, axes[i].size);
    position = position.at(axes[i].axis, index);
    rest = outer;
  }
  return axes.empty() ? position : position.at(axes[0].axis, rest);
}

Position Position::at(int64_t axis, const Value &index) const {
  Position moved = *this;
  if (axis != no_axis) moved.indices.emplace_back(axis, index);
  return moved;
}

Value Position::offset_in(Code &code, const StridedView &view) const {
  Value offset = code.size(view.offset);
  for (const auto &[axis, index] : indices) offset = offset + index * code.size(view.strides[axis]);
  return offset;
}

} // namespace sartor::codegen
