// How a contraction is cut up for registers and caches. No choice here changes a result's bits:
// every element is summed in the same order whatever the tiles.
#pragma once

#include "cpu/contraction.h"

namespace sartor::cpu {

struct Tiling {
  Tiling(const Contraction &contraction, const Target &target, bool is_packed_ahead);

  /// The register tile: `tile_rows` by `vectors` accumulators of `lanes` each.
  int lanes;
  int vectors = 1;
  int tile_rows = 1;
  int64_t panel_width() const { return int64_t{vectors} * lanes; }
  /// The rows of the smaller tile that takes what is left over; 0 where nothing is.
  int tail_rows;

  /// A task is one panel of columns for one block of rows, whose data stays in the cache.
  Dim rows;
  Dim panels;
  Dim block_rows;
  Dim row_blocks;

  /// The sum is a list of segments. Each is `segment_depth` steps along the depth, for one tap or,
  /// where the depth is very short, for `inner_taps` along the last axis.
  int64_t inner_taps = 1;
  int64_t segments_per_tap = 1;
  Dim segment_depth;
  int64_t segments;
  /// Steps of the depth in each turn of the innermost loop.
  int64_t unroll;
  /// A pass takes this many segments through all of a block's rows, and meanwhile prefetches the
  /// weights of the next pass.
  int64_t pass_segments = 1;

private:
  void choose_registers(const Contraction &contraction, const Target &target);
  void choose_segments(const Contraction &contraction, int64_t most_depth);
};

} // namespace sartor::cpu
