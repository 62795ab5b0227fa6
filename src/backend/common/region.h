#pragma once

#include "graph/ops.h"
#include "passes/fusion/views.h"

namespace sartor::codegen {

/// See plan.fbs.
struct RunError {
  std::string source_loc;
  std::string rule;
  Dim limit;
  bool is_real = false;
};

/// The parts of a stitched region; see passes/fusion/stitch.cpp.
struct Region {
  explicit Region(const Node &stitched);

  /// The core, which it must have.
  const Node &fusion_root() const;
  template <typename Op>
  std::optional<Op> root_as() const {
    return root ? root->as<Op>() : std::nullopt;
  }
  /// The tensor outside the region that `tensor` views, and how.
  std::pair<Tensor, StridedView> resolve(const Tensor &tensor) const;

  Node stitched;
  /// The last value that is computed, before the views that only place it.
  Tensor computed;
  /// Where the elements of `computed` go in the region's result.
  StridedView store;
  /// The anchor or the assembly.
  std::optional<Node> root;
};

/// The `decode` that `x` is a view of, if any.
std::optional<ops::DequantizeLoad> decoding_of(const Tensor &x);

/// Stores `value`, which has no anchor, into `target`, a part of the region's result.
struct Piece {
  Tensor value;
  StridedView target;
};

/// One piece for a region without a core, and for an assembly one for each part.
/// An `overwrite` that is `in_place` finds its first operand in its result.
std::vector<Piece> pieces_of(const Region &region, bool in_place);

} // namespace sartor::codegen
