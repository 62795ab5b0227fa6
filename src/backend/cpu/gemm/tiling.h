// Register and cache blocking of a contraction: the register tile, blocks of rows (MC) and blocks
// of K (KC). See contraction.h for the terms.
#pragma once

#include "backend/cpu/gemm/contraction.h"
#include "backend/cpu/gemm/register_tile.h"

namespace sartor::codegen::cpu {

struct Tiling {
  /// `is_packed_ahead` says that the weights are packed at compile time. `stage_block` is set for a
  /// stage of a fusion group, which gets that many rows at a time.
  Tiling(const Contraction &contraction, const Target &target, bool is_packed_ahead,
         const std::optional<Dim> &stage_block);

  /// M, the rows of one matrix.
  Dim rows;
  TileShape tile;

  /// A work item is one of a matrix's `panels` for one of its `row_blocks` blocks of up to
  /// `block_rows` rows, whose data stays in the cache.
  Dim panels;
  Dim block_rows;
  Dim row_blocks;

  /// The reduction is a list of K slices. Each covers `slice_k` k indices of one tap or, if K is
  /// very short, of `inner_taps` taps along the last axis. With a symbolic K, the last slice may be
  /// shorter.
  int64_t inner_taps = 1;
  Dim slices_per_tap = 1;
  int64_t slice_k = 0;
  /// The number of K slices, over all taps.
  Dim k_slices;
  /// The rows of NR lanes that a K slice takes in a packed panel.
  int64_t slice_rows = 0;
  /// The K slices in one KC block. All rows of a work item go through one KC block before the next,
  /// and meanwhile prefetch the weights of the next.
  int64_t slices_per_kc = 1;
  /// The number of parts of K to interleave when all rows fit one register tile; see
  /// `accumulate_tile_streamed`. 0 disables streaming, as for weights that fit the cache.
  int64_t streams = 0;

private:
  void choose_blocks(int64_t max_rows, bool packs_data);
  void choose_k_slices(const Contraction &contraction, int64_t max_kc);
};

/// The maximum rows in a block (MC), for a contraction whose packed weights take `weight_bytes`.
int64_t max_block_rows(const Dim &weight_bytes, const Target &target);

/// A list of two sizes, for `RowTiles`: the first block's and the remainder's, which may be 0, when
/// `total` is cut into blocks of `block`.
Shape block_sizes(const Dim &total, const Dim &block);

} // namespace sartor::codegen::cpu
