// Reads the mask of tiled attention, one tile of keys for one block of rows at a time. Matrices,
// rows and biases are as in problem.h. A tile is `tile_keys` consecutive keys, and each row takes
// one lane.
#pragma once

#include "backend/cpu/attention/products.h"

namespace sartor::codegen::cpu {

/// Rows that skip the same tiles. Lanes past the matrix's last row repeat that row.
struct RowBlock {
  Value row_of(const Value &lane) const {
    return min(first + ((lane + rotation) & (width - 1)), last);
  }

  /// The matrix, the block's index within it, the block's first row, and the matrix's last row.
  Value matrix, number, first, last;
  /// The number of lanes: a power of two, and a whole number of vectors.
  Value width;
  /// The row of the block that lane 0 holds. Later lanes wrap around.
  Value rotation;
};

class MaskTiles {
public:
  /// Each matrix has `blocks` blocks of up to `nr` rows.
  MaskTiles(Kernel &kernel, const AttentionProblem &problem, const Dim &blocks, int64_t nr);

  /// Call at the start of each work item. Forgets the summaries, unless the thread's previous item
  /// had the same mask.
  void start(const RowBlock &block) const;

  /// Scalar bools: whether every bias of the tile is at most `hiding_bias`, is -infinity, or is 0.
  struct Summary {
    Value is_hidden, is_infinite, is_zero;
  };
  /// Summarises the tile from `first_key` on, and copies its biases for `add_biases`. A thread
  /// remembers the summaries, and neither reads nor copies a tile that it knows to be all 0 or
  /// hidden. With `needs_hidden`, it skips a hidden tile only if that is all -infinity.
  Summary summarize(const RowBlock &block, const Value &first_key, const Value &needs_hidden) const;
  /// Adds the biases that `summarize` last copied, for the tile's first `count` keys, to the
  /// [keys, NR] `scores`.
  void add_biases(const RowBlock &block, const Value &count, const Pointer &scores) const;

private:
  Value copy_tile(const RowBlock &block, const Value &first_key) const;

  Kernel &kernel_;
  const AttentionProblem &problem_;
  Dim blocks_, tiles_;
  int64_t nr_;
  /// The current tile as [NR, keys], and the flags of each tile of each block. Blocks share
  /// their flags where all rows have the same mask.
  Pointer biases_, flags_;
};

} // namespace sartor::codegen::cpu
