// The data is read in place, one address for each row of the register tile and each tap. A tap in
// the padding reads zeros, so edges and rows that wrap cost no other code.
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

// A costlier epilogue runs in a loop over the tile in memory: its constants would spill the
// accumulators, and its code would be repeated for each of them.
constexpr int max_register_epilogue_cost = 10;
constexpr int64_t min_prefetched_weights = 16384;
constexpr int64_t max_short_depth = 128;

class ContractionGenerator {
public:
  /// A stage of a chain is given `stage_block` rows at a time, and takes all panels through them.
  ContractionGenerator(Kernel &kernel, const std::optional<Dim> &stage_block = {})
      : kernel_(kernel), code_(kernel.code), c_(contraction_of(kernel, stage_block.has_value())),
        dtype_(c_.sum_type), is_packed_ahead_(can_pack_ahead(kernel.region, c_.weights)),
        t_(c_, kernel.target, is_packed_ahead_), width_(t_.tile.width()), epilogue_(kernel),
        column_axis_(std::ssize(c_.shape) - 1) {
    if (stage_block) t_.block_rows = *stage_block, t_.streams = 0;
    is_stage_ = stage_block.has_value();
    lay_out_rows();
    add_weights();
    prefetches_ = !is_stage_ && !provably_at_most(c_.weights.depth() * c_.weights.columns(),
                                                  min_prefetched_weights);
    partial_sums_ =
        kernel.add_scratch((has_passes() ? t_.block_rows : Dim(t_.tile.height)) * width_, dtype_);
    if (!padded_.empty())
      zeros_ = integers_ ? integers_->add_padding()
                         : kernel.add_constant({(c_.depth * dtype_size(dtype_)).value()}, dtype_);
  }

  Dim tasks() const { return matrices() * t_.row_blocks * t_.panels; }
  Dim cycles() const {
    // A lone row waits for its weights.
    Dim rows = Dim::max(t_.rows, t_.tile.height);
    return matrices() * rows * t_.panels * t_.tile.vectors * (c_.steps() + epilogue_.cost()) / 2;
  }

  /// The packed weights with which a task starts. Those past the last task are of no use.
  Pointer weights_of(const Value &number) const {
    if (!is_packed_ahead_) return weights_;
    return weights_ + panel_of(number) * code_.size(panel_size_);
  }

  void run_task(const Value &number, const Pointer &upcoming) {
    auto [rest, panel] = split_index(number, t_.panels);
    auto [matrix, block] = split_index(rest, t_.row_blocks);
    Value group = c_.groups > 1 ? matrix : code_.size(0);
    Task task{.batch = Position::of(matrix, batch_axes_),
              .data = c_.data.base + group * code_.size(c_.depth * c_.depth_step),
              .panel = weights_of(number),
              .upcoming = upcoming,
              .first_row = block * code_.size(t_.block_rows),
              .first_column = panel * width_,
              .group_column = group * code_.size(c_.weights.columns()),
              .panel_number = panel_of(number)};
    task.rows = min(code_.size(t_.block_rows), code_.size(t_.rows) - task.first_row);
    if (t_.row_blocks == 1) task.first_row = code_.size(0), task.rows = code_.size(t_.rows);
    task.matrix = c_.groups > 1 ? Position().at(0, group) : task.batch;
    if (!is_packed_ahead_) pack_panel(kernel_, c_.weights, task.matrix, panel, width_, weights_);
    compressed_ ? run_compressed(task) : run_panel(task);
  }

  void generate_by_rows(const Dim &finish_cycles, const RowRange &finish) {
    kernel_.for_each_tile(t_.row_blocks, cycles() + finish_cycles, [&](const Value &block) {
      Value first_task = block * code_.size(t_.panels);
      code_.loop(first_task, first_task + code_.size(t_.panels), 1, [&](const Value &task) {
        run_task(task, weights_of(split_index(task + 1, t_.panels).second));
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
          pack_panel(kernel_, c_.weights, rows.outer, panel, width_, panel_at(panel));
        });
      });
    }
    code_.loop(0, panels, 1, [&](const Value &panel) {
      run_panel({rows.outer, c_.data.base, panel_at(panel), panel_at(panel + 1), rows.first,
                 rows.end - rows.first, panel * width_, code_.size(0), panel});
    });
  }

  struct PaddedAxis {
    const TapAxis *tap;
    /// Its offset at a row is the coordinate of the first tap.
    StridedView coordinate;
  };

  struct Task {
    Position batch;
    Pointer data;
    /// The task's weights, and those to prefetch as it ends.
    Pointer panel, upcoming;
    Value first_row, rows = {};
    /// Counted within the group, and then the group's own first column.
    Value first_column, group_column;
    /// Among the panels of all matrices.
    Value panel_number;
    int vectors = 0;
    /// Which of the weights' matrices it takes.
    Position matrix = {};
  };

  /// One register tile's part in one pass.
  struct Tile {
    Value first_row, first_segment, is_last_pass;
    Pointer saved;
    Prefetch prefetch;
    int unroll = 1;
  };

  struct Row {
    Pointer data;
    Values coordinates;
  };

  Dim matrices() const { return total_size(batch_axes_) * c_.groups; }
  bool has_passes() const { return t_.segments != t_.pass_segments; }
  int64_t segment_steps() const { return t_.segment_depth * t_.inner_taps; }

  Value panel_of(const Value &task) const {
    auto [rest, panel] = split_index(task, t_.panels);
    return split_index(rest, t_.row_blocks).first * code_.size(t_.panels) + panel;
  }

  void add_weights() {
    panel_size_ = c_.steps() * width_;
    if (!is_packed_ahead_) {
      panel_size_ = round_up(c_.weights.depth(), t_.tile.lanes) * width_;
      weights_ = kernel_.add_scratch(panel_size_ * (is_stage_ ? t_.panels : 1), dtype_);
      return;
    }
    if (has_compressed_floats(c_.weights.tensor)) {
      weights_ = compressed_.emplace(kernel_, c_, t_.tile).add_panels();
      expanded_ = kernel_.add_scratch(panel_size_, dtype_);
      panel_size_ = compressed_->format().panel_bytes();
    } else {
      weights_ = c_.pack > 1 ? integers_.emplace(kernel_, c_, t_).add_panels()
                             : pack_constant(kernel_, c_.weights, width_);
    }
    if (!is_stage_) kernel_.announce_weights(t_.panels.value() * c_.groups);
  }

  void run_compressed(const Task &task) {
    auto run_row = [&] {
      Pointer row = rows_from(task, code_.size(0), 1)[0].data;
      store_rows(partial_sums_, compressed_->multiply_row(task.panel, task.first_column, row),
                 t_.tile.vectors, width_);
      finish_from_memory(task, code_.size(0), code_.size(1), partial_sums_);
    };
    auto run_expanded = [&] {
      compressed_->expand(task.panel, task.first_column, expanded_);
      Task expanded = task;
      expanded.panel = expanded_;
      run_panel(expanded);
    };
    bool has_plain_rows = c_.taps.empty() && c_.depth_step == 1;
    code_.when(equal_to(code_.size(has_plain_rows ? t_.rows : 0), 1), run_row, run_expanded);
  }

  /// What the tiles of a pass that ends before `end_segment` share out the prefetching of, and its
  /// bytes for each step.
  std::pair<Pointer, int64_t> next_weights(const Task &task, const Value &end_segment,
                                           const Value &is_last_pass) const {
    if (!compressed_)
      return {select(is_last_pass, task.upcoming,
                     task.panel + end_segment * (segment_steps() * width_)),
              width_ * dtype_size(dtype_)};
    int64_t step_bytes = ceil_divide(panel_size_, c_.steps()).value();
    return {task.upcoming + (end_segment - t_.pass_segments) * (segment_steps() * step_bytes),
            step_bytes};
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

  void run_panel(Task task) {
    auto run_with = [&](int vectors) {
      task.vectors = vectors;
      RowTiles tiles(task.rows, block_sizes(t_.rows, t_.block_rows), t_.tile.height);
      if (t_.streams == 0) return run_passes(task, tiles);
      code_.when(
          code_.size(t_.rows) <= t_.tile.height, [&] { run_streamed(task, tiles); },
          [&] { run_passes(task, tiles); });
    };
    int narrow = t_.tile.narrow_vectors;
    if (narrow == 0) return run_with(t_.tile.vectors);
    code_.when(
        code_.size(c_.weights.columns()) - task.first_column <= narrow * t_.tile.lanes,
        [&] { run_with(narrow); }, [&] { run_with(t_.tile.vectors); });
  }

  void run_streamed(const Task &task, const RowTiles &tiles) {
    tiles.at_height(task.rows, [&](int height) {
      TileOperands operands{{}, c_.depth_step, task.panel, width_};
      std::vector<Row> rows = rows_from(task, task.first_row, height);
      for (const Row &row : rows) operands.rows.push_back(row.data);
      Values sums =
          add_streamed_products(initial_sums(task, height), operands, c_.depth.value(), t_.streams);
      if (integers_)
        sums = code_.loop(0, code_.size(t_.segments), 1, sums,
                          [&](const Value &segment, const Values &carried) {
                            return integers_->add_left_out(carried, task.panel_number, segment,
                                                           segment_starts(segment, rows));
                          });
      store_rows(partial_sums_, sums, task.vectors, width_);
    });
    finish_from_memory(task, task.first_row, task.rows, partial_sums_);
  }

  void run_passes(const Task &task, const RowTiles &tiles) {
    int64_t pass_steps = segment_steps() * t_.pass_segments;
    code_.loop(0, code_.size(t_.segments), t_.pass_segments, [&](const Value &first_segment) {
      Value end_segment = first_segment + t_.pass_segments;
      Value is_last_pass = equal_to(end_segment, code_.size(t_.segments));
      std::pair<Pointer, int64_t> upcoming = next_weights(task, end_segment, is_last_pass);
      tiles.for_each([&](const RowTiles::Tile &rows) {
        Tile tile{task.first_row + rows.first_row,
                  first_segment,
                  is_last_pass,
                  has_passes() ? partial_sums_ + rows.first_row * width_ : partial_sums_,
                  {}};
        if (prefetches_ && !is_packed_ahead_)
          code_.when(is_last_pass, [&] {
            Value next = split_index(task.first_column, width_).first + 1;
            prefetch_panel(kernel_, c_.weights, task.matrix, split_index(next, t_.panels).second,
                           width_, rows.number, tiles.tiles);
          });
        if (prefetches_ && is_packed_ahead_)
          tile.prefetch = Prefetch::share(upcoming.first, upcoming.second, code_.size(pass_steps),
                                          rows.number, tiles);
        run_tile(task, tile, tiles, rows.height);
      });
    });
  }

  void run_tile(const Task &task, Tile tile, const RowTiles &tiles, const Value &height) {
    // The columns that the registers hold whole: all that are left, in the only or narrow panel.
    const Dim &columns = c_.weights.columns();
    bool is_narrow = task.vectors != t_.tile.vectors;
    bool is_last_panel = columns.is_constant() && (t_.panels == 1 || is_narrow);
    int64_t width =
        is_last_panel ? (columns.value() - 1) % width_ + 1 : int64_t{task.vectors} * t_.tile.lanes;
    Value from_registers = task.first_column + width <= code_.size(columns);
    if (is_last_panel || columns % width_ == 0 ||
        (columns.is_constant() && t_.tile.narrow_vectors > 0))
      from_registers = code_.number(true, DType::boolean);
    if (epilogue_.cost() > max_register_epilogue_cost)
      from_registers = code_.number(false, DType::boolean);
    else if (!tiles.is_known())
      from_registers = from_registers & equal_to(height, t_.tile.height);

    tiles.at_height(height, [&](int rows) {
      // A height that only some runs meet, and then in few tiles, gets short code.
      bool is_common = tiles.is_known() || rows == t_.tile.height;
      tile.unroll = is_common ? k_unroll : 1;
      if (is_common && !is_stage_ && !has_short_sum())
        code_.when(tile.is_last_pass, [&] {
          code_.loop(0, rows, 1, [&](const Value &row) {
            for (const Access &access : row_accesses()) prefetch_row(access, task, tile, row);
          });
        });
      Values sums = add_pass(task, tile, rows);
      auto save = [&] { store_rows(tile.saved, sums, task.vectors, width_); };
      if (!is_common) return save();
      code_.when(
          tile.is_last_pass & from_registers,
          [&] { finish_from_registers(task, tile.first_row, sums, width); }, save);
    });
    code_.when(tile.is_last_pass & equal_to(from_registers, false),
               [&] { finish_from_memory(task, tile.first_row, height, tile.saved); });
  }

  Values initial_sums(const Task &task, int height) const {
    Values row = integers_ ? integers_->initial_sums(task.panel_number, task.vectors)
                           : Values(task.vectors, code_.number(0, dtype_, t_.tile.lanes));
    Values sums;
    for (int i = 0; i < height; ++i) sums = joined(sums, row);
    return sums;
  }

  std::vector<Row> rows_from(const Task &task, const Value &first_row, int height) const {
    std::vector<Row> rows;
    for (int i = 0; i < height; ++i) {
      Position position = task.batch + Position::of(first_row + i, data_rows_);
      Row &row = rows.emplace_back(Row{task.data + position.offset_in(code_, c_.data.view), {}});
      for (const PaddedAxis &axis : padded_)
        row.coordinates.push_back(position.offset_in(code_, axis.coordinate));
    }
    return rows;
  }

  Values add_pass(const Task &task, const Tile &tile, int height) {
    if (integers_ || compressed_) code_.free_vector_registers();
    std::vector<Row> rows = rows_from(task, tile.first_row, height);
    auto saved = [&] {
      Values sums;
      for (int i = 0; i < height; ++i)
        sums = joined(sums, load_vectors(tile.saved + i * width_, task.vectors, t_.tile.lanes));
      return sums;
    };
    Values sums = code_.branch(
        equal_to(tile.first_segment, 0), [&] { return initial_sums(task, height); }, saved);
    return code_.loop(0, t_.pass_segments, 1, sums,
                      [&](const Value &number, const Values &carried) {
                        return add_segment(task, tile, number, rows, carried);
                      });
  }

  /// Where each row's data for one segment starts.
  std::vector<Pointer> segment_starts(const Value &segment, const std::vector<Row> &rows) {
    auto [tap_number, part] = split_index(segment, t_.segments_per_tap);
    Value offset = part * code_.size(c_.depth_step * t_.segment_depth);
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

  Values add_segment(const Task &task, const Tile &tile, const Value &number,
                     const std::vector<Row> &rows, const Values &sums) {
    Value segment = tile.first_segment + number;
    std::vector<Pointer> starts = segment_starts(segment, rows);
    Value steps = code_.size(t_.segment_depth);
    if (!c_.depth.is_constant()) steps = min(steps, code_.size(c_.depth) - segment * steps);
    return code_.loop(0, t_.inner_taps, 1, sums, [&](const Value &tap, const Values &carried) {
      Value first_step = tap * t_.segment_depth;
      TileOperands operands{starts, c_.depth_step,
                            task.panel + (segment * segment_steps() + first_step) * width_, width_,
                            tile.prefetch.after(number * segment_steps() + first_step)};
      if (t_.inner_taps > 1)
        for (Pointer &row : operands.rows) row = row + tap * code_.size(c_.taps.back().step);
      if (!is_stage_ && t_.inner_taps == 1 && tile.unroll > 1)
        operands.on_iteration = [&](const Value &turn) {
          prefetch_next_rows(starts, turn);
          prefetch_results(task, tile, std::ssize(rows), turn);
        };
      Values added = add_products(carried, operands, steps, tile.unroll);
      return integers_ ? integers_->add_left_out(added, task.panel_number, segment, starts) : added;
    });
  }

  /// Another core may have written the data. Two lines with each turn keep up with eight rows.
  void prefetch_next_rows(const std::vector<Pointer> &starts, const Value &turn) const {
    if (!kernel_.target.prefetches_rows || data_rows_.size() != 1 || c_.depth_step != 1 ||
        provably_at_most(t_.rows, t_.tile.height))
      return;
    Value stride = code_.size(c_.data.view.strides[data_rows_[0].axis]);
    Pointer line = starts.back() + ((turn & 3) * 2 + 1) * stride + (turn >> 2) * (4 * k_unroll);
    line.prefetch();
    (line + stride).prefetch();
  }

  /// A long sum asks for its results' lines at once. In a short one, that burst would count.
  bool has_short_sum() const { return provably_at_most(c_.steps(), max_short_depth); }

  /// The result and any residual: those of the epilogue's accesses that have lines for each row.
  std::vector<Access> row_accesses() const {
    std::vector<Access> accesses = epilogue_.accesses();
    std::erase_if(accesses, [&](const Access &access) {
      const Shape &strides = access.view.strides;
      return result_rows_.empty() || strides.back() != 1 || strides[result_rows_.back().axis] == 0;
    });
    return accesses;
  }

  void prefetch_row(const Access &access, const Task &task, const Tile &tile,
                    const Value &row) const {
    Position position = result_position(task, tile.first_row + row, task.first_column);
    Pointer first = access.base + position.offset_in(code_, access.view);
    for (int64_t column = 0; column < int64_t{task.vectors} * t_.tile.lanes;
         column += cache_line_bytes / dtype_size(first.dtype))
      (first + column).prefetch();
  }

  void prefetch_results(const Task &task, const Tile &tile, int64_t height, Value turn) const {
    if (!has_short_sum() ||
        provably_at_most(element_count(c_.shape) * dtype_size(dtype_), kernel_.target.cache_bytes))
      return;
    for (const Access &access : row_accesses()) {
      code_.when(is_within(turn, code_.size(height)),
                 [&] { prefetch_row(access, task, tile, turn); });
      turn = turn - height;
    }
  }

  Position result_position(const Task &task, const Value &row, const Value &column) const {
    return (task.batch + Position::of(row, result_rows_))
        .at(column_axis_, task.group_column + column);
  }

  void finish_from_registers(const Task &task, const Value &first_row, const Values &sums,
                             int64_t width) {
    int lanes = t_.tile.lanes;
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      int64_t column = i % task.vectors * lanes;
      if (column >= width) continue;
      Value mask =
          width - column < lanes ? code_.first_lanes(code_.size(width - column), lanes) : Value();
      epilogue_.emit(
          result_position(task, first_row + i / task.vectors, task.first_column + column),
          {column_axis_, lanes, mask}, sums[i]);
    }
  }

  void finish_from_memory(const Task &task, const Value &first_row, const Value &height,
                          const Pointer &saved) {
    Value end_column = min(task.first_column + width_, code_.size(c_.weights.columns()));
    Span span{{c_.weights.columns(), column_axis_}, task.first_column, end_column};
    code_.loop(0, height, 1, [&](const Value &row) {
      Pointer saved_row = saved + (row * width_ - task.first_column);
      for_each_vector(span, finishing_lanes(), [&](const Value &column, const Lanes &lanes) {
        epilogue_.emit(result_position(task, first_row + row, column), lanes,
                       (saved_row + column).load(lanes.width));
      });
    });
  }

  /// A costly epilogue is one long chain of instructions. Given a tile's whole row as one vector,
  /// LLVM interleaves the chains of its registers.
  int finishing_lanes() const {
    bool takes_rows = epilogue_.cost() > max_register_epilogue_cost &&
                      std::has_single_bit(static_cast<uint64_t>(width_)) &&
                      c_.weights.columns() % width_ == 0 && epilogue_.is_plain_along(column_axis_);
    return takes_rows ? static_cast<int>(width_) : t_.tile.lanes;
  }

  Kernel &kernel_;
  Code &code_;
  Contraction c_;
  DType dtype_;
  bool is_packed_ahead_;
  Tiling t_;
  int64_t width_;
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
  // Tiles take the stages in turn, so that a thread gets the same columns of each.
  std::deque<ContractionGenerator> products(stages.begin(), stages.end());
  int64_t count = std::ssize(products);
  Dim cycles = 0;
  for (const ContractionGenerator &product : products) cycles = cycles + product.cycles();
  Kernel &kernel = stages.front();
  kernel.for_each_tile(products[0].tasks() * count, cycles, [&](const Value &tile) {
    auto [task, stage] = split_index(tile, count);
    for (int64_t i = 0; i < count; ++i)
      kernel.code.when(equal_to(stage, i), [&] {
        Pointer next = products[(i + 1) % count].weights_of(task + (i + 1) / count);
        products[i].run_task(task, kernel.weights_after(tile, next));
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
