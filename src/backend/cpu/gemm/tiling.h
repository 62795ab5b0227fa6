// Register and cache blocking of a matmul or a convolution, as in BLIS: the register tile (MR x
// NR), blocks of rows (MC) and blocks of K (KC).
//
// A convolution sums over its filter's taps, each with K input channels; a matmul has one tap. A k
// index is KR consecutive elements of K, which one accumulator lane takes at once. The data is the
// left operand, and a panel is NR columns of the right.
#pragma once

#include "backend/cpu/gemm/contraction.h"
#include "backend/cpu/gemm/register_tile.h"

namespace sartor::codegen::cpu {

struct Tiling {
  /// `is_packed_ahead` says that the weights are packed at compile time. `stage_block` is set for a
  /// stage of a fusion group, which gets that many rows at a time.
  Tiling(const Contraction &contraction, const Target &target, bool is_packed_ahead,
         const std::optional<Dim> &stage_block);

  /// How the runtime may cut the rows. `prepares_panels` says that each work item first packs or
  /// expands its panel.
  RowSplit row_split(const Contraction &contraction, bool prepares_panels) const;

  /// M, the rows of one matrix of the batch, or of one group.
  Dim rows;
  TileShape tile;

  /// A work item is one of a matrix's `panels` for one of its `row_blocks` blocks of up to
  /// `block_rows` rows, whose data stays in the cache. For many threads, the runtime may choose
  /// more and smaller blocks; see row_blocks.h.
  Dim panels;
  Dim block_rows;
  Dim row_blocks;
  /// The heights of register tile that a block may be cut into, and `RowTiles`' `counts` for them.
  TileRows tile_rows;
  Shape block_counts;
  /// Whether the weights stay in the cache from one block to the next.
  bool weights_stay = false;

  /// The reduction is a list of K slices. A slice covers `slice_k` k indices of each of
  /// `inner_taps` taps along the last axis, which is 1 unless K is very short. With a symbolic K,
  /// the last slice may be shorter.
  int64_t inner_taps = 1;
  Dim slices_per_tap = 1;
  int64_t slice_k = 0;
  /// The number of K slices, over all taps.
  Dim k_slices;
  /// The space that a K slice takes in a packed panel, in units of NR lanes: its k indices, and any
  /// scales.
  int64_t slice_rows = 0;
  /// The K slices in one KC block. All rows of a work item go through one KC block before the next,
  /// and meanwhile prefetch the weights of the next.
  int64_t slices_per_kc = 1;
  /// When all rows fit one register tile, the kernel is bound by memory. If this is positive, it
  /// then skips KC blocks and software prefetching, and reads this many parts of K at once.
  int64_t streams = 0;

private:
  void choose_blocks(const Contraction &contraction, const Target &target, bool is_packed_ahead);
  void choose_tile_rows();
  void choose_k_slices(const Contraction &contraction, int64_t max_kc);
};

/// The maximum rows in a block (MC), for a contraction whose packed weights take `weight_bytes`.
int64_t max_block_rows(const Dim &weight_bytes, const Target &target);

} // namespace sartor::codegen::cpu
