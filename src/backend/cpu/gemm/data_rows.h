// The addresses of a contraction's left operand. It is not packed: it is read in place, through one
// address for each tile row and tap. A tap in the padding points to a buffer of zeros, so image
// borders and tiles that span several image rows need no special code. See contraction.h for taps
// and K slices.
#pragma once

#include "backend/cpu/gemm/packed_weights.h"

namespace sartor::codegen::cpu {

class DataRows {
public:
  DataRows(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
           const PackedWeights &weights);

  struct Row {
    /// The address of the row's first tap.
    Pointer data;
    /// That tap's input coordinate on each padded axis.
    Values coordinates;
  };

  /// Locates `mr` rows of the matrix at `batch`. `data` is the address of the group's first
  /// channel.
  std::vector<Row> locate(const Pointer &data, const Position &batch, const Value &first_row,
                          int mr) const;
  /// The address of each row's data for K slice number `k_slice`, or of the zeros if its tap is in
  /// the padding.
  std::vector<Pointer> slice_starts(const Value &k_slice, const std::vector<Row> &rows) const;
  using RowAddress = std::function<Pointer(const Value &row)>;
  /// For a micro-kernel with a `packing`. Calls `body` once, with a function that maps a number
  /// below `count` to row `first_row` + number, as K contiguous elements over all taps. `count` is
  /// at most the lanes of a vector. Rows with several taps are gathered in scratch (im2col).
  void with_contiguous_rows(const Pointer &data, const Position &batch, const Value &first_row,
                            const Value &count,
                            const std::function<void(const RowAddress &)> &body) const;
  /// Prefetches part of the next register tile's rows, which another core may have written, during
  /// one iteration of the K loop, which covers `unroll` k indices. `starts` are the current tile's
  /// `slice_starts`. Emits nothing unless the target `prefetches_rows`, and the rows are contiguous
  /// and evenly spaced.
  void prefetch_next(const std::vector<Pointer> &starts, const Value &iteration, int unroll) const;

private:
  struct PaddedAxis {
    const TapAxis *tap;
    /// A view whose offset at a row is the input coordinate of that row's first tap.
    StridedView coordinate;
  };

  int copy_lanes() const;

  Code &code_;
  const Contraction &c_;
  const Tiling &t_;
  std::vector<PaddedAxis> padded_;
  MergedAxes row_axes_;
  Pointer zeros_, gathered_;
};

} // namespace sartor::codegen::cpu
