// Expresses reshapes, transposes, slices and broadcasts as strides, so that they need no copy.
#pragma once

#include "graph/node.h"

namespace sartor {

/// The layout of a tensor within a dense buffer. Strides and offset count elements.
struct StridedView {
  Shape shape;
  Shape strides;
  Dim offset = 0;

  static StridedView dense(const Shape &shape) { return {shape, row_major_strides(shape)}; }

  /// Broadcast axes get a stride of 0. A symbolic axis that is 1 only in some runs gets a stride
  /// that is 0 in those runs.
  StridedView broadcast(const Shape &target) const;
  /// The box of `sizes` elements from `starts`, on every axis. Bounds are not checked.
  StridedView window(const Shape &starts, const Shape &sizes) const;
  bool is_static() const { return to_static(joined(shape, strides, Shape{offset})).has_value(); }
  /// Whether the last axis is contiguous.
  bool has_dense_rows() const { return shape.empty() || shape.back() == 1 || strides.back() == 1; }
};

/// The layout of a view op's result, given its operand's. Empty if strides cannot express it.
std::optional<StridedView> apply_view(const Node &node, const StridedView &operand);

/// The inverse of `apply_view` for a reshape or a transpose: the layout in which to store the
/// operand so that the result has the layout `result`. Empty if there is none.
std::optional<StridedView> undo_view(const Node &node, const StridedView &result);

/// A tensor decomposed into a source tensor and the view ops that are applied to the source.
struct Viewed {
  /// Follows `x` back through ops with the View trait, so not through a `dequantize_load`.
  explicit Viewed(const Tensor &x);

  /// The tensor's layout within a dense `source`. Empty if strides cannot express the views.
  std::optional<StridedView> strides() const;
  /// Applies the same view ops to `other`, which has the shape of `source`.
  Tensor applied_to(Tensor other) const;

  Tensor source;
  /// In order of application.
  std::vector<Node> views;
};

} // namespace sartor
