// The data and the sums of a micro-kernel with a `WholeTile`. A thread packs a block of rows into
// scratch once, as [tiles, K / data_run, MR, data_run], and reuses it for all its panels. The sums
// of a tile leave the micro-kernel through memory.
#pragma once

#include "backend/cpu/gemm/packed_weights.h"

namespace sartor::codegen::cpu {

class WholeTiles {
public:
  WholeTiles(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
             const PackedWeights &weights);

  /// Packs the `count` rows from `first_row` of the block on, and rounds floats to bfloat16.
  /// `source` maps a number below `count` to K contiguous elements.
  void pack(const Value &first_row, const Value &count,
            const std::function<Pointer(const Value &)> &source) const;

  /// One tile's work in one KC block.
  struct Work {
    Pointer panel;
    Value panel_number;
    /// `first_row` counts from the start of the block, and is a multiple of MR.
    Value first_row, rows;
    Value first_slice;
    Prefetch prefetch;
  };
  /// Returns the address of the tile's sums so far, as [MR, NR].
  Pointer add_kc_block(const Work &work) const;

private:
  Pointer tile_data(const Value &tile) const;
  void pack_row(const Pointer &source, const Pointer &target) const;
  void add_slice(const Work &work, const Value &slice, const Prefetch &prefetch,
                 const Pointer &sums) const;

  Code &code_;
  const Tiling &t_;
  const PackedWeights &weights_;
  const WholeTile &tile_;
  DType dtype_;
  /// Floats are padded with zeros to whole steps, in the data as in the weights. Integer weights
  /// are not, so their last step overlaps the one before, and the data is zero in the overlap.
  bool is_integer_;
  Dim k_, steps_;
  /// The k indices in a step.
  int64_t step_k_;
  Pointer data_, sums_;
  /// One row of initial sums. Null if the sums start at zero and K is one slice.
  Pointer initial_;
};

} // namespace sartor::codegen::cpu
