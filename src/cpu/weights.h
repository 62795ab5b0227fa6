// The right-hand operand of a contraction, in the order in which the register tile reads it.
#pragma once

#include "cpu/iteration.h"

namespace sartor::cpu {

/// A stack of matrices: `view` has the axes [batch..., depth..., columns].
struct Weights {
  /// The tensor in the region that `view` rearranges.
  Tensor tensor;
  StridedView view;
  int64_t batch_rank;

  Dim depth() const;
  const Dim &columns() const { return view.shape.back(); }
};

/// Whether `pack_constant` can lay the weights out: they are constant, and not repeated.
bool can_pack_ahead(const Kernel &kernel, const Weights &weights);

/// Adds a constant of shape [batch, panels, depth, panel_width], with zeros past the last column.
Pointer pack_constant(Kernel &kernel, const Weights &weights, int64_t panel_width);

/// Emits the copy of one panel of one matrix to `target`, as [depth, panel_width].
void pack_panel(Kernel &kernel, const Weights &weights, const Position &batch, const Value &panel,
                int64_t panel_width, const Pointer &target);

} // namespace sartor::cpu
