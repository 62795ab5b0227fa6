// The right-hand operand of a contraction, in the order in which the register tile reads it.
#pragma once

#include "backend/cpu/iteration.h"

namespace sartor::codegen::cpu {

/// A stack of matrices: `view` has the axes [batch..., depth..., columns].
struct Weights {
  /// The tensor in the region that `view` rearranges.
  Tensor tensor;
  StridedView view;
  int64_t batch_rank;

  Dim depth() const;
  const Dim &columns() const { return view.shape.back(); }
};

/// As [groups, kernel..., in, out / groups].
Weights convolution_weights(const Region &region, const ops::Convolve &op);

/// Whether `pack_constant` can lay the weights out: they are constant, and not repeated.
bool can_pack_ahead(const Region &region, const Weights &weights);

/// Adds a constant of shape [batch, panels, depth, panel_width], with zeros past the last column.
Pointer pack_constant(Kernel &kernel, const Weights &weights, int64_t panel_width);

/// Emits the copy of one panel of one matrix to `target`, as [depth, panel_width].
/// That must have room for a depth of whole vectors.
void pack_panel(Kernel &kernel, const Weights &weights, const Position &batch, const Value &panel,
                int64_t panel_width, const Pointer &target);
/// Asks for share `number` of `shares` of what `pack_panel` would read.
void prefetch_panel(Kernel &kernel, const Weights &weights, const Position &batch,
                    const Value &panel, int64_t panel_width, const Value &number,
                    const Value &shares);

} // namespace sartor::codegen::cpu
