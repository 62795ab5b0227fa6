// Reshapes, transposes, slices and broadcasts as strides, so that they cost no copy.
#pragma once

#include "graph/node.h"

namespace sartor {

/// Where a tensor's elements lie in the dense buffer of another, counted in elements.
struct StridedView {
  Shape shape;
  Shape strides;
  Dim offset = 0;

  static StridedView dense(const Shape &shape) { return {shape, row_major_strides(shape)}; }

  /// An axis that is 1 in some runs only gets a stride that is 0 in those runs.
  StridedView broadcast(const Shape &target) const;
  StridedView window(const Shape &starts, const Shape &sizes) const;
  bool is_static() const { return to_static(joined(shape, strides, Shape{offset})).has_value(); }
  /// Whether neighbours along the last axis are neighbours in memory.
  bool has_dense_rows() const { return shape.empty() || shape.back() == 1 || strides.back() == 1; }
};

/// The view op's result, given its operand. Empty where strides cannot express it.
std::optional<StridedView> apply_view(const Node &node, const StridedView &operand);

/// Where to store the operand of a reshape or a transpose, so that its result comes out as given.
std::optional<StridedView> undo_view(const Node &node, const StridedView &result);

/// A tensor, as the views that lead to it from another.
struct Viewed {
  explicit Viewed(const Tensor &x);

  /// Over a dense source. Empty where strides cannot express them.
  std::optional<StridedView> strides() const;
  /// The same views of a tensor of the source's shape.
  Tensor applied_to(Tensor other) const;

  Tensor source;
  /// In order.
  std::vector<Node> views;
};

} // namespace sartor
