// The loop nest around the GEMM micro-kernel. The data is not packed: it is read in place, through
// one address for each tile row and tap. A tap in the padding points to a buffer of zeros, so image
// borders and tiles that span several image rows need no special code.
#include "backend/cpu/gemm/contraction.h"

#include "backend/cpu/gemm/compressed_weights.h"
#include "backend/cpu/gemm/integer_weights.h"
#include "backend/cpu/gemm/small_m.h"
#include "backend/cpu/gemm/tiling.h"
#include "support/integer.h"
#include "support/platform/memory.h"
#include "support/shape/polynomial.h"

#include <bit>
#include <deque>

namespace sartor::codegen::cpu {
namespace {

// A costlier epilogue runs in a loop over the tile in memory: in registers, its constants would
// spill the accumulators, and its code would be repeated for each accumulator.
constexpr int max_register_epilogue_cost = 10;
constexpr int64_t min_prefetched_weights = 16384;
constexpr int64_t max_short_k = 128;

class ContractionGenerator {
public:
  /// A stage of a fusion group gets `stage_block` rows at a time, and computes all their columns.
  ContractionGenerator(Kernel &kernel, const std::optional<Dim> &stage_block = {})
      : kernel_(kernel), code_(kernel.code), c_(contraction_of(kernel, stage_block.has_value())),
        dtype_(c_.sum_type), is_packed_ahead_(can_pack_ahead(kernel.region, c_.weights)),
        t_(c_, kernel.target, is_packed_ahead_), nr_(t_.tile.nr()), epilogue_(kernel),
        column_axis_(std::ssize(c_.shape) - 1) {
    if (stage_block) t_.block_rows = *stage_block, t_.streams = 0;
    is_stage_ = stage_block.has_value();
    lay_out_rows();
    add_weights();
    prefetches_ = !is_stage_ &&
                  !provably_at_most(c_.weights.k() * c_.weights.columns(), min_prefetched_weights);
    partial_sums_ =
        kernel.add_scratch((has_kc_blocks() ? t_.block_rows : Dim(t_.tile.mr)) * nr_, dtype_);
    if (!padded_.empty())
      zeros_ = integers_ ? integers_->add_padding()
                         : kernel.add_constant({(c_.k * dtype_size(dtype_)).value()}, dtype_);
  }

  Dim work_items() const { return matrices() * t_.row_blocks * t_.panels; }
  Dim cycles() const {
    // GEMV is memory-bound, so count at least MR rows.
    Dim rows = Dim::max(t_.rows, t_.tile.mr);
    return matrices() * rows * t_.panels * t_.tile.vectors * (c_.total_k() + epilogue_.cost()) / 2;
  }

  /// The packed panel of work item `number`. Past the last item, the address is not meaningful.
  Pointer weights_of(const Value &number) const {
    if (!is_packed_ahead_) return weights_;
    return weights_ + panel_of(number) * code_.size(panel_size_);
  }

  void run_work_item(const Value &number, const Pointer &upcoming) {
    auto [rest, panel] = split_index(number, t_.panels);
    auto [matrix, block] = split_index(rest, t_.row_blocks);
    Value group = c_.groups > 1 ? matrix : code_.size(0);
    WorkItem item{.batch = Position::of(matrix, batch_axes_),
                  .data = c_.data.base + group * code_.size(c_.k * c_.k_stride),
                  .panel = weights_of(number),
                  .upcoming = upcoming,
                  .first_row = block * code_.size(t_.block_rows),
                  .first_column = panel * nr_,
                  .group_column = group * code_.size(c_.weights.columns()),
                  .panel_number = panel_of(number)};
    item.rows = min(code_.size(t_.block_rows), code_.size(t_.rows) - item.first_row);
    if (t_.row_blocks == 1) item.first_row = code_.size(0), item.rows = code_.size(t_.rows);
    item.matrix = c_.groups > 1 ? Position().at(0, group) : item.batch;
    if (!is_packed_ahead_) pack_panel(kernel_, c_.weights, item.matrix, panel, nr_, weights_);
    compressed_ ? run_compressed(item) : run_panel(item);
  }

  void generate_by_rows(const Dim &finish_cycles, const RowRange &finish) {
    kernel_.for_each_tile(t_.row_blocks, cycles() + finish_cycles, [&](const Value &block) {
      Value first_item = block * code_.size(t_.panels);
      code_.loop(first_item, first_item + code_.size(t_.panels), 1, [&](const Value &item) {
        run_work_item(item, weights_of(split_index(item + 1, t_.panels).second));
      });
      Value first = block * code_.size(t_.block_rows);
      finish(first, min(first + code_.size(t_.block_rows), code_.size(t_.rows)));
    });
  }

  void run_stage(const StageRows &rows) {
    if (is_packed_ahead_ || !can_multiply_unpacked(c_, kernel_.target))
      return run_packed_stage(rows);
    code_.when(
        code_.size(t_.rows) <= max_small_m,
        [&] { multiply_unpacked(kernel_, c_, epilogue_, rows); }, [&] { run_packed_stage(rows); });
  }

private:
  void run_packed_stage(const StageRows &rows) {
    auto panel_at = [&](const Value &panel) { return weights_ + panel * code_.size(panel_size_); };
    Value panels = code_.size(t_.panels);
    if (!is_packed_ahead_) {
      Value matrix = rows.outer.offset_in(code_, c_.weights.view);
      code_.when(equal_to(equal_to(kernel_.exchange_memo(matrix), matrix), false), [&] {
        code_.loop(0, panels, 1, [&](const Value &panel) {
          pack_panel(kernel_, c_.weights, rows.outer, panel, nr_, panel_at(panel));
        });
      });
    }
    code_.loop(0, panels, 1, [&](const Value &panel) {
      run_panel({rows.outer, c_.data.base, panel_at(panel), panel_at(panel + 1), rows.first,
                 rows.end - rows.first, panel * nr_, code_.size(0), panel});
    });
  }

  struct PaddedAxis {
    const TapAxis *tap;
    /// A view whose offset at a row is the input coordinate of that row's first tap.
    StridedView coordinate;
  };

  struct WorkItem {
    Position batch;
    Pointer data;
    /// This item's weights, and the weights to prefetch during its last KC block.
    Pointer panel, upcoming;
    Value first_row, rows = {};
    /// The first column within the group, and the group's first column in the result.
    Value first_column, group_column;
    /// The panel's index among the panels of all matrices.
    Value panel_number;
    int vectors = 0;
    /// The position of this item's matrix in the stack of weights.
    Position matrix = {};
  };

  /// One register tile's work in one KC block.
  struct Tile {
    Value first_row, first_slice, is_last_kc;
    Pointer saved;
    Prefetch prefetch;
    int unroll = 1;
  };

  struct Row {
    Pointer data;
    Values coordinates;
  };

  Dim matrices() const { return total_size(batch_axes_) * c_.groups; }
  bool has_kc_blocks() const { return t_.k_slices != t_.slices_per_kc; }
  int64_t slice_length() const { return t_.slice_k * t_.inner_taps; }

  Value panel_of(const Value &item) const {
    auto [rest, panel] = split_index(item, t_.panels);
    return split_index(rest, t_.row_blocks).first * code_.size(t_.panels) + panel;
  }

  void add_weights() {
    panel_size_ = c_.total_k() * nr_;
    if (!is_packed_ahead_) {
      panel_size_ = round_up(c_.weights.k(), t_.tile.lanes) * nr_;
      weights_ = kernel_.add_scratch(panel_size_ * (is_stage_ ? t_.panels : 1), dtype_);
      return;
    }
    if (has_compressed_floats(c_.weights.tensor)) {
      weights_ = compressed_.emplace(kernel_, c_, t_.tile).add_panels();
      expanded_ = kernel_.add_scratch(panel_size_, dtype_);
      panel_size_ = compressed_->format().panel_bytes();
    } else {
      weights_ = c_.kr > 1 ? integers_.emplace(kernel_, c_, t_).add_panels()
                           : pack_constant(kernel_, c_.weights, nr_);
    }
    if (!is_stage_) kernel_.announce_weights(t_.panels.value() * c_.groups);
  }

  void run_compressed(const WorkItem &item) {
    auto run_gemv = [&] {
      Pointer row = rows_from(item, code_.size(0), 1)[0].data;
      store_rows(partial_sums_, compressed_->gemv(item.panel, item.first_column, row),
                 t_.tile.vectors, nr_);
      finish_from_memory(item, code_.size(0), code_.size(1), partial_sums_);
    };
    auto run_expanded = [&] {
      compressed_->expand(item.panel, item.first_column, expanded_);
      WorkItem expanded = item;
      expanded.panel = expanded_;
      run_panel(expanded);
    };
    bool has_plain_rows = c_.taps.empty() && c_.k_stride == 1;
    code_.when(equal_to(code_.size(has_plain_rows ? t_.rows : 0), 1), run_gemv, run_expanded);
  }

  /// The weights to prefetch during the KC block that ends before `end_slice`, and their size in
  /// bytes per k index.
  std::pair<Pointer, int64_t> next_weights(const WorkItem &item, const Value &end_slice,
                                           const Value &is_last_kc) const {
    if (!compressed_)
      return {select(is_last_kc, item.upcoming, item.panel + end_slice * (slice_length() * nr_)),
              nr_ * dtype_size(dtype_)};
    int64_t bytes_per_k = ceil_divide(panel_size_, c_.total_k()).value();
    return {item.upcoming + (end_slice - t_.slices_per_kc) * (slice_length() * bytes_per_k),
            bytes_per_k};
  }

  void lay_out_rows() {
    Ints row_axes = axis_range(c_.batch_rank, column_axis_);
    std::vector<StridedView> data_views{c_.data.view};
    for (const TapAxis &tap : c_.taps) {
      if (!tap.window.is_padded()) continue;
      StridedView coordinate{c_.shape, Shape(c_.shape.size(), 0), 0 - tap.window.before};
      coordinate.strides[tap.axis] = tap.window.stride;
      padded_.push_back({&tap, coordinate});
      data_views.push_back(coordinate);
    }
    data_rows_ = merge_axes(c_.shape, row_axes, data_views);
    result_rows_ = merge_axes(c_.shape, row_axes, epilogue_.views());
    if (!c_.taps.empty()) return;
    batch_axes_ = merge_axes(c_.shape, axis_range(0, c_.batch_rank),
                             joined(epilogue_.views(), std::vector{c_.data.view, c_.weights.view}));
  }

  void run_panel(WorkItem item) {
    auto run_with = [&](int vectors) {
      item.vectors = vectors;
      RowTiles tiles(item.rows, block_sizes(t_.rows, t_.block_rows), t_.tile.mr);
      if (t_.streams == 0) return run_kc_blocks(item, tiles);
      code_.when(
          code_.size(t_.rows) <= t_.tile.mr, [&] { run_streamed(item, tiles); },
          [&] { run_kc_blocks(item, tiles); });
    };
    int narrow = t_.tile.narrow_vectors;
    if (narrow == 0) return run_with(t_.tile.vectors);
    code_.when(
        code_.size(c_.weights.columns()) - item.first_column <= narrow * t_.tile.lanes,
        [&] { run_with(narrow); }, [&] { run_with(t_.tile.vectors); });
  }

  void run_streamed(const WorkItem &item, const RowTiles &tiles) {
    tiles.dispatch_mr(item.rows, [&](int mr) {
      TileOperands operands{{}, c_.k_stride, item.panel, nr_};
      std::vector<Row> rows = rows_from(item, item.first_row, mr);
      for (const Row &row : rows) operands.rows.push_back(row.data);
      Values sums =
          accumulate_tile_streamed(initial_sums(item, mr), operands, c_.k.value(), t_.streams);
      if (integers_)
        sums = code_.loop(0, code_.size(t_.k_slices), 1, sums,
                          [&](const Value &k_slice, const Values &carried) {
                            return integers_->add_left_out(carried, item.panel_number, k_slice,
                                                           slice_starts(k_slice, rows));
                          });
      store_rows(partial_sums_, sums, item.vectors, nr_);
    });
    finish_from_memory(item, item.first_row, item.rows, partial_sums_);
  }

  void run_kc_blocks(const WorkItem &item, const RowTiles &tiles) {
    int64_t kc = slice_length() * t_.slices_per_kc;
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
        if (prefetches_ && !is_packed_ahead_)
          code_.when(is_last_kc, [&] {
            Value next = split_index(item.first_column, nr_).first + 1;
            prefetch_panel(kernel_, c_.weights, item.matrix, split_index(next, t_.panels).second,
                           nr_, rows.number, tiles.tiles);
          });
        if (prefetches_ && is_packed_ahead_)
          tile.prefetch =
              Prefetch::share(upcoming.first, upcoming.second, code_.size(kc), rows.number, tiles);
        run_tile(item, tile, tiles, rows.mr);
      });
    });
  }

  void run_tile(const WorkItem &item, Tile tile, const RowTiles &tiles, const Value &mr) {
    // The columns that an epilogue on the registers would store: the full tile width, or the exact
    // remainder if this is statically known to be the last panel.
    const Dim &columns = c_.weights.columns();
    bool is_narrow = item.vectors != t_.tile.vectors;
    bool is_last_panel = columns.is_constant() && (t_.panels == 1 || is_narrow);
    int64_t live_columns =
        is_last_panel ? (columns.value() - 1) % nr_ + 1 : int64_t{item.vectors} * t_.tile.lanes;
    Value from_registers = item.first_column + live_columns <= code_.size(columns);
    if (is_last_panel || columns % nr_ == 0 ||
        (columns.is_constant() && t_.tile.narrow_vectors > 0))
      from_registers = code_.number(true, DType::boolean);
    if (epilogue_.cost() > max_register_epilogue_cost)
      from_registers = code_.number(false, DType::boolean);
    else if (!tiles.is_known())
      from_registers = from_registers & equal_to(mr, t_.tile.mr);

    tiles.dispatch_mr(mr, [&](int rows) {
      // With a symbolic M, tiles of fewer than MR rows are rare, so they get compact code.
      bool is_common = tiles.is_known() || rows == t_.tile.mr;
      tile.unroll = is_common ? k_unroll : 1;
      if (is_common && !is_stage_ && !has_short_k())
        code_.when(tile.is_last_kc, [&] {
          code_.loop(0, rows, 1, [&](const Value &row) {
            for (const Access &access : row_accesses()) prefetch_row(access, item, tile, row);
          });
        });
      Values sums = add_kc_block(item, tile, rows);
      auto save = [&] { store_rows(tile.saved, sums, item.vectors, nr_); };
      if (!is_common) return save();
      code_.when(
          tile.is_last_kc & from_registers,
          [&] { finish_from_registers(item, tile.first_row, sums, live_columns); }, save);
    });
    code_.when(tile.is_last_kc & equal_to(from_registers, false),
               [&] { finish_from_memory(item, tile.first_row, mr, tile.saved); });
  }

  Values initial_sums(const WorkItem &item, int mr) const {
    Values row = integers_ ? integers_->initial_sums(item.panel_number, item.vectors)
                           : Values(item.vectors, code_.number(0, dtype_, t_.tile.lanes));
    Values sums;
    for (int i = 0; i < mr; ++i) sums = joined(sums, row);
    return sums;
  }

  std::vector<Row> rows_from(const WorkItem &item, const Value &first_row, int mr) const {
    std::vector<Row> rows;
    for (int i = 0; i < mr; ++i) {
      Position position = item.batch + Position::of(first_row + i, data_rows_);
      Row &row = rows.emplace_back(Row{item.data + position.offset_in(code_, c_.data.view), {}});
      for (const PaddedAxis &axis : padded_)
        row.coordinates.push_back(position.offset_in(code_, axis.coordinate));
    }
    return rows;
  }

  Values add_kc_block(const WorkItem &item, const Tile &tile, int mr) {
    if (integers_ || compressed_) code_.free_vector_registers();
    std::vector<Row> rows = rows_from(item, tile.first_row, mr);
    auto saved = [&] {
      Values sums;
      for (int i = 0; i < mr; ++i)
        sums = joined(sums, load_vectors(tile.saved + i * nr_, item.vectors, t_.tile.lanes));
      return sums;
    };
    Values sums =
        code_.branch(equal_to(tile.first_slice, 0), [&] { return initial_sums(item, mr); }, saved);
    return code_.loop(0, t_.slices_per_kc, 1, sums,
                      [&](const Value &number, const Values &carried) {
                        return add_k_slice(item, tile, number, rows, carried);
                      });
  }

  /// The address of each row's data for one K slice.
  std::vector<Pointer> slice_starts(const Value &k_slice, const std::vector<Row> &rows) {
    auto [tap_number, part] = split_index(k_slice, t_.slices_per_tap);
    Value offset = part * code_.size(c_.k_stride * t_.slice_k);
    Values tap_indices(c_.shape.size());
    for (const TapAxis &tap : c_.taps | std::views::reverse) {
      if (&tap == &c_.taps.back() && t_.inner_taps > 1) continue;
      std::tie(tap_number, tap_indices[tap.axis]) = split_index(tap_number, tap.window.kernel);
      offset = offset + tap_indices[tap.axis] * code_.size(tap.step);
    }
    std::vector<Pointer> starts;
    for (const Row &row : rows) {
      Pointer start = row.data + offset;
      for (size_t i = 0; i < padded_.size(); ++i) {
        const TapAxis &tap = *padded_[i].tap;
        Value coordinate = row.coordinates[i] + tap_indices[tap.axis] * tap.window.dilation;
        start = select(is_within(coordinate, code_.size(tap.window.input)), start, zeros_);
      }
      starts.push_back(to_static(c_.data.view.strides) ? start : opaque(start));
    }
    return starts;
  }

  Values add_k_slice(const WorkItem &item, const Tile &tile, const Value &number,
                     const std::vector<Row> &rows, const Values &sums) {
    Value k_slice = tile.first_slice + number;
    std::vector<Pointer> starts = slice_starts(k_slice, rows);
    Value k_count = code_.size(t_.slice_k);
    if (!c_.k.is_constant()) k_count = min(k_count, code_.size(c_.k) - k_slice * k_count);
    return code_.loop(0, t_.inner_taps, 1, sums, [&](const Value &tap, const Values &carried) {
      Value first_k = tap * t_.slice_k;
      TileOperands operands{starts, c_.k_stride,
                            item.panel + (k_slice * slice_length() + first_k) * nr_, nr_,
                            tile.prefetch.after(number * slice_length() + first_k)};
      if (t_.inner_taps > 1)
        for (Pointer &row : operands.rows) row = row + tap * code_.size(c_.taps.back().step);
      if (!is_stage_ && t_.inner_taps == 1 && tile.unroll > 1)
        operands.on_iteration = [&](const Value &iteration) {
          prefetch_next_rows(starts, iteration);
          prefetch_results(item, tile, std::ssize(rows), iteration);
        };
      Values added = accumulate_tile(carried, operands, k_count, tile.unroll);
      return integers_ ? integers_->add_left_out(added, item.panel_number, k_slice, starts) : added;
    });
  }

  /// Prefetches the next tile's data, which another core may have written. Two cache lines per
  /// iteration keep up with eight rows.
  void prefetch_next_rows(const std::vector<Pointer> &starts, const Value &iteration) const {
    if (!kernel_.target.prefetches_rows || data_rows_.size() != 1 || c_.k_stride != 1 ||
        provably_at_most(t_.rows, t_.tile.mr))
      return;
    Value stride = code_.size(c_.data.view.strides[data_rows_[0].axis]);
    Pointer line =
        starts.back() + ((iteration & 3) * 2 + 1) * stride + (iteration >> 2) * (4 * k_unroll);
    line.prefetch();
    (line + stride).prefetch();
  }

  /// With a long K, a tile prefetches all its output lines before the K loop. With a short K that
  /// burst would be noticeable, so the prefetches are spread over the loop.
  bool has_short_k() const { return provably_at_most(c_.total_k(), max_short_k); }

  /// The epilogue's accesses that touch different cache lines for each row: the result and any
  /// residual.
  std::vector<Access> row_accesses() const {
    std::vector<Access> accesses = epilogue_.accesses();
    std::erase_if(accesses, [&](const Access &access) {
      const Shape &strides = access.view.strides;
      return result_rows_.empty() || strides.back() != 1 || strides[result_rows_.back().axis] == 0;
    });
    return accesses;
  }

  void prefetch_row(const Access &access, const WorkItem &item, const Tile &tile,
                    const Value &row) const {
    Position position = result_position(item, tile.first_row + row, item.first_column);
    Pointer first = access.base + position.offset_in(code_, access.view);
    for (int64_t column = 0; column < int64_t{item.vectors} * t_.tile.lanes;
         column += cache_line_bytes / dtype_size(first.dtype))
      (first + column).prefetch();
  }

  void prefetch_results(const WorkItem &item, const Tile &tile, int64_t mr, Value iteration) const {
    if (!has_short_k() ||
        provably_at_most(element_count(c_.shape) * dtype_size(dtype_), kernel_.target.cache_bytes))
      return;
    for (const Access &access : row_accesses()) {
      code_.when(is_within(iteration, code_.size(mr)),
                 [&] { prefetch_row(access, item, tile, iteration); });
      iteration = iteration - mr;
    }
  }

  Position result_position(const WorkItem &item, const Value &row, const Value &column) const {
    return (item.batch + Position::of(row, result_rows_))
        .at(column_axis_, item.group_column + column);
  }

  void finish_from_registers(const WorkItem &item, const Value &first_row, const Values &sums,
                             int64_t live_columns) {
    int lanes = t_.tile.lanes;
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      int64_t column = i % item.vectors * lanes;
      if (column >= live_columns) continue;
      Value mask = live_columns - column < lanes
                       ? code_.first_lanes(code_.size(live_columns - column), lanes)
                       : Value();
      epilogue_.emit(
          result_position(item, first_row + i / item.vectors, item.first_column + column),
          {column_axis_, lanes, mask}, sums[i]);
    }
  }

  void finish_from_memory(const WorkItem &item, const Value &first_row, const Value &mr,
                          const Pointer &saved) {
    Value end_column = min(item.first_column + nr_, code_.size(c_.weights.columns()));
    Span span{{c_.weights.columns(), column_axis_}, item.first_column, end_column};
    code_.loop(0, mr, 1, [&](const Value &row) {
      Pointer saved_row = saved + (row * nr_ - item.first_column);
      for_each_vector(span, finishing_lanes(), [&](const Value &column, const Lanes &lanes) {
        epilogue_.emit(result_position(item, first_row + row, column), lanes,
                       (saved_row + column).load(lanes.width));
      });
    });
  }

  /// A costly epilogue is one long dependency chain. Given a tile's whole row as one wide vector,
  /// LLVM interleaves the chains of the separate registers.
  int finishing_lanes() const {
    bool takes_rows = epilogue_.cost() > max_register_epilogue_cost &&
                      std::has_single_bit(static_cast<uint64_t>(nr_)) &&
                      c_.weights.columns() % nr_ == 0 && epilogue_.is_plain_along(column_axis_);
    return takes_rows ? static_cast<int>(nr_) : t_.tile.lanes;
  }

  Kernel &kernel_;
  Code &code_;
  Contraction c_;
  DType dtype_;
  bool is_packed_ahead_;
  Tiling t_;
  int64_t nr_;
  Epilogue epilogue_;
  int64_t column_axis_;
  bool prefetches_, is_stage_;
  Dim panel_size_;
  std::vector<PaddedAxis> padded_;
  MergedAxes batch_axes_, data_rows_, result_rows_;
  Pointer weights_, partial_sums_, zeros_, expanded_;
  std::optional<IntegerWeights> integers_;
  std::optional<CompressedWeights> compressed_;
};

} // namespace

void generate_contractions(std::span<Kernel> stages) {
  // Consecutive work items alternate between the stages, so that a thread computes the same columns
  // of each.
  std::deque<ContractionGenerator> generators(stages.begin(), stages.end());
  int64_t count = std::ssize(generators);
  Dim cycles = 0;
  for (const ContractionGenerator &generator : generators) cycles = cycles + generator.cycles();
  Kernel &kernel = stages.front();
  kernel.for_each_tile(generators[0].work_items() * count, cycles, [&](const Value &tile) {
    auto [item, stage] = split_index(tile, count);
    for (int64_t i = 0; i < count; ++i)
      kernel.code.when(equal_to(stage, i), [&] {
        Pointer next = generators[(i + 1) % count].weights_of(item + (i + 1) / count);
        generators[i].run_work_item(item, kernel.weights_after(tile, next));
      });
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
