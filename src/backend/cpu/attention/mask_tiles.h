// Reads the mask of tiled attention, one tile of keys for one block of rows at a time.
#pragma once

#include "backend/cpu/attention/products.h"

namespace sartor::codegen::cpu {

/// The rows of one work item. Lanes past the matrix's last row repeat that row.
struct RowBlock {
  Value row_of(const Value &lane) const { return min(first + lane, last); }

  Value matrix, number, first, last;
  /// The number of lanes, a whole number of vectors.
  Value width;
};

class MaskTiles {
public:
  /// Each matrix has `blocks` blocks of up to `nr` rows.
  MaskTiles(Kernel &kernel, const AttentionProblem &problem, const Dim &blocks, int64_t nr);

  /// Call at the start of each work item.
  void start(const RowBlock &block) const;

  /// What holds for every bias in a tile: it is at most `hiding_bias`, it is -infinity, it is 0.
  struct Summary {
    Value is_hidden, is_infinite, is_zero;
  };
  /// A thread remembers the summaries, so heads that share a mask read only its mixed tiles again.
  /// `add_biases` may follow if the tile is mixed, or if it is hidden and `needs_hidden`.
  Summary summarize(const RowBlock &block, const Value &first_key, const Value &needs_hidden) const;
  void add_biases(const RowBlock &block, const Value &count, const Pointer &scores) const;

private:
  Value copy_tile(const RowBlock &block, const Value &first_key) const;

  Kernel &kernel_;
  const AttentionProblem &problem_;
  Dim blocks_, tiles_;
  int64_t nr_;
  /// The current tile as [NR, keys], and the flags of each tile of each block.
  Pointer biases_, flags_;
};

} // namespace sartor::codegen::cpu
