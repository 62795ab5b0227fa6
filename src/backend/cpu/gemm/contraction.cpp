// The loop nest around the register tile: work items, KC blocks, tiles of rows and K slices. It
// knows the operands' types and formats only through `Microkernel`, `PackedWeights` and
// `PackedData`.
#include "backend/cpu/gemm/contraction.h"

#include "backend/cpu/gemm/compressed/weights.h"
#include "backend/cpu/gemm/data_rows.h"
#include "backend/cpu/gemm/integer/activation_panels.h"
#include "backend/cpu/gemm/packed_data.h"
#include "backend/cpu/gemm/rounded/rounded_output.h"
#include "backend/cpu/gemm/rounded/rounded_tensors.h"
#include "backend/cpu/gemm/small_m.h"
#include "backend/cpu/gemm/tile_output.h"
#include "backend/cpu/gemm/whole_tiles/whole_tiles.h"
#include "backend/cpu/ir/signature.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

#include <deque>

namespace sartor::codegen::cpu {
namespace {

constexpr int64_t min_prefetched_weights = 16384;

class ContractionGenerator {
public:
  /// A stage of a fusion group gets `stage_block` rows at a time, and computes all their columns.
  ContractionGenerator(Kernel &kernel, const std::optional<Dim> &stage_block = {})
      : kernel_(kernel), code_(kernel.code), is_stage_(stage_block.has_value()),
        c_(contraction_of(kernel, is_stage_)), microkernel_(*c_.microkernel),
        is_packed_ahead_(can_pack_ahead(kernel.region, c_.weights)),
        t_(c_, kernel.target, is_packed_ahead_, stage_block), nr_(t_.tile.nr()),
        rounded_output_(RoundedOutput::of(kernel, t_.block_rows, nr_)), output_(kernel, c_, t_),
        weights_(add_weights()), data_(kernel, c_, t_, *weights_) {
    if (microkernel_.packing) {
      if (microkernel_.whole_tile)
        whole_tiles_ = std::make_unique<WholeTiles>(kernel, c_, t_, *weights_);
      else
        packed_data_ = microkernel_.packing->pack_data(kernel, c_, t_, *weights_);
      kernel.note_arithmetic(microkernel_.packing->dtype);
    } else if (c_.data.base.dtype != c_.sum_type) {
      kernel.note_arithmetic(c_.data.base.dtype);
    }
    if (c_.taps.empty())
      batch_axes_ = merge_axes(
          c_.shape, axis_range(0, c_.batch_rank),
          joined(output_.epilogue().views(), std::vector{c_.data.view, c_.weights.view}));
    prefetches_ = !is_stage_ &&
                  !provably_at_most(c_.weights.k() * c_.weights.columns(), min_prefetched_weights);
    partial_sums_ =
        kernel.add_scratch((has_kc_blocks() ? t_.block_rows : Dim(t_.tile.mr)) * nr_, c_.sum_type);
  }

  Dim work_items() const { return matrices() * t_.row_blocks * t_.panels; }
  Dim cycles() const {
    // GEMV is memory-bound, so count at least MR rows.
    Dim rows = Dim::max(t_.rows, t_.tile.mr);
    return matrices() * rows * t_.panels * t_.tile.vectors *
           (c_.total_k() + output_.epilogue().cost()) / 2;
  }

  const Dim &panels() const { return t_.panels; }

  /// Must come before any work item. Each block of rows has `block_items` work items.
  RowBlocks choose_row_blocks(const Dim &block_items) {
    RowSplit split = t_.row_split(c_, !is_packed_ahead_ || weights_->expands);
    split.panels = block_items;
    bool splits = split.is_useful(matrices(), c_.total_k() * t_.tile.vectors / 2);
    return {t_.rows, t_.tile_rows,
            splits ? kernel_.allow_row_split(split) : code_.size(t_.row_blocks)};
  }
  void set_row_blocks(const RowBlocks &blocks) { blocks_ = blocks; }

  /// The packed panel of work item `number`. Past the last item, the address is not meaningful.
  Pointer weights_of(const Value &number) const {
    if (!is_packed_ahead_) return weights_->panels;
    return panel_at(panel_of(number));
  }

  void run_work_item(const Value &number, const Pointer &upcoming) {
    auto [rest, panel] = split_index(number, t_.panels);
    auto [matrix, block] = blocks_.value().locate(rest);
    Value group = c_.groups > 1 ? matrix : code_.size(0);
    Position batch = Position::of(matrix, batch_axes_);
    WorkItem item{.data = c_.data.base + group * code_.size(c_.k * c_.k_stride),
                  .panel = weights_of(number),
                  .upcoming = upcoming,
                  .columns = {batch, panel * nr_, group * code_.size(c_.weights.columns())},
                  .panel_number = panel_of(number)};
    std::tie(item.first_row, item.rows) = blocks_.value().rows_of(block);
    item.matrix = c_.groups > 1 ? Position().at(0, group) : batch;
    if (!is_packed_ahead_) weights_->pack(item.matrix, panel, item.panel);
    if (microkernel_.packing && !c_.is_data_rounded)
      kernel_.unless_cached(rest, [&] { pack_data(item, code_.size(0), item.rows); });
    if (!microkernel_.gemv) return run_panel(item, tiles_of(item.rows));
    bool has_plain_rows = c_.taps.empty() && c_.k_stride == 1;
    code_.when(
        equal_to(code_.size(has_plain_rows ? t_.rows : 0), 1), [&] { run_gemv(item); },
        [&] { run_panel(item, tiles_of(item.rows)); });
  }

  void generate_by_rows(const Dim &finish_cycles, const RowRange &finish) {
    set_row_blocks(choose_row_blocks(1));
    kernel_.for_each_tile(t_.row_blocks, cycles() + finish_cycles, [&](const Value &block) {
      Value first_item = block * code_.size(t_.panels);
      code_.loop(first_item, first_item + code_.size(t_.panels), 1, [&](const Value &item) {
        run_work_item(item, weights_of(split_index(item + 1, t_.panels).second));
      });
      auto [first, count] = blocks_.value().rows_of(block);
      finish(first, first + count);
    });
  }

  /// A work item is the panels that make up one part of a `RoundedOutput`.
  void generate_rounded() {
    int64_t parts = rounded_output_->parts(), part_panels = rounded_output_->part_columns() / nr_;
    set_row_blocks(choose_row_blocks(parts));
    kernel_.for_each_tile(t_.row_blocks * parts, cycles(), [&](const Value &tile) {
      auto [block, part] = split_index(tile, parts);
      auto [first_row, rows] = blocks_.value().rows_of(block);
      Value first_item = block * code_.size(t_.panels);
      Value end = first_item + min((part + 1) * part_panels, code_.size(t_.panels));
      output_.epilogue().store_at(rounded_output_->base_for(first_row, part));
      code_.loop(first_item + part * part_panels, end, 1, [&](const Value &item) {
        Pointer next = weights_of(item + 1);
        run_work_item(item,
                      select(equal_to(item + 1, end), kernel_.weights_after(tile, next), next));
      });
      rounded_output_->round(first_row, rows, part);
    });
  }

  void run_stage(const StageRows &rows) {
    RowTiles tiles = tiles_of(rows.end - rows.first);
    if (!rows.part) return run_stage_tiles(rows, tiles, code_.size(0), rows.end - rows.first);
    const StagePart &part = *rows.part;
    tiles.first_tile = tiles.tile_at(part.first);
    tiles.end_tile =
        part.overlaps ? min(tiles.tile_at(part.end - 1) + 1, tiles.tiles) : tiles.tile_at(part.end);
    Value first = tiles.start_of(tiles.first_tile), end = tiles.start_of(tiles.end_tile);
    code_.when(first < end, [&] {
      if (part.prepare) part.prepare(first, end);
      run_stage_tiles(rows, tiles, first, end);
    });
  }

private:
  RowTiles tiles_of(const Value &rows) const {
    RowTiles tiles(rows, t_.block_counts, t_.tile.mr, whole_tiles_ != nullptr);
    if (!is_stage_ && !t_.weights_stay) tiles.expect_small_blocks();
    return tiles;
  }

  /// `tiles` cover the rows from `first` to `end`, which count from `rows.first`.
  void run_stage_tiles(const StageRows &rows, const RowTiles &tiles, const Value &first,
                       const Value &end) {
    auto packed = [&] { run_packed_stage(rows, tiles, first, end); };
    if (is_packed_ahead_ || !can_multiply_unpacked(c_, kernel_.target)) return packed();
    StageRows own{rows.outer, rows.first + first, rows.first + end, rows.block};
    code_.when(
        code_.size(t_.rows) <= max_small_m,
        [&] { multiply_unpacked(kernel_, c_, output_.epilogue(), own); }, packed);
  }

  void run_packed_stage(const StageRows &rows, const RowTiles &tiles, const Value &first,
                        const Value &end) {
    Value panels = code_.size(t_.panels);
    if (!is_packed_ahead_) {
      Value matrix = rows.outer.offset_in(code_, c_.weights.view);
      kernel_.unless_cached(matrix, [&] {
        code_.loop(0, panels, 1,
                   [&](const Value &panel) { weights_->pack(rows.outer, panel, panel_at(panel)); });
      });
    }
    auto item_at = [&](const Value &panel) {
      return WorkItem{c_.data.base, panel_at(panel),       panel_at(panel + 1),
                      rows.first,   rows.end - rows.first, {rows.outer, panel * nr_, code_.size(0)},
                      panel};
    };
    if (microkernel_.packing)
      pack_data(item_at(code_.size(0)), first - split_index(first, t_.tile.lanes).second, end);
    code_.loop(0, panels, 1, [&](const Value &panel) { run_panel(item_at(panel), tiles); });
  }

  using Row = DataRows::Row;

  struct WorkItem {
    Pointer data;
    /// This item's weights, and the weights to prefetch during its last KC block.
    Pointer panel, upcoming;
    Value first_row = {}, rows = {};
    PanelColumns columns;
    /// The panel's index among the panels of all matrices.
    Value panel_number;
    /// The position of this item's matrix in the stack of weights.
    Position matrix = {};
  };

  /// One register tile's work in one KC block.
  struct Tile {
    Value first_row, first_slice, is_last_kc;
    Pointer saved;
    Prefetch prefetch;
    int unroll = 1;
    /// If set, the K loop prefetches the source of the next panel, and this is the tile's `number`
    /// among the `tiles` that share the job.
    Value number = {}, tiles = {};
  };

  Dim matrices() const { return total_size(batch_axes_) * c_.groups; }
  bool has_kc_blocks() const { return t_.k_slices != t_.slices_per_kc; }

  Value panel_of(const Value &item) const {
    auto [rest, panel] = split_index(item, t_.panels);
    return blocks_.value().locate(rest).first * code_.size(t_.panels) + panel;
  }

  Pointer panel_at(const Value &number) const {
    return weights_->panels + number * code_.size(weights_->panel_size);
  }

  std::unique_ptr<PackedWeights> add_weights() {
    if (!is_packed_ahead_ && microkernel_.packing)
      return microkernel_.packing->reserve(kernel_, c_, t_);
    if (packs_integer_activations(kernel_.region.fusion_root()))
      return reserve_activation_panels(kernel_, c_, t_, is_stage_ ? t_.panels : 1);
    if (!is_packed_ahead_) return reserve_panels(kernel_, c_, t_, is_stage_ ? t_.panels : 1);
    std::unique_ptr<PackedWeights> weights = microkernel_.pack(kernel_, c_, t_);
    if (!is_stage_)
      kernel_.announce_weights(rounded_output_ ? rounded_output_->parts()
                                               : t_.panels.value() * c_.groups);
    return weights;
  }

  /// Packs the item's rows from `begin`, a multiple of a vector's lanes, to `end`.
  void pack_data(const WorkItem &item, const Value &begin, const Value &end) {
    code_.loop(begin, end, t_.tile.lanes, [&](const Value &first) {
      Value count = min(end - first, t_.tile.lanes);
      data_.with_contiguous_rows(item.data, item.columns.batch, item.first_row + first, count,
                                 [&](const DataRows::RowAddress &source) {
                                   if (whole_tiles_)
                                     return whole_tiles_->pack(first, count, source);
                                   packed_data_->pack(first, count, source);
                                 });
    });
  }

  void run_gemv(const WorkItem &item) {
    Pointer row = rows_from(item, code_.size(0), 1)[0].data;
    store_rows(partial_sums_, microkernel_.gemv(*weights_, item.panel, item.columns.first, row),
               t_.tile.vectors, nr_);
    output_.finish_from_memory(item.columns, code_.size(0), code_.size(1), partial_sums_);
  }

  /// The weights to prefetch during the KC block that ends before `end_slice`, and their size in
  /// bytes per k index.
  std::pair<Pointer, int64_t> next_weights(const WorkItem &item, const Value &end_slice,
                                           const Value &is_last_kc) const {
    if (!has_compressed_floats(kernel_.region.fusion_root()))
      return {select(is_last_kc, item.upcoming, item.panel + end_slice * (t_.slice_rows * nr_)),
              nr_ * dtype_size(c_.sum_type)};
    // A compressed panel is in the cache already, so each KC block fetches a part of the next one.
    int64_t bytes_per_k = ceil_divide(weights_->panel_size, c_.weights.k()).value();
    return {item.upcoming + (end_slice - t_.slices_per_kc) * (t_.slice_rows * bytes_per_k),
            bytes_per_k};
  }

  void run_panel(WorkItem item, const RowTiles &tiles) {
    item.panel = weights_->expand(item.panel, item.columns.first);
    auto run_with = [&](int vectors) {
      item.columns.vectors = vectors;
      if (std::optional<Pointer> sums = multiply_whole_panel(item))
        return output_.finish_from_memory(item.columns, item.first_row, item.rows, *sums);
      if (t_.streams == 0) return run_kc_blocks(item, tiles);
      code_.when(
          code_.size(t_.rows) <= t_.tile.mr, [&] { run_streamed(item, tiles); },
          [&] { run_kc_blocks(item, tiles); });
    };
    int narrow = t_.tile.narrow_vectors;
    if (narrow == 0) return run_with(t_.tile.vectors);
    code_.when(
        code_.size(c_.weights.columns()) - item.columns.first <= narrow * t_.tile.lanes,
        [&] { run_with(narrow); }, [&] { run_with(t_.tile.vectors); });
  }

  std::optional<Pointer> multiply_whole_panel(const WorkItem &item) const {
    if (!packed_data_) return {};
    PackedData::Panel panel{item.panel, prefetches_ ? item.upcoming : Pointer(), item.rows,
                            item.columns.vectors, nullptr};
    if (!is_stage_)
      panel.prefetch_results = [&](const Value &first, const Value &count) {
        output_.prefetch_before_k_loop(item.columns, item.first_row + first, count,
                                       code_.number(true, DType::boolean));
      };
    return packed_data_->multiply_panel(panel);
  }

  void run_streamed(const WorkItem &item, const RowTiles &tiles) {
    tiles.dispatch_mr(item.rows, [&](int mr) {
      if (packed_data_) {
        Tile tile{item.first_row, code_.size(0), {}, partial_sums_, {}};
        Values sums = add_rounded_slices(item, tile, mr, t_.k_slices.value(), t_.streams);
        return store_rows(partial_sums_, sums, item.columns.vectors, nr_);
      }
      TileOperands operands{microkernel_, {}, c_.k_stride, item.panel, nr_};
      std::vector<Row> rows = rows_from(item, item.first_row, mr);
      for (const Row &row : rows) operands.rows.push_back(row.data);
      Values sums =
          accumulate_tile_streamed(initial_sums(item, mr), operands, c_.k.value(), t_.streams);
      if (weights_->has_corrections)
        sums = code_.loop(0, code_.size(t_.k_slices), 1, sums,
                          [&](const Value &k_slice, const Values &carried) {
                            return weights_->add_corrections(carried, item.panel_number, k_slice,
                                                             data_.slice_starts(k_slice, rows));
                          });
      store_rows(partial_sums_, sums, item.columns.vectors, nr_);
    });
    output_.finish_from_memory(item.columns, item.first_row, item.rows, partial_sums_);
  }

  void run_kc_blocks(const WorkItem &item, const RowTiles &tiles) {
    int64_t kc = t_.slice_rows * t_.slices_per_kc;
    code_.loop(0, code_.size(t_.k_slices), t_.slices_per_kc, [&](const Value &first_slice) {
      Value end_slice = first_slice + t_.slices_per_kc;
      Value is_last_kc = equal_to(end_slice, code_.size(t_.k_slices));
      std::pair<Pointer, int64_t> upcoming = next_weights(item, end_slice, is_last_kc);
      tiles.for_each([&](const RowTiles::Tile &rows) {
        Tile tile{item.first_row + rows.first_row,
                  first_slice,
                  is_last_kc,
                  has_kc_blocks() ? partial_sums_ + rows.first_row * nr_ : partial_sums_,
                  {}};
        if (prefetches_ && !is_packed_ahead_) prefetch_source(item, tile, rows.number, tiles.tiles);
        if (prefetches_ && is_packed_ahead_)
          tile.prefetch =
              Prefetch::share(upcoming.first, upcoming.second, code_.size(kc), rows.number, tiles);
        if (whole_tiles_) return run_whole_tile(item, tile, rows.mr);
        run_tile(item, tile, tiles, rows.mr);
      });
    });
  }

  Value next_panel(const WorkItem &item) const {
    return split_index(split_index(item.columns.first, nr_).first + 1, t_.panels).second;
  }

  /// Gives a tile its share of prefetching the weights that the next work item will pack. A burst
  /// stalls the core, so where the K loop has room, it takes one cache line in each iteration.
  void prefetch_source(const WorkItem &item, Tile &tile, const Value &number, const Value &tiles) {
    if (kernel_.target.prefetches_rows && microkernel_.kr == 1 && !microkernel_.packing &&
        t_.inner_taps == 1) {
      tile.number = number;
      tile.tiles = tiles;
      return;
    }
    code_.when(tile.is_last_kc, [&] {
      prefetch_panel(kernel_, c_.weights, item.matrix, next_panel(item), nr_, number, tiles);
    });
  }

  void run_whole_tile(const WorkItem &item, const Tile &tile, const Value &mr) {
    if (!is_stage_)
      output_.prefetch_before_k_loop(item.columns, tile.first_row, t_.tile.mr, tile.is_last_kc);
    Pointer sums =
        whole_tiles_->add_kc_block({item.panel, item.panel_number, tile.first_row - item.first_row,
                                    mr, tile.first_slice, tile.prefetch});
    code_.when(tile.is_last_kc,
               [&] { output_.finish_from_memory(item.columns, tile.first_row, mr, sums); });
  }

  void run_tile(const WorkItem &item, Tile tile, const RowTiles &tiles, const Value &mr) {
    Value from_registers = output_.can_finish_from_registers(item.columns, tiles, mr);
    tiles.dispatch_heights(mr, [&](const TileHeights &heights) {
      // With a symbolic M, tiles of fewer than MR rows are rare, so they get compact code.
      bool is_common = tiles.is_known() || heights.values[0] == t_.tile.mr;
      tile.unroll = is_common ? k_unroll : 1;
      if (is_common && !is_stage_)
        output_.prefetch_before_k_loop(item.columns, tile.first_row, mr, tile.is_last_kc);
      Values sums = heights.sums([&](int rows) { return add_kc_block(item, tile, rows); });
      auto save = [&] {
        heights.for_rows(sums, [&](int row, const Values &part) {
          store_rows(tile.saved + row * nr_, part, item.columns.vectors, nr_);
        });
      };
      auto finish = [&] {
        heights.for_rows(sums, [&](int row, const Values &part) {
          output_.finish_from_registers(item.columns, tile.first_row + row, part);
        });
      };
      if (!is_common) return save();
      code_.when(tile.is_last_kc & from_registers, finish, save);
    });
    code_.when(tile.is_last_kc & equal_to(from_registers, false),
               [&] { output_.finish_from_memory(item.columns, tile.first_row, mr, tile.saved); });
  }

  Values initial_sums(const WorkItem &item, int mr) const {
    Values row = weights_->initial_sums(item.panel_number, item.columns.vectors);
    Values sums;
    for (int i = 0; i < mr; ++i) sums = joined(sums, row);
    return sums;
  }

  std::vector<Row> rows_from(const WorkItem &item, const Value &first_row, int mr) const {
    return data_.locate(item.data, item.columns.batch, first_row, mr);
  }

  Values saved_sums(const WorkItem &item, const Tile &tile, int mr) const {
    Values sums;
    for (int i = 0; i < mr; ++i)
      sums = joined(sums, load_vectors(tile.saved + i * nr_, item.columns.vectors, t_.tile.lanes));
    return sums;
  }

  /// The products of each slice take all the registers, so their sum is kept in memory.
  Values add_rounded_slices(const WorkItem &item, const Tile &tile, int mr, int64_t count,
                            int64_t streams) {
    auto add_slice = [&](const Value &number) {
      Value slice = tile.first_slice + number;
      TileOperands operands{microkernel_,
                            {},
                            0,
                            item.panel + slice * (t_.slice_rows * nr_),
                            nr_,
                            tile.prefetch.after(number * t_.slice_rows)};
      if (!is_stage_ && tile.unroll > 1)
        operands.on_iteration = [&](const Value &iteration) {
          output_.prefetch_in_k_loop(item.columns, tile.first_row, mr, iteration);
        };
      Value first_row = c_.is_data_rounded ? tile.first_row : tile.first_row - item.first_row;
      Values products = packed_data_->multiply(
          {slice, first_row, mr, item.columns.vectors, tile.unroll, streams}, operands);
      return code_.branch(
          equal_to(slice, 0), [&] { return products; },
          [&] {
            Values sums = saved_sums(item, tile, mr);
            std::ranges::transform(sums, products, sums.begin(), std::plus());
            return sums;
          });
    };
    if (count == 1) return add_slice(code_.size(0));
    code_.loop(0, count, 1, [&](const Value &number) {
      store_rows(tile.saved, add_slice(number), item.columns.vectors, nr_);
    });
    return saved_sums(item, tile, mr);
  }

  Values add_kc_block(const WorkItem &item, const Tile &tile, int mr) {
    if (microkernel_.frees_registers()) code_.free_vector_registers();
    if (packed_data_) return add_rounded_slices(item, tile, mr, t_.slices_per_kc, 0);
    std::vector<Row> rows = rows_from(item, tile.first_row, mr);
    Values sums = code_.branch(
        equal_to(tile.first_slice, 0), [&] { return initial_sums(item, mr); },
        [&] { return saved_sums(item, tile, mr); });
    return code_.loop(0, t_.slices_per_kc, 1, sums,
                      [&](const Value &number, const Values &carried) {
                        return add_k_slice(item, tile, number, rows, carried);
                      });
  }

  Values add_k_slice(const WorkItem &item, const Tile &tile, const Value &number,
                     const std::vector<Row> &rows, const Values &sums) {
    Value k_slice = tile.first_slice + number;
    std::vector<Pointer> starts = data_.slice_starts(k_slice, rows);
    Value k_count = code_.size(t_.slice_k);
    if (!c_.k.is_constant()) k_count = min(k_count, code_.size(c_.k) - k_slice * k_count);
    return code_.loop(0, t_.inner_taps, 1, sums, [&](const Value &tap, const Values &carried) {
      Value first_k = tap * t_.slice_k;
      TileOperands operands{microkernel_, starts,
                            c_.k_stride,  item.panel + (k_slice * t_.slice_rows + first_k) * nr_,
                            nr_,          tile.prefetch.after(number * t_.slice_rows + first_k)};
      if (t_.inner_taps > 1)
        for (Pointer &row : operands.rows) row = row + tap * code_.size(c_.taps.back().step);
      if (!is_stage_ && t_.inner_taps == 1 && tile.unroll > 1)
        operands.on_iteration = [&](const Value &iteration) {
          data_.prefetch_next(starts, iteration, max_k_unroll(carried.size()));
          output_.prefetch_in_k_loop(item.columns, tile.first_row, std::ssize(rows), iteration);
          if (!tile.number) return;
          Value line =
              (k_slice * tile.tiles + tile.number) * (t_.slice_k / tile.unroll) + iteration;
          prefetch_panel(kernel_, c_.weights, item.matrix, next_panel(item), nr_, line, {});
        };
      Values added = accumulate_tile(carried, operands, k_count, tile.unroll);
      return weights_->add_corrections(added, item.panel_number, k_slice, starts);
    });
  }

  Kernel &kernel_;
  Code &code_;
  bool is_stage_;
  Contraction c_;
  const Microkernel &microkernel_;
  bool is_packed_ahead_;
  Tiling t_;
  int64_t nr_;
  std::unique_ptr<RoundedOutput> rounded_output_;
  TileOutput output_;
  std::unique_ptr<PackedWeights> weights_;
  DataRows data_;
  /// If the micro-kernel packs the data, one of these two is set.
  std::unique_ptr<PackedData> packed_data_;
  std::unique_ptr<WholeTiles> whole_tiles_;
  /// Empty for a stage.
  std::optional<RowBlocks> blocks_;
  MergedAxes batch_axes_;
  bool prefetches_;
  Pointer partial_sums_;
};

} // namespace

void generate_contractions(std::span<Kernel> stages) {
  if (stages[0].rounded_tensors().reader_of(stages[0].region.stitched))
    return ContractionGenerator(stages[0]).generate_rounded();
  // Consecutive work items alternate between the stages, so that a thread computes the same columns
  // of each.
  std::deque<ContractionGenerator> generators(stages.begin(), stages.end());
  int64_t count = std::ssize(generators);
  Dim cycles = 0;
  for (const ContractionGenerator &generator : generators) cycles = cycles + generator.cycles();
  RowBlocks row_blocks = generators[0].choose_row_blocks(generators[0].panels() * count);
  for (ContractionGenerator &generator : generators) generator.set_row_blocks(row_blocks);
  Kernel &kernel = stages.front();
  kernel.for_each_tile(generators[0].work_items() * count, cycles, [&](const Value &tile) {
    auto [item, stage] = split_index(tile, count);
    std::vector<Pointer> upcoming(count);
    for (int64_t i = 0; i < count; ++i)
      upcoming[i] = kernel.weights_after(
          tile, generators[(i + 1) % count].weights_of(item + (i + 1) / count));
    switch_on(stage, count, [&](int64_t i) { generators[i].run_work_item(item, upcoming[i]); });
  });
}

void generate_contraction_by_rows(Kernel &kernel, const Dim &finish_cycles,
                                  const RowRange &finish) {
  ContractionGenerator(kernel).generate_by_rows(finish_cycles, finish);
}

void emit_contraction(Kernel &stage, const StageRows &rows) {
  ContractionGenerator(stage, rows.block).run_stage(rows);
}

} // namespace sartor::codegen::cpu
