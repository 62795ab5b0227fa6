#include "cpu/tiling.h"

#include "base/integer.h"
#include "base/polynomial.h"

namespace sartor::cpu {
namespace {

// Each row of a tile takes an address register.
constexpr int64_t most_tile_rows = 8;
constexpr int64_t depth_unroll = 4;
constexpr int64_t most_inner_tap_depth = 8;
// One pass's weights take an eighth of the cache; weights of up to a quarter stay in it.
constexpr int64_t cache_share_of_pass = 8;
constexpr int64_t cache_share_of_weights = 4;
constexpr int64_t small_block_rows = 48;
constexpr int64_t large_block_rows = 256;

int64_t largest_divisor(int64_t number, int64_t limit) {
  int64_t divisor = std::clamp<int64_t>(limit, 1, std::max<int64_t>(number, 1));
  while (number % divisor != 0) --divisor;
  return divisor;
}

} // namespace

Tiling::Tiling(const Contraction &contraction, const Target &target, bool is_packed_ahead)
    : lanes(target.lanes(contraction.data.base.dtype)),
      rows(element_count(
          sublist(contraction.shape, contraction.batch_rank, std::ssize(contraction.shape) - 1))) {
  choose_registers(contraction, target);
  // On Arm, LLVM gathers the loads of several steps, and spills accumulators to hold them.
  unroll = target.is_arm() ? 1 : depth_unroll;
  if (provably_at_most(contraction.depth, unroll) && contraction.depth.is_constant())
    unroll = std::max<int64_t>(contraction.depth.value(), 1);
  panels = ceil_divide(contraction.weights.columns(), panel_width());
  tail_rows =
      rows.is_constant() ? static_cast<int>(rows.value() % tile_rows) : ceil_divide(tile_rows, 2);

  int64_t element_bytes = dtype_size(contraction.data.base.dtype);
  choose_segments(contraction,
                  target.cache_bytes / cache_share_of_pass / (panel_width() * element_bytes));

  // Weights that stay in the cache are cheap to go through again, so blocks can be small, and
  // threads share out rows. Otherwise blocks are large, and threads share out columns.
  Dim weight_bytes = contraction.weights.depth() * contraction.weights.columns() * element_bytes;
  bool weights_stay = is_packed_ahead &&
                      provably_at_most(weight_bytes, target.cache_bytes / cache_share_of_weights);
  int64_t most_rows = weights_stay ? small_block_rows : large_block_rows;
  Dim tiles = ceil_divide(rows, tile_rows);
  Dim block_tiles =
      Dim::max(ceil_divide(tiles, Dim::max(ceil_divide(tiles, most_rows / tile_rows), 1)), 1);
  block_rows = block_tiles * tile_rows;
  row_blocks = ceil_divide(tiles, block_tiles);
}

/// Trades loads for each multiply against the columns that the last panel wastes.
void Tiling::choose_registers(const Contraction &contraction, const Target &target) {
  const Dim &columns = contraction.weights.columns();
  double best = 0;
  for (int64_t count = 1; count <= 4; ++count) {
    // Besides the accumulators: one row of weights, one broadcast, and one to spare.
    int64_t height = std::min((target.vector_registers - count - 2) / count, most_tile_rows);
    double loads = static_cast<double>(height + count) / static_cast<double>(height * count);
    double score = 1 / (1 + 0.2 * loads);
    if (columns.is_constant() && columns != 0)
      score *= static_cast<double>(columns.value()) /
               static_cast<double>(round_up(columns.value(), count * lanes));
    if (score <= best) continue;
    best = score;
    vectors = static_cast<int>(count);
    tile_rows = static_cast<int>(height);
  }
}

void Tiling::choose_segments(const Contraction &contraction, int64_t most_depth) {
  segment_depth = contraction.depth;
  segments = 1;
  for (const TapAxis &tap : contraction.taps) segments *= tap.window.kernel;
  if (!segment_depth.is_constant() || segment_depth == 0) return;

  int64_t depth = segment_depth.value();
  // With padding on any axis, a segment may read the zeros, which stand for one tap alone.
  bool is_padded = std::ranges::any_of(contraction.taps, &WindowAxis::is_padded, &TapAxis::window);
  if (!contraction.taps.empty() && !is_padded && depth <= most_inner_tap_depth)
    inner_taps = contraction.taps.back().window.kernel;
  if (int64_t part = largest_divisor(depth, most_depth); part * 4 >= most_depth) {
    segments_per_tap = depth / part;
    segment_depth = depth = part;
  }
  segments = segments / inner_taps * segments_per_tap;
  pass_segments = largest_divisor(segments, most_depth / (depth * inner_taps));
}

} // namespace sartor::cpu
