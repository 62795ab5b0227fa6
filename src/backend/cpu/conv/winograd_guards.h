// Decides where Winograd's algorithm is safe, and where direct convolution must take its place.
//
// The algorithm mixes all pixels of an input patch, so each output's rounding error follows the
// largest of them, even one outside the output's 3x3 window. It also rounds sums that a direct
// convolution gets exactly, and can give a negative sum of terms that are all positive.
//
// A filter is the weights of one output channel. These tests are unrelated to a variant's guards.
#pragma once

#include "backend/cpu/kernel.h"

namespace sartor::codegen::cpu {

/// Whether every filter is safe. A filter is unsafe if its weights all have one sign, if they are
/// all integers or small multiples of one power of two, or if one is huge or not finite. A filter
/// of zeros is safe. `view` is of float32, with the axes [1, 3, 3, channels, filters].
bool are_safe_filters(const Array &weights, const StridedView &view);
/// Emits the same test for weights that are not constant, and returns a scalar bool. `panel` is
/// [rows, nr] floats, with a filter in each column.
Value are_safe_filters(const Pointer &panel, int64_t rows, int64_t nr, int lanes);

/// Emits the test of one input patch: its pixels must be finite, and no window's sum of squares may
/// be far below the whole patch's. The sums are collected during the input transform.
class PatchGuard {
public:
  /// `outputs` is the side of the output patch.
  PatchGuard(Kernel &kernel, int outputs, int lanes);

  /// The initial, zero sums of squares for one row of the patch.
  Values empty_row() const;
  /// Adds the squares of one vector of channels from each pixel of the row.
  Values add(Values sums, const Values &pixels) const;
  /// Saves the finished sums of the input patch's row number `row`.
  void store_row(const Value &row, const Values &sums) const;
  /// Call after all rows are stored. `rows` and `columns` count the outputs from the patch's corner
  /// to the edges of the image.
  Value is_safe(const Value &rows, const Value &columns) const;

private:
  Code &code_;
  /// The patch's inner pixels form 2x2 blocks, `blocks_` along each axis. Every 3x3 window contains
  /// one whole block.
  int blocks_, lanes_;
  /// For each row: a vector of sums for each block that it crosses, and one for its two outer
  /// pixels.
  Pointer row_sums_;
};

} // namespace sartor::codegen::cpu
