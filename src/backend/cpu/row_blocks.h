// Blocks of rows whose number the runtime may raise, so that a kernel has work items for any number
// of threads, and yet keeps large blocks on a few. See runtime/device/cpu/row_split.h.
#pragma once

#include "backend/cpu/code.h"
#include "runtime/device/cpu/row_split.h"

namespace sartor::codegen::cpu {

/// The fields of `RowSplit` in plan.fbs. No result may depend on the number of blocks.
struct RowSplit {
  Dim rows, blocks, panels;
  TileRows tile_rows;
  float row_setup_cost, tile_setup_cost;

  /// False if the launch has work items enough for `matrices`, or if they are too small to divide.
  /// `row_cycles` is roughly one row's work on one panel.
  bool is_useful(const Dim &matrices, const Dim &row_cycles) const;
};

/// Finds the rows of each of `count` blocks. A block may be empty only if there are more blocks
/// than register tiles.
class RowBlocks {
public:
  RowBlocks(const Dim &rows, const TileRows &tile_rows, const Value &count);

  /// Splits a number that counts the blocks of all matrices into the matrix and its block.
  std::pair<Value, Value> locate(const Value &number) const;
  /// The block's first row, and its number of rows.
  std::pair<Value, Value> rows_of(const Value &block) const;

private:
  Value start_of(const Value &block) const;

  int max_tile_rows_;
  Value count_, rows_, tiles_, are_equal_;
};

/// A range of the rows, or pixels, that one stage of a fusion group computes for a work item. A
/// stage has code only for its whole register tiles, so it moves the ends to their boundaries.
struct StagePart {
  Value first, end;
  /// If true, the stage computes all tiles that overlap the range, for a later stage to read. If
  /// not, both ends move down, so that adjacent parts store no result twice.
  bool overlaps = false;
  /// Optional. Emits the earlier stages, given the range that this one computes.
  std::function<void(const Value &first, const Value &end)> prepare = nullptr;
};

} // namespace sartor::codegen::cpu
