// A stitched region as a kernel generator sees it: its fusion root, its loads and its stores.
//
// A region is a `stitched` op, whose nested ops run as one kernel. Its fusion root is the op that
// decides the loop nest, such as a matmul or a reduction. A concat-like op instead stores each
// operand in a part of its result. See passes/fusion/roles.h.
#pragma once

#include "graph/ops.h"
#include "passes/fusion/views.h"

namespace sartor::codegen {

/// An error that a kernel can report at run time. See `RunError` in plan.fbs.
struct RunError {
  SourceLoc source_loc;
  /// The message. Its first "{}" stands for the offending value, and its second for `limit`.
  std::string rule;
  Dim limit;
  /// Whether the offending value is a float.
  bool is_real = false;
};

/// The parts of a stitched region; see passes/fusion/stitch.cpp.
struct Region {
  explicit Region(const Node &stitched);

  /// Returns `root`. Throws if there is none.
  const Node &fusion_root() const;
  template <typename Op>
  std::optional<Op> root_as() const {
    return root ? root->as<Op>() : std::nullopt;
  }
  /// For a `tensor` inside the region that is a view of an argument: the operand outside, and the
  /// view's strides and offset in it, in elements. A scalar constant inside the region resolves to
  /// itself.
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

/// How a matmul or a convolution dequantises its left operand (`side` 0) or its weights (1). Empty
/// if it reads that operand as it is.
std::optional<ops::DequantizeLoad> dequantization_of(const Node &contraction, int side);

/// One elementwise loop: stores `value`, which depends on no fusion root, into `target`, a part of
/// the region's result.
struct Piece {
  Tensor value;
  StridedView target;
};

/// The region must have no fusion root. Gives one piece, or one for each non-empty part of a
/// concat-like op. For a scatter it is only the copy of the first operand, without the updates. A
/// region that works `in_place` needs no piece for its first operand, which is already in the
/// result's buffer.
std::vector<Piece> pieces_of(const Region &region, bool in_place);

} // namespace sartor::codegen
