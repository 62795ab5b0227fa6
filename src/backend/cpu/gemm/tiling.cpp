#include "backend/cpu/gemm/tiling.h"

#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

constexpr int64_t max_inner_tap_k = 8;
// The weights of one KC block take an eighth of the L2 cache. Weights that take up to a quarter in
// all are assumed to stay in it.
constexpr int64_t cache_share_of_kc_block = 8;
constexpr int64_t cache_share_of_weights = 4;
constexpr int64_t small_block_rows = 48;
constexpr int64_t large_block_rows = 256;
constexpr int64_t max_packed_block_rows = 132;
constexpr int64_t few_work_items = 8;
// Each block reads all the weights again, which costs less if they are light.
constexpr int64_t min_even_block_rows = 32, min_light_block_rows = 24;
// For `RowSplit`. A row's costs are in products of that row with one vector of columns, and a
// panel's in rows.
constexpr float row_packing_cost = 1, row_fetching_cost = 0.2F, panel_preparing_cost = 12;
// A hardware prefetcher follows one stream per page.
constexpr int64_t page_bytes = 4096;

int64_t largest_divisor(int64_t number, int64_t limit) {
  int64_t divisor = std::clamp<int64_t>(limit, 1, std::max<int64_t>(number, 1));
  while (number % divisor != 0) --divisor;
  return divisor;
}

bool weights_stay_cached(const Dim &bytes, const Target &target) {
  return provably_at_most(bytes, target.cache_bytes / cache_share_of_weights);
}

Dim packed_weight_bytes(const Contraction &c) {
  return c.total_k() * c.weights.columns() * dtype_size(c.sum_type);
}

/// Constant weights that overflow the cache get the same NR whatever the number of rows, so that
/// all functions and variants share one packed copy. With few rows they are bound by memory anyway.
TileShape tile_for(const Contraction &c, const Target &target, const Dim &rows,
                   bool is_packed_ahead) {
  if (const std::optional<WholeTile> &whole = c.microkernel->whole_tile)
    return {target.lanes(c.sum_type), whole->vectors, whole->mr};
  Dim bytes = c.weights.k() * c.weights.columns() * dtype_size(c.sum_type);
  bool is_large = is_packed_ahead && !weights_stay_cached(bytes, target);
  TileShape tile = TileShape::fitted(target, c.sum_type, is_large ? large_block_rows : rows,
                                     c.weights.columns(), c.microkernel->limits);
  // A panel of filters that is packed in each run should stay in the cache until it is used.
  if (!is_packed_ahead && !c.taps.empty() && !c.microkernel->packing && tile.vectors > 2 &&
      provably_at_most(target.cache_bytes / 2, c.weights.k() * tile.nr() * dtype_size(c.sum_type)))
    tile =
        TileShape::fitted(target, c.sum_type, rows, int64_t{2} * tile.lanes, c.microkernel->limits);
  if (rows.is_constant()) tile.mr = static_cast<int>(std::clamp<int64_t>(rows.value(), 1, tile.mr));
  return tile;
}

} // namespace

Tiling::Tiling(const Contraction &contraction, const Target &target, bool is_packed_ahead,
               const std::optional<Dim> &stage_block)
    : rows(abbreviated(element_count(
          sublist(contraction.shape, contraction.batch_rank, std::ssize(contraction.shape) - 1)))),
      tile(tile_for(contraction, target, rows, is_packed_ahead)),
      panels(ceil_divide(contraction.weights.columns(), tile.nr())) {
  int64_t bytes_per_k = tile.nr() * dtype_size(contraction.sum_type);
  choose_k_slices(contraction, target.cache_bytes / cache_share_of_kc_block / bytes_per_k);

  choose_blocks(contraction, target, is_packed_ahead);
  choose_tile_rows();
  if (stage_block) {
    block_rows = *stage_block;
    block_counts = {Dim::min(rows, block_rows), rows % block_rows};
  }

  WeightFormat format = contraction.microkernel->weights;
  bool is_dense = format != WeightFormat::compressed && format != WeightFormat::with_packed_data;
  if (is_packed_ahead && !stage_block && contraction.taps.empty() && contraction.k.is_constant() &&
      is_dense && !contraction.microkernel->whole_tile &&
      !provably_at_most(packed_weight_bytes(contraction), target.cache_bytes)) {
    int64_t k = contraction.microkernel->packing ? slice_k : contraction.k.value();
    streams = largest_divisor(k, std::min(target.weight_streams, k * bytes_per_k / page_bytes));
  }
}

void Tiling::choose_blocks(const Contraction &contraction, const Target &target,
                           bool is_packed_ahead) {
  Dim weight_bytes = packed_weight_bytes(contraction);
  weights_stay = weights_stay_cached(weight_bytes, target);
  bool packs_data = is_packed_ahead && contraction.microkernel->packing;
  int64_t max_rows = is_packed_ahead ? max_block_rows(weight_bytes, target) : large_block_rows;
  if (packs_data) max_rows = std::min(max_rows, max_packed_block_rows);
  Dim tiles = ceil_divide(rows, tile.mr);
  row_blocks = Dim::max(ceil_divide(tiles, std::max<int64_t>(max_rows / tile.mr, 1)), 1);

  // Threads should divide the rows, and so need an even number of blocks, where dividing the
  // columns would cost more: each would pack all the rows, or a few panels would give unequal
  // shares, or a matmul on bytes would wait for rows from another core.
  bool has_uneven_panels =
      provably_at_most(panels, few_work_items) && (panels % 2 != 0 || tile.narrow_vectors > 0);
  bool is_light = provably_at_most(weight_bytes, target.cache_bytes * 3 / 4);
  bool is_on_bytes =
      is_packed_ahead && contraction.taps.empty() && dtype_size(contraction.data.base.dtype) == 1;
  if (packs_data || has_uneven_panels || (is_on_bytes && is_light)) {
    Dim max_blocks =
        Dim::min(rows / (is_light ? min_light_block_rows : min_even_block_rows), tiles);
    row_blocks = Dim::max(Dim::min(round_up(row_blocks, 2), max_blocks), row_blocks);
  }
  row_blocks = abbreviated(row_blocks);
  block_rows = Dim::max(ceil_divide(tiles, row_blocks), 1) * tile.mr;
}

void Tiling::choose_tile_rows() {
  // A symbolic M has fast code only for full tiles.
  tile_rows = {tile.mr, tile.mr};
  block_counts = {rows};
  if (!rows.is_constant() || rows == 0) return;
  // Blocks use only the one or two heights that the whole matrix would, so they add no code.
  int64_t count = rows.value(), tiles = ceil_divide(count, tile.mr), blocks = row_blocks.value();
  if (count / tiles == tile.mr - 1) tile_rows.min = tile.mr - 1;
  bool are_equal = tile_rows.allow_equal_blocks(count, blocks) != 0;
  block_counts = {are_equal ? count / blocks : tiles / blocks * count / tiles, rows};
}

RowSplit Tiling::row_split(const Contraction &contraction, bool prepares_panels) const {
  bool packs_rows = contraction.microkernel->packing && !contraction.is_data_rounded;
  float row_cost = packs_rows ? row_packing_cost : row_fetching_cost;
  return {rows,
          row_blocks,
          panels,
          tile_rows,
          row_cost / static_cast<float>(tile.vectors),
          prepares_panels ? panel_preparing_cost : 1};
}

void Tiling::choose_k_slices(const Contraction &contraction, int64_t max_kc) {
  if (const std::optional<DataPacking> &packing = contraction.microkernel->packing) {
    KSlices slices = packing->slices(contraction.weights.k());
    k_slices = slices.count;
    slice_k = slices.k;
    slice_rows = slices.panel_rows;
    if (k_slices.is_constant()) slices_per_kc = largest_divisor(k_slices.value(), max_kc / slice_k);
    return;
  }
  int64_t taps = 1;
  for (const TapAxis &tap : contraction.taps) taps *= tap.window.kernel;
  if (!contraction.k.is_constant()) {
    slice_rows = slice_k = max_kc;
    slices_per_tap = Dim::max(ceil_divide(contraction.k, max_kc), 1);
    k_slices = slices_per_tap * taps;
    return;
  }
  slice_k = contraction.k.value();
  // With padding on any axis, a slice may read the buffer of zeros, which covers only one tap.
  bool is_padded = std::ranges::any_of(contraction.taps, &WindowAxis::is_padded, &TapAxis::window);
  if (!contraction.taps.empty() && !is_padded && contraction.microkernel->kr == 1 &&
      slice_k <= max_inner_tap_k)
    inner_taps = contraction.taps.back().window.kernel;
  if (int64_t part = largest_divisor(slice_k, max_kc); slice_k > 0 && part * 4 >= max_kc) {
    slices_per_tap = slice_k / part;
    slice_k = part;
  }
  k_slices = slices_per_tap * (taps / inner_taps);
  slice_rows = slice_k * inner_taps;
  slices_per_kc = largest_divisor(k_slices.value(), max_kc / std::max<int64_t>(slice_rows, 1));
}

int64_t max_block_rows(const Dim &weight_bytes, const Target &target) {
  // Weights that stay in the cache are cheap to read again, so blocks can be small and threads
  // divide the rows. Otherwise blocks are large and threads divide the columns.
  return weights_stay_cached(weight_bytes, target) ? small_block_rows : large_block_rows;
}

} // namespace sartor::codegen::cpu
