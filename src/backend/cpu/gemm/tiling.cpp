#include "backend/cpu/gemm/tiling.h"

#include "backend/cpu/gemm/compressed_weights.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

constexpr int64_t max_inner_tap_depth = 8;
// One pass's weights take an eighth of the cache; weights of up to a quarter stay in it.
constexpr int64_t cache_share_of_pass = 8;
constexpr int64_t cache_share_of_weights = 4;
constexpr int64_t small_block_rows = 48;
constexpr int64_t large_block_rows = 256;
constexpr int64_t few_tasks = 8;
constexpr int64_t min_block_tiles = 3;
// A CPU follows one stream in each page.
constexpr int64_t page_bytes = 4096;

int64_t largest_divisor(int64_t number, int64_t limit) {
  int64_t divisor = std::clamp<int64_t>(limit, 1, std::max<int64_t>(number, 1));
  while (number % divisor != 0) --divisor;
  return divisor;
}

TileLimits limits_for(const Contraction &contraction, const Target &target) {
  // A lone row of coded weights has four sums for each vector.
  if (has_compressed_floats(contraction.weights.tensor))
    return {.vectors = target.vector_registers / 8};
  return TileLimits::of(contraction.pack, target);
}

} // namespace

Tiling::Tiling(const Contraction &contraction, const Target &target, bool is_packed_ahead)
    : rows(abbreviated(element_count(
          sublist(contraction.shape, contraction.batch_rank, std::ssize(contraction.shape) - 1)))),
      tile(TileShape::fitted(target, contraction.sum_type, rows, contraction.weights.columns(),
                             limits_for(contraction, target))),
      panels(ceil_divide(contraction.weights.columns(), tile.width())) {
  int64_t element_bytes = dtype_size(contraction.sum_type);
  int64_t step_bytes = tile.width() * element_bytes;
  choose_segments(contraction, target.cache_bytes / cache_share_of_pass / step_bytes);

  Dim weight_bytes = contraction.steps() * contraction.weights.columns() * element_bytes;
  choose_blocks(is_packed_ahead ? max_block_rows(weight_bytes, target) : large_block_rows);

  if (is_packed_ahead && contraction.taps.empty() && contraction.depth.is_constant() &&
      !has_compressed_floats(contraction.weights.tensor) &&
      !provably_at_most(weight_bytes, target.cache_bytes)) {
    int64_t depth = contraction.depth.value();
    streams =
        largest_divisor(depth, std::min(target.weight_streams, depth * step_bytes / page_bytes));
  }
}

void Tiling::choose_blocks(int64_t max_rows) {
  Dim tiles = ceil_divide(rows, tile.height);
  Dim blocks = Dim::max(ceil_divide(tiles, max_rows / tile.height), 1);
  // A few panels of which threads cannot take equal shares need blocks of which they can.
  if (provably_at_most(panels, few_tasks) && (panels % 2 != 0 || tile.narrow_vectors > 0))
    blocks = Dim::max(Dim::min(round_up(blocks, 2), tiles / min_block_tiles), blocks);
  // Whole tiles need less code, and equal blocks share out better.
  block_rows =
      Dim::max(provably_at_most(blocks, few_tasks) ? ceil_divide(rows, blocks)
                                                   : ceil_divide(tiles, blocks) * tile.height,
               1);
  row_blocks = ceil_divide(rows, block_rows);
}

void Tiling::choose_segments(const Contraction &contraction, int64_t max_depth) {
  int64_t taps = 1;
  for (const TapAxis &tap : contraction.taps) taps *= tap.window.kernel;
  if (!contraction.depth.is_constant()) {
    segment_depth = max_depth;
    segments_per_tap = Dim::max(ceil_divide(contraction.depth, max_depth), 1);
    segments = segments_per_tap * taps;
    return;
  }
  segment_depth = contraction.depth.value();
  // With padding on any axis, a segment may read the zeros, which stand for one tap alone.
  bool is_padded = std::ranges::any_of(contraction.taps, &WindowAxis::is_padded, &TapAxis::window);
  if (!contraction.taps.empty() && !is_padded && contraction.pack == 1 &&
      segment_depth <= max_inner_tap_depth)
    inner_taps = contraction.taps.back().window.kernel;
  if (int64_t part = largest_divisor(segment_depth, max_depth);
      segment_depth > 0 && part * 4 >= max_depth) {
    segments_per_tap = segment_depth / part;
    segment_depth = part;
  }
  segments = segments_per_tap * (taps / inner_taps);
  pass_segments = largest_divisor(segments.value(),
                                  max_depth / std::max<int64_t>(segment_depth * inner_taps, 1));
}

int64_t max_block_rows(const Dim &weight_bytes, const Target &target) {
  // Weights that stay in the cache are cheap to go through again, so blocks can be small, and
  // threads share out rows. Otherwise blocks are large, and threads share out columns.
  bool weights_stay = provably_at_most(weight_bytes, target.cache_bytes / cache_share_of_weights);
  return weights_stay ? small_block_rows : large_block_rows;
}

Shape block_sizes(const Dim &total, const Dim &block) {
  return {Dim::min(total, block), total % block};
}

} // namespace sartor::codegen::cpu
