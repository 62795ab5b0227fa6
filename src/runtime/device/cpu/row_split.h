// Cuts the rows of a GEMM into as many blocks as a launch's threads need. The compiler does not
// know the number of threads, so the runtime chooses the number of blocks, and the kernel finds
// their rows (backend/cpu/row_blocks.h). See `RowSplit` in plan.fbs.
#pragma once

#include <cstdint>

namespace sartor {

/// The row counts of the register tiles for which a kernel has code: all from `min` to `max`.
struct TileRows {
  int min, max;

  /// Whether `blocks` blocks that differ by at most one row can be cut into such tiles. If not,
  /// each block is a range of the fewest tiles that cover all rows. `Number` is an integer, or the
  /// compiler's value of one.
  template <typename Number>
  auto allow_equal_blocks(const Number &rows, const Number &blocks) const {
    auto fits = [&](const Number &count) { return (count + (max - 1)) / max * min <= count; };
    auto shorter_fits = fits(rows / blocks);
    return shorter_fits & fits((rows + blocks - 1) / blocks);
  }
  bool operator==(const TileRows &) const = default;
};

/// A `RowSplit` at one launch's sizes, all of which are positive.
struct RowSplitProblem {
  int64_t matrices, rows, min_blocks, panels;
  TileRows tile_rows;
  double row_setup_cost, tile_setup_cost;

  /// The number of blocks with which the slowest of `threads` is estimated to finish soonest.
  int64_t best_blocks(int threads) const;
  bool operator==(const RowSplitProblem &) const = default;
};

} // namespace sartor
