// The data is read in place, one address for each row of the register tile and each tap. A tap in
// the padding reads zeros, so edges and rows that wrap cost no other code.
#include "cpu/contraction.h"

#include "base/integer.h"
#include "base/memory.h"
#include "base/polynomial.h"
#include "cpu/expression.h"
#include "cpu/tiling.h"

namespace sartor::cpu {
namespace {

// A costlier epilogue runs in a loop over the tile in memory: its constants would spill the
// accumulators, and its code would be repeated for each of them.
constexpr int most_register_epilogue_cost = 10;
constexpr int64_t least_prefetched_weights = 16384;

class ContractionGenerator {
public:
  ContractionGenerator(Kernel &kernel, const Contraction &contraction)
      : kernel_(kernel), code_(kernel.code), c_(contraction), dtype_(c_.data.base.dtype),
        is_packed_ahead_(can_pack_ahead(kernel, c_.weights)),
        t_(c_, kernel.target, is_packed_ahead_), epilogue_(kernel),
        column_axis_(std::ssize(c_.shape) - 1) {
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
    batch_axes_ = merge_axes(c_.shape, axis_range(0, c_.batch_rank),
                             joined(epilogue_.views(), std::vector{c_.data.view, c_.weights.view}));

    weights_ = is_packed_ahead_ ? pack_constant(kernel, c_.weights, t_.panel_width())
                                : kernel.add_scratch(c_.weights.depth() * t_.panel_width(), dtype_);
    partial_sums_ = kernel.add_scratch(
        (has_passes() ? t_.block_rows + t_.tile_rows : t_.tile_rows) * t_.panel_width(), dtype_);
    if (!padded_.empty())
      zeros_ = kernel.add_constant({(c_.depth * dtype_size(dtype_)).value()}, dtype_);
  }

  void generate() {
    Dim matrices = total_size(batch_axes_) * c_.groups;
    Dim multiplies =
        matrices * t_.rows * t_.panels * t_.vectors * (c_.weights.depth() + epilogue_.cost());
    kernel_.for_each_tile(matrices * t_.row_blocks * t_.panels, multiplies / 2,
                          [&](const Value &tile) {
                            auto [rest, panel] = split_index(tile, t_.panels);
                            auto [matrix, block] = split_index(rest, t_.row_blocks);
                            run_task(start_task(matrix, block, panel));
                          });
  }

private:
  struct PaddedAxis {
    const TapAxis *tap;
    /// Its offset at a row is the coordinate of the first tap.
    StridedView coordinate;
  };

  struct Task {
    Position batch;
    Pointer data;
    Pointer panel;
    Value first_row, end_row;
    /// Counted within the group, and then the group's own first column.
    Value first_column, group_column;
  };

  /// What one pass does with the task's rows.
  struct Pass {
    Value first_segment;
    /// Where the next pass's weights start, and how many bytes of them each step prefetches.
    Pointer upcoming;
    Value prefetch_step;
  };

  struct Row {
    Value number;
    Pointer data;
    Values coordinates;
  };

  bool has_passes() const { return t_.segments > t_.pass_segments; }
  Dim segment_steps() const { return t_.segment_depth * t_.inner_taps; }

  Task start_task(const Value &matrix, const Value &block, const Value &panel) {
    Value group = c_.groups > 1 ? matrix : code_.size(0);
    Task task;
    task.batch = Position::of(matrix, batch_axes_);
    task.data = c_.data.base + group * code_.size(c_.depth * c_.depth_step);
    task.first_row = block * code_.size(t_.block_rows);
    task.end_row = lesser(task.first_row + code_.size(t_.block_rows), code_.size(t_.rows));
    task.first_column = panel * t_.panel_width();
    task.group_column = group * code_.size(c_.weights.columns());
    task.panel = weights_;
    if (is_packed_ahead_)
      task.panel = weights_ + (matrix * code_.size(t_.panels) + panel) *
                                  code_.size(c_.weights.depth() * t_.panel_width());
    else
      pack_panel(kernel_, c_.weights, c_.groups > 1 ? Position().at(0, group) : task.batch, panel,
                 t_.panel_width(), weights_);
    return task;
  }

  void run_task(const Task &task) {
    Value row_count = task.end_row - task.first_row;
    Value whole_tiles = split_index(row_count, t_.tile_rows).first;
    Value whole_end = task.first_row + whole_tiles * t_.tile_rows;
    // The tiles share out the prefetching evenly, so that memory and arithmetic overlap.
    int64_t step_bytes = t_.panel_width() * dtype_size(dtype_);
    Value prefetch_step = lesser(cache_line_bytes, step_bytes / greater_of(whole_tiles, 1) + 1);

    code_.loop(0, t_.segments, t_.pass_segments, [&](const Value &first_segment) {
      Pointer upcoming = task.panel + (first_segment + t_.pass_segments) *
                                          code_.size(segment_steps() * t_.panel_width());
      code_.loop(0, whole_tiles, 1, [&](const Value &tile) {
        Value done = tile * prefetch_step * code_.size(segment_steps() * t_.pass_segments);
        Pass pass{first_segment, upcoming.as(DType::uint8) + done, prefetch_step};
        run_tile(task, pass, task.first_row + tile * t_.tile_rows, t_.tile_rows, false);
      });
      if (t_.tail_rows == 0) return;
      code_.loop(whole_end, task.end_row, t_.tail_rows, [&](const Value &row) {
        run_tile(task, {first_segment, {}, {}}, row, t_.tail_rows, !t_.rows.is_constant());
      });
    });
  }

  /// A tile that `may_overhang` repeats the last row in place of those past the end.
  void run_tile(const Task &task, const Pass &pass, const Value &first_row, int height,
                bool may_overhang) {
    std::vector<Row> rows;
    for (int i = 0; i < height; ++i) {
      Row &row = rows.emplace_back();
      row.number = may_overhang ? lesser(first_row + i, task.end_row - 1) : first_row + i;
      Position position = task.batch + Position::of(row.number, data_rows_);
      row.data = task.data + position.offset_in(code_, c_.data.view);
      for (const PaddedAxis &axis : padded_)
        row.coordinates.push_back(position.offset_in(code_, axis.coordinate));
    }
    Pointer saved = has_passes() ? partial_sums_ + (first_row - task.first_row) * t_.panel_width()
                                 : partial_sums_;
    size_t count = static_cast<size_t>(height) * t_.vectors;
    Values sums = code_.branch(
        equal_to(pass.first_segment, 0),
        [&] { return Values(count, code_.number(0, dtype_, t_.lanes)); },
        [&] { return load_vectors(saved, count); });
    sums =
        code_.loop(0, t_.pass_segments, 1, sums, [&](const Value &segment, const Values &carried) {
          return add_segment(task, pass, segment, rows, carried);
        });
    code_.when(
        equal_to(pass.first_segment + t_.pass_segments, t_.segments),
        [&] { finish_tile(task, rows, sums, saved); }, [&] { store_vectors(saved, sums); });
  }

  Values load_vectors(const Pointer &first, size_t count) const {
    Values vectors;
    for (size_t i = 0; i < count; ++i) vectors.push_back((first + i * t_.lanes).load(t_.lanes));
    return vectors;
  }

  void store_vectors(const Pointer &first, const Values &vectors) const {
    for (size_t i = 0; i < vectors.size(); ++i) (first + i * t_.lanes).store(vectors[i]);
  }

  /// Where each row's data for one segment starts.
  std::vector<Pointer> segment_starts(const Value &segment, const std::vector<Row> &rows) {
    auto [tap_number, part] = split_index(segment, t_.segments_per_tap);
    Value offset = part * code_.size(t_.segment_depth * c_.depth_step);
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
        start = choose(is_within(coordinate, code_.size(tap.window.input)), start, zeros_);
      }
      starts.push_back(start);
    }
    return starts;
  }

  Values add_segment(const Task &task, const Pass &pass, const Value &number,
                     const std::vector<Row> &rows, const Values &sums) {
    Value segment = pass.first_segment + number;
    std::vector<Pointer> starts = segment_starts(segment, rows);
    Pointer weights = task.panel + segment * code_.size(segment_steps() * t_.panel_width());
    bool prefetches =
        is_packed_ahead_ && pass.prefetch_step &&
        !provably_at_most(c_.weights.depth() * c_.weights.columns(), least_prefetched_weights);

    auto add_step = [&](Values &tile, const Value &step, const Value &data_offset) {
      Values columns = load_vectors(weights + step * t_.panel_width(), t_.vectors);
      if (prefetches)
        (pass.upcoming + (number * code_.size(segment_steps()) + step) * pass.prefetch_step)
            .prefetch();
      auto sum = tile.begin();
      for (const Pointer &start : starts) {
        Value element = splat((start + data_offset).load(), t_.lanes);
        for (const Value &column : columns) *sum = fma(element, column, *sum), ++sum;
      }
    };
    auto add_tap = [&](const Value &tap, Values tile) {
      Value first_step = tap * code_.size(t_.segment_depth);
      Value first_offset = tap * code_.size(t_.inner_taps > 1 ? c_.taps.back().step : 0);
      auto add_steps = [&](const Dim &begin, const Dim &end, int64_t unroll) {
        tile = code_.loop(code_.size(begin), code_.size(end), unroll, tile,
                          [&](const Value &step, Values carried) {
                            for (int64_t i = 0; i < unroll; ++i)
                              add_step(carried, first_step + (step + i),
                                       first_offset + (step + i) * code_.size(c_.depth_step));
                            return carried;
                          });
      };
      Dim unrolled = t_.segment_depth / t_.unroll * t_.unroll;
      add_steps(0, unrolled, t_.unroll);
      if (unrolled != t_.segment_depth) add_steps(unrolled, t_.segment_depth, 1);
      return tile;
    };
    return code_.loop(0, t_.inner_taps, 1, sums, add_tap);
  }

  Position result_position(const Task &task, const Value &row, const Value &column) const {
    return (task.batch + Position::of(row, result_rows_))
        .at(column_axis_, task.group_column + column);
  }

  void finish_tile(const Task &task, const std::vector<Row> &rows, const Values &sums,
                   const Pointer &saved) {
    const Dim &columns = c_.weights.columns();
    auto from_memory = [&] { finish_from_memory(task, rows, sums, saved); };
    auto from_registers = [&](int64_t width) {
      for (size_t i = 0; i < sums.size(); ++i) {
        auto column = static_cast<int64_t>(i % t_.vectors) * t_.lanes;
        if (column >= width) continue;
        Lanes lanes{column_axis_, t_.lanes};
        if (width - column < t_.lanes)
          lanes.mask = code_.first_lanes(code_.size(width - column), t_.lanes);
        epilogue_.emit(
            result_position(task, rows[i / t_.vectors].number, task.first_column + column), lanes,
            sums[i]);
      }
    };
    if (epilogue_.cost() > most_register_epilogue_cost)
      from_memory();
    else if (t_.panels == 1)
      from_registers(columns.value());
    else if (columns % t_.panel_width() == 0)
      from_registers(t_.panel_width());
    else
      code_.when(
          task.first_column + t_.panel_width() <= code_.size(columns),
          [&] { from_registers(t_.panel_width()); }, from_memory);
  }

  void finish_from_memory(const Task &task, const std::vector<Row> &rows, const Values &sums,
                          const Pointer &saved) {
    store_vectors(saved, sums);
    Value end_column =
        lesser(task.first_column + t_.panel_width(), code_.size(c_.weights.columns()));
    Span span{{c_.weights.columns(), column_axis_}, task.first_column, end_column};
    code_.loop(rows.front().number, rows.back().number + 1, 1, [&](const Value &row) {
      Pointer saved_row = saved + (row - rows.front().number) * t_.panel_width();
      for_each_vector(span, t_.lanes, [&](const Value &column, const Lanes &lanes) {
        Value sum = (saved_row + (column - task.first_column)).load(t_.lanes);
        epilogue_.emit(result_position(task, row, column), lanes, sum);
      });
    });
  }

  Kernel &kernel_;
  Code &code_;
  const Contraction &c_;
  DType dtype_;
  bool is_packed_ahead_;
  Tiling t_;
  Epilogue epilogue_;
  int64_t column_axis_;
  std::vector<PaddedAxis> padded_;
  MergedAxes batch_axes_, data_rows_, result_rows_;
  Pointer weights_, partial_sums_, zeros_;
};

} // namespace

void generate_contraction(Kernel &kernel, const Contraction &contraction) {
  ContractionGenerator(kernel, contraction).generate();
}

} // namespace sartor::cpu
