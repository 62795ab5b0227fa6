// Packing of a contraction's right operand into panels of NR columns, in the order in which the
// micro-kernel reads them. Constants are packed at compile time, and other operands at run time.
// The operand is called `weights` in either case.
#pragma once

#include "backend/cpu/iteration.h"

namespace sartor::codegen::cpu {

/// A stack of K x N matrices: `view` has the axes [batch..., K..., columns].
struct Weights {
  /// The tensor in the region that `view` rearranges.
  Tensor tensor;
  StridedView view;
  int64_t batch_rank;

  /// In elements: the product of the K axes.
  Dim k() const;
  const Dim &columns() const { return view.shape.back(); }
};

/// Views a convolution's weights as [groups, kernel..., input channels, output channels / groups].
Weights convolution_weights(const Region &region, const ops::Convolve &op);

/// Whether `pack_constant` can pack the weights at compile time: they are constant, and the view
/// does not enlarge them by broadcasting.
bool can_pack_ahead(const Region &region, const Weights &weights);

/// Adds a constant of shape [batch, panels, K, NR], with zeros past the last column.
Pointer pack_constant(Kernel &kernel, const Weights &weights, int64_t nr);

/// Copies one panel of a single constant matrix of floats to `target`, as [K, NR], with zeros past
/// the last column.
void read_float_panel(const Array &source, Weights weights, int64_t panel, int64_t nr,
                      std::span<float> target);

/// Emits the copy of panel number `panel` of the matrix at `batch` to `target`, as [K, NR]. Columns
/// past the last are zeros or repeat it. `target` must have room for K rounded up to a multiple of
/// the vector length.
void pack_panel(Kernel &kernel, const Weights &weights, const Position &batch, const Value &panel,
                int64_t nr, const Pointer &target);
/// Prefetches part `number` of `shares` equal parts of the memory that `pack_panel` would read.
/// With null `shares`, a part is one cache line, and `number` may lie past the last.
void prefetch_panel(Kernel &kernel, const Weights &weights, const Position &batch,
                    const Value &panel, int64_t nr, const Value &number, const Value &shares);

} // namespace sartor::codegen::cpu
