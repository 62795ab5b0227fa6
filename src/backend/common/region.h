// A stitched region as a kernel generator sees it: its fusion root, its loads and its stores.
#pragma once

#include "graph/ops.h"
#include "passes/fusion/views.h"

namespace sartor::codegen {

/// An error that a kernel can report at run time. See `RunError` in plan.fbs.
struct RunError {
  SourceLoc source_loc;
  std::string rule;
  Dim limit;
  bool is_real = false;
};

/// The parts of a stitched region; see passes/fusion/stitch.cpp.
struct Region {
  explicit Region(const Node &stitched);

  /// Returns `root`, which must be set.
  const Node &fusion_root() const;
  template <typename Op>
  std::optional<Op> root_as() const {
    return root ? root->as<Op>() : std::nullopt;
  }
  /// The tensor outside the region that `tensor` is a view of, and the view's strides.
  std::pair<Tensor, StridedView> resolve(const Tensor &tensor) const;

  Node stitched;
  /// The last computed value, before the views that only determine where it is stored.
  Tensor computed;
  /// Where the elements of `computed` go in the region's result.
  StridedView store;
  /// The fusion root or concat-like op. Empty if the region has only elementwise ops, lookups and
  /// views.
  std::optional<Node> root;
};

/// How a matmul or a convolution dequantises its data (`side` 0) or its weights (1), if it does.
std::optional<ops::DequantizeLoad> dequantization_of(const Node &contraction, int side);

/// One elementwise loop: stores `value`, which depends on no fusion root, into `target`, a part of
/// the region's result.
struct Piece {
  Tensor value;
  StridedView target;
};

/// One piece for a region without a root, or one for each part of a concat-like op. An `in_place`
/// `overwrite` needs no piece for its first operand, which is already in the result's buffer.
std::vector<Piece> pieces_of(const Region &region, bool in_place);

} // namespace sartor::codegen
