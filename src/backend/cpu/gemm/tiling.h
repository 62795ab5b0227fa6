// How a contraction is cut up for registers and caches.
#pragma once

#include "backend/cpu/gemm/contraction.h"
#include "backend/cpu/gemm/register_tile.h"

namespace sartor::codegen::cpu {

struct Tiling {
  Tiling(const Contraction &contraction, const Target &target, bool is_packed_ahead);

  Dim rows;
  TileShape tile;

  /// A task is one panel of columns for one block of rows, whose data stays in the cache.
  Dim panels;
  Dim block_rows;
  Dim row_blocks;

  /// The sum is a list of segments. Each is `segment_depth` steps along the depth, for one tap or,
  /// where the depth is very short, for `inner_taps` along the last axis. With a symbolic depth,
  /// the last segment may be shorter.
  int64_t inner_taps = 1;
  Dim segments_per_tap = 1;
  int64_t segment_depth = 0;
  Dim segments;
  /// A pass takes this many segments through all of a block's rows, and meanwhile prefetches the
  /// weights of the next pass.
  int64_t pass_segments = 1;
  /// The parts of the depth that one lone tile of rows reads side by side; 0 for small weights.
  int64_t streams = 0;

private:
  void choose_blocks(int64_t max_rows);
  void choose_segments(const Contraction &contraction, int64_t max_depth);
};

/// The most rows in a block of a product whose packed weights take `weight_bytes`.
int64_t max_block_rows(const Dim &weight_bytes, const Target &target);

/// The sizes that blocks of `block` have among `total`, for `RowTiles`.
Shape block_sizes(const Dim &total, const Dim &block);

} // namespace sartor::codegen::cpu
